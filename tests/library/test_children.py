"""A child keeps its slice whatever its environment says, and loses nothing that it was given."""

import errno
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from fracspawner import slice as slices
from tests.library.building import run
from tests.support import needs

WAYS_TO_START = [
    *("execve", "execvpe", "execle", "fexecve", "execveat", "execv", "execvp", "execl", "execlp"),
    *("posix_spawn", "posix_spawnp", "system", "popen"),
]
OTHER = "libresolv.so.2"
ASAN = "ASAN_OPTIONS=verify_asan_link_order=0"
ENV, PYTHON = Path(shutil.which("env")), Path(sys.executable)


def driver_path(host):
    return f"LD_LIBRARY_PATH={host.machine.folder}"


def start(host, own, way, *words, **variables):
    return host.run(own, host.build.program("starts", linked=False), way, *words, **variables)


@pytest.mark.parametrize("way", WAYS_TO_START)
def test_both_libraries_load(host, way):
    command = [way, host.build.program("child"), OTHER, driver_path(host), f"LD_PRELOAD={OTHER}"]
    assert start(host, None, *command) == "15360 loaded\n"
    assert start(host, host.slice(), *command) == "1024 loaded\n"
    assert start(host, host.slice(0, card_uuid=None), *command) == "error-100 loaded\n"


@pytest.mark.parametrize("way", WAYS_TO_START)
def test_an_empty_environment_gets_the_library(host, way):
    own = host.slice()
    assert {f"LD_PRELOAD={own.library}", ASAN} <= set(start(host, own, way, ENV, "--").split())


@pytest.mark.parametrize("each_host", ["address,undefined"], indirect=True)
@pytest.mark.parametrize("way", ["execle", "posix_spawn", "popen"])
def test_long_values_fit(each_host, way):
    """The library is built with AddressSanitizer, whose own library each process needs first."""
    own, others = each_host.slice(), [each_host.build.runtime, *[OTHER] * 1000]
    options = ":".join(["detect_leaks=0"] * 1000)
    given = [f"LD_PRELOAD={':'.join(others)}", f"ASAN_OPTIONS={options}"]
    expected = {f"{given[0]}:{own.library}", f"{ASAN}:{options}"}
    assert expected <= set(start(each_host, own, way, ENV, "--", *given).split())


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("A=1|B=two words", "A=1|B=two words|LD_PRELOAD={ours}|{asan}"),
        ("LD_PRELOAD=|LD_PRELOADS=x|{asan}", "LD_PRELOADS=x|{asan}|LD_PRELOAD={ours}"),
        ("LD_PRELOAD=: libm.so.6 {other}:", "LD_PRELOAD=libm.so.6:{other}:{ours}|{asan}"),
        ("LD_PRELOAD={ours} {other}|{asan}|A=1", "LD_PRELOAD={ours} {other}|{asan}|A=1"),
        ("LD_PRELOAD={ours}|LD_PRELOAD={other}", "LD_PRELOAD={other}:{ours}|{asan}"),
        ("ASAN_OPTIONS=exitcode=7", "LD_PRELOAD={ours}|{asan}:exitcode=7"),
        ("FRACSPAWNER_LEAVE_SLICE=0", "FRACSPAWNER_LEAVE_SLICE=0|LD_PRELOAD={ours}|{asan}"),
        ("FRACSPAWNER_LEAVE_SLICE=1|A=1", "FRACSPAWNER_LEAVE_SLICE=1|A=1"),
    ],
)
def test_nothing_else_in_the_environment_changes(host, given, expected):
    own = host.slice()
    names = {"ours": own.library, "other": OTHER, "asan": ASAN}
    seen = start(host, own, "execve", ENV, "--", *given.format(**names).split("|"))
    assert seen.splitlines() == expected.format(**names).split("|")


@pytest.mark.parametrize("way", WAYS_TO_START)
def test_a_start_that_fails_fails_as_it_would_without_us(host, way):
    program, not_a_program = host.build.program("starts", linked=False), host.folder / "text"
    not_a_program.write_text("exit 42\n")
    not_a_program.chmod(0o755)
    own = host.slice()
    for path in (host.folder / "absent", not_a_program):
        bare, inside = (host.attempt(each, program, way, path, "x") for each in (None, own))
        assert bare.returncode in (errno.ENOENT, errno.ENOEXEC, errno.EINVAL, 42, 127)
        assert (inside.returncode, inside.stderr) == (bare.returncode, bare.stderr)


