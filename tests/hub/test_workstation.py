"""A real deployment on one machine: Unix accounts, and users with a Python of their own."""

import os
import pwd
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

import fracspawner
from tests.hub import environments
from tests.hub.classroom import inside, wait_until_nothing_is_held
from tests.hub.systemd import SystemdHub
from tests.support import needs
from tests.support.hub import LIGHT_SERVER, Hub, StartError, running, wait_for
from tests.support.kernel import KernelError

SETTINGS = {
    "pools": {"t4": {"max_cards": 1}},
    "profiles": {"small": {"vram": "2GiB", "compute": 25}},
    "autostop": {"grace": "3s"},
}
ALLOCATE = """
import ctypes
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
cuda.cuCtxSetCurrent(handle)
print([cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(2**30)) for _ in range(2)])
"""


@pytest.fixture(scope="module")
def public():
    """A folder that every account can read."""
    needs.root()
    with tempfile.TemporaryDirectory(prefix="frac-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def python(public):
    """A Python of this version that other accounts may run."""
    name = "python{}.{}".format(*sys.version_info)
    for path in (os.path.realpath(sys.executable), shutil.which(name, path=os.defpath)):
        if path and all(p.stat().st_mode & 0o001 for p in Path(path).parents):
            return path
    return needs.missing(f"a {name} that other accounts may run")


@pytest.fixture
def names(public):
    """Two names for accounts, which are removed afterwards if they were made."""
    names = [f"frac{secrets.token_hex(4)}" for _ in range(2)]
    yield names
    for name in set(names) & {entry.pw_name for entry in pwd.getpwall()}:
        subprocess.run([needs.program("userdel"), "--force", name], check=True)


def useradd(public):
    return [needs.program("useradd"), "--create-home", f"--base-dir={public}"]


def test_separate_accounts_and_environments(tmp_path, public, python, names):
    packages = shutil.copytree(environments.user_packages(), public / "packages")
    in_flux = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fracspawner.__file__).parent, packages / "fracspawner", ignore=in_flux)
    for name in names:
        subprocess.run([*useradd(public), name], check=True)
    config = f"""
        import os
        os.umask(0o077)
        c.JupyterHub.spawner_class = "localprocess"
        c.Spawner.cmd = [{python!r}, "-m", "jupyterhub.singleuser"]
        c.Spawner.args = ["--ServerApp.jpserver_extensions=fracspawner=True"]
        c.Spawner.env_keep = ["LANG"]
        c.Spawner.environment.update(
            PATH=os.defpath, PYTHONPATH={str(packages)!r}
        )
    """
    owner, neighbour = names
    with Hub(tmp_path, SETTINGS, config=config) as hub:
        with pytest.raises(StartError, match="no Unix account 'frac-nobody'"):
            hub.start("frac-nobody", profile="small")
        for name in names:
            hub.start(name, profile="small")
        folder = hub.run_dir / "leases" / hub.lease(owner)["id"]
        with hub.kernel(owner) as mine, hub.kernel(neighbour) as theirs:
            assert mine.run("import os; print(os.getuid())") == str(pwd.getpwnam(owner).pw_uid)
            with pytest.raises(KernelError, match="ModuleNotFoundError"):
                mine.run("import pynvml")
            assert mine.run(ALLOCATE) == theirs.run(ALLOCATE) == "[0, 2]"
            for kernel, name, mode in [
                (mine, "limits", "a"),
                (mine, "new", "w"),
                (theirs, "counters", "r"),
                (theirs, "agent.key", "r"),
            ]:
                with pytest.raises(KernelError, match="PermissionError"):
                    kernel.run(f"open({str(folder / name)!r}, {mode!r})")
            mine.run("os.system('setsid nohup sleep 600 >/dev/null 2>&1 &')")
        wait_for(lambda: (hub.lease(owner)["vram_peak_mib"] or 0) > 1024, "use to be reported")
        hub.stop(owner)
        left = {process.username() for process in psutil.process_iter() if running(process)}
        assert (owner in left, neighbour in left) == (False, True)


