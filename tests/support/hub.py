"""A real hub for tests: the demo's, on simulated cards, with the settings that a test gives.

    with Hub(tmp_path, {"profiles": {"small": {"vram": "2GiB"}}}) as hub:
        hub.start("student1", profile="small")
        with hub.kernel("student1") as kernel:
            assert kernel.run("print(6 * 7)") == "42"

Everything that it starts is under one keeper, so nothing outlives the test run.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import requests

from fracspawner import settings as settings_files
from fracspawner.backends.local.keeper import built_keeper
from fracspawner.demo import plan, proxy
from fracspawner.demo.cards import has_amd
from fracspawner.simulator import Machine
from tests.support import needs, rocm
from tests.support.kernel import Kernel

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
LIGHT_SERVER = Path(__file__).with_name("light_server.py")

_CONFIG = """\
import fracspawner
from fracspawner.demo.hub import configure_stock_hub
from fracspawner.demo.plan import Plan

c = get_config()
plan = Plan.read({folder!r})
configure_stock_hub(c, plan)
c.JupyterHub.cleanup_servers = False
c.JupyterHub.tornado_settings = {{"slow_spawn_timeout": 0, "slow_stop_timeout": 0}}
c.Spawner.args += ["--LabApp.expose_app_in_browser=True"]
{config}
fracspawner.configure(c, plan.settings)
"""
# Starts a hub for each line that it reads. Servers stay under the keeper when a hub goes.
_LAUNCHER = """\
import subprocess, sys
for _ in sys.stdin:
    hub = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=sys.stderr)
    print(hub.pid, flush=True)
    hub.wait()
"""


class StartError(Exception):
    """A start that was refused or failed. Its text is what the user is told."""


def wait_for(condition, what=None, timeout_s=120):
    """Poll until `condition()` is true, and return it."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what or condition}"
        time.sleep(0.15)
    return result


def running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def use_cached_proxy():
    needs.program("node")
    needs.program("npm")
    os.environ.setdefault(proxy.CACHE_VARIABLE, str(TOOLS))


