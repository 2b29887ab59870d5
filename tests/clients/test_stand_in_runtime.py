"""How the stand-in runtime is built and found. tests/frameworks runs real frameworks on it."""

import subprocess
import sys

import pytest

from fracspawner import simulator
from tests.clients.host import Host, run
from tests.clients.toolkit import empty_python, python_with_toolkit
from tests.library.building import toolkit


@pytest.fixture(scope="module", params=[12, 13])
def built(request, tmp_path_factory):
    """A version of CUDA, a Python that has its runtime, and the stand-in for that."""
    folder = tmp_path_factory.mktemp("with space")
    python = python_with_toolkit(folder / "python", request.param)
    return request.param, python, simulator.build_runtime(python, folder / "runtimes")


def call(major, environment, code):
    """Opens NVIDIA's library by its full path, as frameworks do."""
    path = toolkit(major) / f"lib/libcudart.so.{major}"
    start = f"from ctypes import *; cuda = CDLL({str(path)!r}); a, b = c_size_t(), c_size_t(); "
    command = [sys.executable, "-c", start + code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def test_it_meets_a_slices_ceiling_and_keeps_the_error_until_it_is_read(built, host):
    major, _, runtime = built
    code = """print(
        cuda.cudaMemGetInfo(byref(a), byref(b)), a.value >> 20, b.value >> 20,
        cuda.cudaMalloc(byref(a), 1000 << 20), cuda.cudaMalloc(byref(a), 900 << 20),
        cuda.cudaGetLastError(), cuda.cudaGetLastError(),
        cuda.cudaDeviceReset(), cuda.cudaMalloc(byref(a), 900 << 20))"""
    done = call(major, runtime.environment(host.slice(1024)[1]), code)
    assert done.stdout == "0 924 1024 2 0 2 0 0 0\n"


def test_a_call_that_it_lacks_fails_and_is_named_once(built, host):
    major, _, runtime = built
    code = "print(cuda.cudaMallocArray(), cuda.cudaMallocArray())"
    done = call(major, runtime.environment(host.outside), code)
    assert done.stdout == "801 801\n"
    assert done.stderr == "fracspawner: the simulator has no cudaMallocArray\n"


def test_with_no_card_it_says_so(built, tmp_path):
    major, _, runtime = built
    environment = runtime.environment(Host(tmp_path).outside | {"CUDA_VISIBLE_DEVICES": ""})
    assert call(major, environment, "print(cuda.cudaGetDeviceCount(byref(a)))").stdout == "100\n"


def test_another_program_loads_no_stand_in(built):
    environment = built[2].environment()
    done = subprocess.run(["cat", "/proc/self/maps"], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"libsimredirect" in done.stdout
    assert b"libcud" not in done.stdout


def test_a_build_is_used_again(built, monkeypatch):
    _, python, runtime = built
    monkeypatch.setenv("CC", "false")
    assert simulator.build_runtime(python, runtime.folder.parent) == runtime


def test_it_replaces_an_outer_runtime_and_keeps_other_auditors(built):
    runtime = built[2]
    given = runtime.environment({"LD_AUDIT": "/outer/libsimredirect.so:/other.so"})
    assert given == {"LD_AUDIT": f"{runtime.folder}/libsimredirect.so:/other.so"}


def test_the_command_builds_it(host, tmp_path):
    python = python_with_toolkit(tmp_path / "python")
    path = toolkit() / "lib/libcudart.so.13"
    code = f"import ctypes; print(ctypes.CDLL({str(path)!r}).cudaSetDevice(0))"
    done = run(
        host.outside, "fracspawner.simulator", "--frameworks", python, "--", python, "-c", code
    )
    assert (done.stdout, done.stderr) == ("0\n", "")


def test_the_command_names_a_mistake(host, tmp_path):
    for python, compiler, said in [
        (empty_python(tmp_path / "empty"), "cc", "has no CUDA build of PyTorch, JAX or TensorFlow"),
        ("no-such-python", "cc", "cannot run no-such-python"),
        ("true", "cc", "true is not a Python"),
        (python_with_toolkit(tmp_path / "python"), "no-such-cc", "cannot run no-such-cc"),
    ]:
        environment = host.outside | {"CC": compiler}
        done = run(environment, "fracspawner.simulator", "--frameworks", python, "true")
        assert done.returncode == 1
        assert said in done.stderr and "Traceback" not in done.stderr
