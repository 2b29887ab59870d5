import functools
import platform
import subprocess
from pathlib import Path

import pytest

from fracspawner import slice as slices
from tests.amd.library.host import AmdHost
from tests.library.building import NATIVE, compile_c, run
from tests.library.host import Build
from tests.support import rocm

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="session")
def hip_build(tmp_path_factory):
    """The library as it was built, and test programs that are linked to AMD's HIP."""
    folder, libraries = tmp_path_factory.mktemp("build"), rocm.runtime() / "lib"
    flags = ["-O1", "-g", "-Wall", "-Werror", "-D_GNU_SOURCE", *rocm.header_flags()]

    @functools.cache
    def program(name, *extra, linked=True, output=None):
        path = folder / (output or name)
        amd = [libraries / "libamdhip64.so", libraries / "libhsa-runtime64.so"] if linked else []
        rest = ["-Wl,--allow-shlib-undefined", "-ldl", "-pthread"]
        compile_c(*flags, PROGRAMS / f"{name}.c", *extra, "-o", path, *amd, *rest)
        return path

    return Build(slices.built_library("amd"), program)


@pytest.fixture
def host(tmp_path, hip_build):
    with AmdHost(tmp_path, hip_build) as made:
        yield made


@pytest.fixture
def sanitized_host(tmp_path, hip_build):
    """With a library that AddressSanitizer and UndefinedBehaviorSanitizer watch."""
    flags = "-O1 -g -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"
    run("make", "-C", NATIVE, "hip-library", f"OUT={tmp_path}", f"CFLAGS={flags}")
    runtime = compile_c("-print-file-name=libasan.so").strip()
    # Older sanitizers cannot place their shadow memory among a new kernel's random addresses.
    prefix = ["setarch", platform.machine(), "-R"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        prefix = []
    build = Build(tmp_path / hip_build.library.name, hip_build.program, runtime, prefix)
    with AmdHost(tmp_path, build) as made:
        yield made
