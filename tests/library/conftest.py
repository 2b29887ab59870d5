import functools
import platform
import subprocess

import pytest

from benchmarks import clients
from fracspawner import simulator
from fracspawner import slice as slices
from tests.library.building import NATIVE, PROGRAMS, compile_c, run, toolkit
from tests.library.host import Build, Host
from tests.library.on_demand import OnDemand

SANITIZERS = {"address,undefined": "libasan.so", "thread": "libtsan.so"}


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    """The library and the test programs, plain or under sanitizers, each built once."""
    links = tmp_path_factory.mktemp("driver")
    simulator.create(links)

    @functools.cache
    def build(sanitizers=None):
        folder = tmp_path_factory.mktemp("build")
        flags = ["-O1", "-g", "-Wall", "-Wextra", "-Werror"]
        if sanitizers:
            flags += [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
            settings = [f"OUT={folder}", f"CFLAGS={' '.join(flags)}"]
            run("make", "-C", NATIVE, "cuda-library", *settings)
        flags += ["-D_GNU_SOURCE", "-isystem", toolkit() / "include", f"-I{NATIVE}"]

        @functools.cache
        def program(name, *extra, linked=True, output=None):
            path = folder / (output or name)
            libraries = [*([f"-L{links}", "-lcuda"] if linked else []), "-ldl", "-pthread"]
            compile_c(*flags, PROGRAMS / f"{name}.c", *extra, "-o", path, *libraries)
            return path

        if not sanitizers:
            return Build(slices.built_library(), program)
        runtime = compile_c(f"-print-file-name={SANITIZERS[sanitizers]}").strip()
        # Older sanitizers cannot place their shadow memory among a new kernel's random addresses.
        prefix = ["setarch", platform.machine(), "-R"]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode:
            prefix = []
        return Build(folder / slices.LIBRARY_NAME, program, runtime, prefix)

    return build


@pytest.fixture
def host(tmp_path, builds):
    with Host(tmp_path, builds()) as made:
        yield made


@pytest.fixture(params=[None, *SANITIZERS], ids=["plain", "asan-ubsan", "tsan"])
def each_host(request, tmp_path, builds):
    """A host with each build in turn."""
    with Host(tmp_path, builds(request.param)) as made:
        yield made


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    return clients.build("load", tmp_path_factory.mktemp("load"))


@pytest.fixture
def on_demand(host):
    with OnDemand(host) as made:
        yield made
