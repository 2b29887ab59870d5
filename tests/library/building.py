"""Compiles the C programs of these tests, and installs NVIDIA's files on first use."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import needs

CHECKOUT = Path(__file__).resolve().parents[2]
NATIVE = CHECKOUT / "native"
PROGRAMS = Path(__file__).with_name("programs")
CACHE = CHECKOUT / ".tools" / "library"
HEADER_PACKAGES = {
    12: ["nvidia-cuda-runtime-cu12==12.9.79", "nvidia-nvml-dev-cu12==12.9.79"],
    13: ["nvidia-cuda-runtime==13.5.76", "nvidia-nvml-dev==13.5.79"],
}
DRIVER_PACKAGE = "cuda-compat-impl=595.45.04"


def run(*command, **options):
    """The output of a command that must succeed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{words} gave {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def compile_c(*arguments, source=None):
    compiler = shlex.split(os.environ.get("CC", "cc"))
    needs.program(compiler[0])
    return run(*compiler, *(("-xc", "-") if source else ()), *arguments, input=source)


def installed(name, command):
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            done = subprocess.run([*command, str(folder)], capture_output=True, text=True)
            if done.returncode:
                needs.missing(f"{name}, which could not be installed: {done.stderr[-500:]}")
            (folder / ".complete").touch()
    return folder


def from_pip(*packages):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    return installed(packages[0].replace("==", "-"), [*pip, *packages, "--target"])


def toolkit(major=13):
    """A folder with `include` and `lib`."""
    folder = from_pip(*HEADER_PACKAGES[major]) / "nvidia"
    if major == 13:
        return folder / "cu13"
    nvml = folder / "cuda_runtime/include/nvml.h"
    if not nvml.exists():
        shutil.copy(folder / "nvml_dev/include/nvml.h", nvml)
    return folder / "cuda_runtime"


def real_driver():
    """The folder of NVIDIA's own libcuda, which answers look-ups with no GPU."""
    name = DRIVER_PACKAGE.replace("=", "-")
    if not (CACHE / name / ".complete").exists():
        needs.program("micromamba")
    create = ["micromamba", "create", "--quiet", "--yes", "--no-deps", "-c", "conda-forge"]
    return installed(name, [*create, DRIVER_PACKAGE, "-p"]) / "cuda-compat"


def with_zig():
    """An environment in which Python finds the compiler that `make portable` uses."""
    cache = {"ZIG_GLOBAL_CACHE_DIR": str(CACHE / "zig"), "ZIG_LOCAL_CACHE_DIR": str(CACHE / "zig")}
    return os.environ | cache | {"PYTHONPATH": str(from_pip("ziglang==0.17.1"))}