def test_under_systemd_with_accounts_made_at_the_first_start(tmp_path, public, python):
    (public / "server.py").write_text(
        "import os\nos.system('setsid env -i sleep 600 &')\n" + LIGHT_SERVER.read_text()
    )
    os.mkfifo(pipe := public / "pipe")
    config = f"""
        import subprocess
        from systemdspawner import SystemdSpawner

        class AccountMaker(SystemdSpawner):
            def start(self):
                self.username_template = "jupyter-" + self.user.name
                subprocess.run([*{useradd(public)!r}, self.username_template])
                return super().start()

        def pre_spawn_hook(spawner):
            if spawner.user.name == "misspelt":
                spawner.cmd = ["no-such-server"]
            if spawner.user.name == "reader":
                spawner.readonly_paths = None
            if spawner.user.name == "homeless":
                spawner.user_workingdir = "/nonexistent"
            if spawner.user.name == "stalled":
                # Active while it waits to open the pipe, then failed, without running anything.
                spawner.unit_extra_properties = dict(StandardInput="file:{pipe}", RuntimeMaxSec="3")

        c.JupyterHub.spawner_class = AccountMaker
        c.Spawner.pre_spawn_hook = pre_spawn_hook
        c.Spawner.cmd = [{python!r}, "-IS", {str(public / "server.py")!r}]
        c.SystemdSpawner.isolate_devices = True
        c.SystemdSpawner.readonly_paths = ["/"]
        c.SystemdSpawner.unit_extra_properties = {{"Nice": "5"}}
    """
    settings = SETTINGS | {"profiles": {"small": {"vram": "2GiB", "cpu": 0.5, "ram": "1GiB"}}}
    (digits := public / "data/digits {v2}").mkdir(parents=True)
    digits.chmod(0o777)
    note, source = "it's \\ $HOME", f"shared/{digits.name}"
    added = {"environment": {"NOTE": note}, "datasets": {"digits": source}}
    settings |= {"dataset_locations": {"shared": {"path": str(digits.parent)}}}
    settings |= {"courses": {"dl101": {"everyone": True, **added}}}
    name = "jupyter-student1-singleuser"
    with SystemdHub(tmp_path, settings, config=config) as hub:
        hub.start("student1", profile="small")
        lease, seen = hub.wait_for_lease("student1", "running"), inside(hub, "student1")
        assert seen["uid"] == int(hub.run("id", "-u", "jupyter-student1"))
        assert Path(seen["env"]["LD_PRELOAD"]).with_name("counters").stat().st_uid == seen["uid"]
        wanted = {"Nice": "5", "KillMode": "mixed", "TimeoutStopUSec": "18s"}
        wanted |= {"PrivateDevices": "no", "MemoryMax": str(2**30), "CPUQuotaPerSecUSec": "500ms"}
        assert wanted.items() <= hub.unit(name).items()

        hub.boot()  # systemctl restart jupyterhub
        wait_for(lambda: hub.request("GET", "user/student1/").status_code == 200)
        assert inside(hub, "student1")["pid"] == seen["pid"]
        assert hub.wait_for_lease("student1", "running")["id"] == lease["id"]

        def theirs():
            return hub.run("ps", "-o", "comm=", "-u", "jupyter-student1").split()

        assert "sleep" in theirs()
        hub.stop("student1")
        assert hub.wait_for_lease("student1", "ended")["end_reason"] == "user"
        assert theirs() == []

        hub.start("student1", profile="cpu")
        wanted = {"PrivateDevices": "yes", "MemoryMax": "infinity"}
        assert wanted.items() <= hub.unit(name).items()
        hub.run("systemctl", "stop", name)
        hub.wait_for_lease("student1", "ended")
        assert theirs() == []

        hub.start("reader", profile="cpu")
        seen = inside(hub, "reader")
        write = f"touch {seen['env']['FRACSPAWNER_DATASETS']}/digits/new 2>&1"
        printed = hub.run("nsenter", f"--target={seen['pid']}", "--mount", "sh", "-c", write)
        assert seen["env"]["NOTE"] == note and "Read-only file system" in printed
        hub.stop("reader")

        with pytest.raises(StartError, match="cannot run no-such-server"):
            hub.start("misspelt", profile="small")
        for user in ("homeless", "stalled"):
            with pytest.raises(StartError, match=f"jupyter-{user}-singleuser failed"):
                hub.start(user, profile="small")
        wait_until_nothing_is_held(hub)