@pytest.mark.parametrize("way", ["system", "popen"])
def test_a_shell_command_keeps_its_text_and_its_own_children_stay_too(host, way):
    child = host.build.program("child")
    rest = rf"""'%s\n' "it's" '$A' "$A" \\ "$0" $#; LD_PRELOAD= {child} {OTHER}"""
    seen = start(host, host.slice(), way, "printf", rest, "A=b c", driver_path(host))
    assert seen.splitlines() == ["it's", "$A", "b c", "\\", "sh", "0", "1024 absent"]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_shells_and_env(host, shell):
    child = f"{host.build.program('child')} {OTHER}"
    script = f"""
        LD_PRELOAD={OTHER} {child}
        env -i {driver_path(host)} {child}
        env -u LD_PRELOAD setsid --wait {child}
        env -u LD_PRELOAD FRACSPAWNER_LEAVE_SLICE=1 {child}
        unset LD_PRELOAD; exec {child}"""
    seen = host.run(host.slice(), Path(needs.program(shell)), "-c", script).splitlines()
    assert seen == ["1024 loaded", "1024 absent", "1024 absent", "15360 absent", "1024 absent"]


def test_python(host):
    code = f"""if True:
        import os, subprocess, sys
        words = sys.argv[1:]
        given = {{"LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"], "LD_PRELOAD": "{OTHER}"}}
        subprocess.run(words, env=given)
        subprocess.run(words, env=given, close_fds=False)
        subprocess.run(words, env=given, preexec_fn=os.getpid)
        os.environ.clear()
        os.environ.update(given)
        subprocess.run(words)
        os.system(" ".join(words))
        os.execv(words[0], words)"""
    seen = host.run(host.slice(), PYTHON, "-c", code, host.build.program("child"), OTHER)
    assert seen == "1024 loaded\n" * 6


@pytest.mark.parametrize("way", ["execve", "posix_spawn", "system"])
@pytest.mark.parametrize("kept", ["", "{inner}", "{outer}"])
def test_a_slice_inside_another_keeps_both_in_their_order(host, way, kept):
    inner, outer = host.slice().library, host.slice(2048).library
    given = f"LD_PRELOAD={OTHER}:" + kept.format(inner=inner, outer=outer)
    seen = start(host, None, way, ENV, "--", given, LD_PRELOAD=f"{inner}:{outer}")
    assert f"LD_PRELOAD={OTHER}:{inner}:{outer}" in seen.splitlines()


def test_a_new_slice_holds_its_children_after_another_was_left(host):
    host.outside[slices.LEAVE_SLICE_VARIABLE] = "1"
    child = host.build.program("child")
    assert host.run(host.slice(), ENV, "-u", "LD_PRELOAD", child, OTHER) == "1024 absent\n"


def test_a_library_that_is_gone_is_not_put_back(host):
    own = host.slice()
    code = "import os, sys; os.unlink(sys.argv[1]); os.execve(sys.argv[2], ['env'], {})"
    assert host.run(own, PYTHON, "-c", code, own.library, ENV) == f"{ASAN}\n"


def test_a_library_that_came_by_another_way_is_not_added(host):
    """In a pod /etc/ld.so.preload names it. The loader's own option has the same effect."""
    program = host.build.program("starts", linked=False)
    loader = Path(re.search(r"interpreter: (.*)\]", run("readelf", "-l", program))[1])
    preloaded = [loader, "--preload", host.slice().library, program]
    assert host.run(None, *preloaded, "execve", ENV, "--") == f"{ASAN}\n"


def test_a_kernel_whose_spec_preloads_another_library(host):
    spec = host.folder / "kernels/workaround/kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    fields = {"display_name": "Workaround", "language": "python", "argv": argv}
    spec.write_text(json.dumps(fields | {"env": {"LD_PRELOAD": "libgomp.so.1"}}))
    cell = """if True:
        from fracspawner.agent.driver import Driver
        print("libgomp" in open("/proc/self/maps").read())
        Driver().open().allocate(4 << 30)"""
    server = """if True:
        import sys
        from jupyter_client.manager import run_kernel
        with run_kernel(kernel_name="workaround", startup_timeout=100) as kernel:
            show = lambda message: print(message["content"].get("text", ""), end="")
            reply = kernel.execute_interactive(sys.argv[1], output_hook=show, timeout=100)
        print(reply["content"].get("evalue"))"""
    folders = dict.fromkeys(("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"), host.folder)
    done = host.attempt(host.slice(3072), PYTHON, "-c", server, cell, **folders)
    assert done.stdout.startswith("True\n"), done.stderr
    assert "CUDA_ERROR_OUT_OF_MEMORY" in done.stdout