class Hub:
    """`settings` is a dict, by default the demo's example. Anyone can log in, and `admin` is one.

    `config` is Python for jupyterhub_config.py, run before `fracspawner.configure`.
    `light` servers only answer HTTP: they start at once, and have no Lab, kernels or heartbeats.
    """

    def __init__(
        self, folder, settings=None, *, config="", base_url="/", light=False, python=sys.executable
    ):
        self.folder = Path(folder)
        self._settings = None if settings is None else settings_files.load(settings)
        self._config = textwrap.dedent(config)
        if light:
            command = [sys.executable, "-ISc", LIGHT_SERVER.read_text()]
            self._config = f"c.Spawner.cmd = {command!r}\n{self._config}"
        self._base_url, self._python = base_url, str(python)
        self._tokens = {}
        self._keeper = None
        self.http = requests.Session()
        self.http.trust_env = False

    def __enter__(self):
        use_cached_proxy()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.run_dir = Path(tempfile.mkdtemp(prefix="frac-"))
        self.run_dir.chmod(0o755)
        try:
            self._launch()
            self.boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._keeper is not None:
            self._keeper.send_signal(signal.SIGQUIT)
            self._keeper.communicate(timeout=60)
        self.http.close()
        shutil.rmtree(self.run_dir, ignore_errors=True)

    def _launch(self):
        runtime = rocm.runtime() if self._settings and has_amd(self._settings) else None
        self.plan = plan.prepare(
            self.folder,
            self.run_dir,
            self._settings,
            base_url=self._base_url,
            simulate=True,
            rocm=runtime,
        )
        self.machine = Machine(self.run_dir / "cards")
        self.url, self.password, self.token = self.plan.url, self.plan.password, self.plan.token
        self.plan.config_file.write_text(
            _CONFIG.format(folder=str(self.folder), config=self._config)
        )
        keeper = [built_keeper(), "--grace=1", f"--parent={os.getpid()}", "--"]
        hub = [self._python, *self.plan.hub_command[1:]]
        with (self.folder / "hub.log").open("ab") as log:
            self._keeper = subprocess.Popen(
                [*keeper, *self.launcher(hub)],
                cwd=self.folder,
                env=self.plan.hub_environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    def launcher(self, hub_command):
        return [sys.executable, "-Sc", _LAUNCHER, *hub_command]

    # The hub's own process, and the service's.

    def boot(self):
        print(file=self._keeper.stdin, flush=True)
        self.process = psutil.Process(int(self._keeper.stdout.readline()))
        self.wait_until_ready()

    def halt(self, how=signal.SIGTERM):
        """Servers go on running."""
        self.process.send_signal(how)
        wait_for(lambda: not running(self.process), "the hub to exit")

    def restart(self, how=signal.SIGTERM):
        self.halt(how)
        self.boot()

    def wait_until_ready(self):
        def ready():
            assert running(self.process), "the hub exited"
            if self.service_process() is None:  # A killed hub's service answers a moment longer.
                return False
            try:
                cards = self.service("GET", "cards")
            except requests.ConnectionError:
                return False
            if cards.status_code != 200:
                return False
            return sum(card["state"] == "ready" for card in cards.json()) >= len(self.plan.cards)

        try:
            wait_for(ready, "the service and its cards", 180)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log()[-6000:]}") from None

    def service_process(self):
        for child in self.process.children():
            with suppress(psutil.NoSuchProcess):
                if "fracspawner.service" in child.cmdline():
                    return child
        return None

    def log(self):
        return (self.folder / "hub.log").read_text(errors="replace")

    def home(self, user):
        return self.folder / "home" / user

    # Requests. They are the admin's, unless `user` is given, and return the response.

    def request(self, method, path, user=None, **options):
        token = self.token if user is None else self.token_of(user)
        headers = {"Authorization": f"token {token}", **options.pop("headers", {})}
        options = {"timeout": 120, "allow_redirects": False, **options}
        return self.http.request(method, self.url + path, headers=headers, **options)

    def api(self, method, path, user=None, **options):
        return self.request(method, f"hub/api/{path}", user, **options)

    def service(self, method, path, user=None, **options):
        return self.request(method, f"services/fracspawner/api/{path}", user, **options)

    def token_of(self, user):
        """A personal token. The user is created if need be."""
        if user not in self._tokens:
            self.api("POST", f"users/{quote(user)}")
            self._tokens[user] = ok(self.api("POST", f"users/{quote(user)}/tokens"))["token"]
        return self._tokens[user]

    def account(self, user):
        return ok(self.service("GET", f"users/{quote(user)}"))

    def lease(self, user):
        """The newest."""
        return self.account(user)["leases"][0]

    def wait_for_lease(self, user, state, timeout_s=120):
        def in_state():
            return next((x for x in self.account(user)["leases"][:1] if x["state"] == state), None)

        return wait_for(in_state, f"{user}'s lease to be {state}", timeout_s)

    def cards(self):
        return ok(self.service("GET", "cards"))

    # Servers.

    def server(self, user, name=""):
        """The hub's model of it, or None if it is stopped."""
        return ok(self.api("GET", f"users/{quote(user)}"))["servers"].get(name)

    def start(self, user, server="", body=None, **user_options):
        """Start a server as its user would, and wait for it. `body` is sent as it is."""
        path = _server_path(user, server)
        data = json.dumps(user_options) if body is None else body
        response = self.api("POST", path, user, data=data)
        if not response.ok:
            raise StartError(response.json()["message"])
        progress = self.api("GET", f"{path}/progress", user, timeout=240)
        if progress.status_code == 400:  # It has failed, and the hub is still clearing it away.
            wait_for(lambda: not self.server(user, server), "the failed start to be cleared")
            progress = self.api("GET", f"{path}/progress", user)
        event = json.loads(progress.text.rpartition("data:")[2])
        if not event.get("ready"):
            wait_for(lambda: not self.server(user, server), "the failed start to be cleared")
            raise StartError(event["message"])
        return self.server(user, server)

    def stop(self, user, server=""):
        self.api("DELETE", _server_path(user, server))
        self.wait_until_stopped(user, server)

    def wait_until_stopped(self, user, server="", timeout_s=120):
        wait_for(lambda: not self.server(user, server), f"{user}'s server to stop", timeout_s)

    def active_servers(self):
        users = ok(self.api("GET", "users?state=active"))
        return [(user["name"], server) for user in users for server in user["servers"]]

    def stop_all(self, spare=()):
        for user, server in self.active_servers():
            if (user, server) not in spare:
                self.stop(user, server)

    @contextmanager
    def kernel(self, user, server=""):
        """A new kernel. It goes on running after the block, as when a tab is closed."""
        path = f"user/{quote(user)}/{server}".rstrip("/") + "/api/kernels"
        kernel_id = ok(self.request("POST", path, user))["id"]
        url = f"{self.url}{path}/{kernel_id}/channels?session_id={secrets.token_hex(8)}"
        with Kernel(url.replace("http", "ws", 1), self.token_of(user)) as kernel:
            yield kernel


def ok(response):
    """The JSON of a response that must have succeeded."""
    assert 200 <= response.status_code < 300, (
        f"{response.request.method} {response.url}: {response.status_code} {response.text[:2000]}"
    )
    return response.json() if response.content else None


def _server_path(user, server):
    return f"users/{quote(user)}/" + (f"servers/{quote(server)}" if server else "server")
