"""What the probes take for granted, against NVIDIA's own headers and driver."""

import ctypes
import os
import re
from pathlib import Path

import pytest

from fracspawner.agent.nvml import _FAULTS
from fracspawner.diagnose.doctor.assumptions import GUARDED
from fracspawner.diagnose.probes import card, frameworks, routes, serve, structs, ways, work
from fracspawner.diagnose.worker import Worker
from fracspawner.gpu import nvml
from tests.clients.host import run
from tests.diagnose.commands import check
from tests.library.building import compile_c, real_driver, toolkit

STRUCTS = {
    "nvmlMemory_t": nvml.Memory,
    "nvmlMemory_v2_t": nvml.MemoryV2,
    "nvmlUtilization_t": nvml.Utilization,
    "nvmlProcessInfo_v2_t": nvml.ProcessRow,
    "nvmlProcessUtilizationSample_t": nvml.ProcessSample,
} | {name: value for name, value in vars(structs).items() if name.startswith("CU")}
NVML_ERRORS = """NOT_FOUND INSUFFICIENT_SIZE DRIVER_NOT_LOADED LIBRARY_NOT_FOUND FUNCTION_NOT_FOUND
    GPU_IS_LOST RESET_REQUIRED NOT_SUPPORTED NO_PERMISSION ARGUMENT_VERSION_MISMATCH"""
SLOWDOWNS = ("Hw", "SwThermal", "HwThermal", "HwPowerBrake")
CONSTANTS = {
    "CU_MEM_ALLOCATION_TYPE_PINNED": structs.PINNED,
    "CU_MEM_LOCATION_TYPE_DEVICE": structs.ON_DEVICE,
    "CU_MEM_ACCESS_FLAGS_PROT_READWRITE": structs.READ_WRITE,
    "CU_AD_FORMAT_FLOAT": structs.FORMAT_FLOAT,
    "CU_MEMPOOL_ATTR_RELEASE_THRESHOLD": structs.POOL_RELEASE_THRESHOLD,
    "CU_MEM_ATTACH_GLOBAL": ways._ATTACH_GLOBAL,
    "CU_DEVICE_ATTRIBUTE_INTEGRATED": card._INTEGRATED,
    "CU_DEVICE_ATTRIBUTE_MPS_ENABLED": card._MPS_ENABLED,
    "CU_STREAM_CAPTURE_MODE_GLOBAL": work._CAPTURE_GLOBAL,
    "CU_STREAM_CAPTURE_MODE_RELAXED": work._CAPTURE_RELAXED,
    "CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM": routes._PER_THREAD_STREAM,
    "CUDA_ERROR_NOT_SUPPORTED": serve.NOT_SUPPORTED,
    **{f"NVML_ERROR_{name}": getattr(nvml, name) for name in NVML_ERRORS.split()},
    f"({' | '.join(f'nvmlClocksThrottleReason{name}Slowdown' for name in SLOWDOWNS)})": _FAULTS,
    "NVML_CLOCK_SM": nvml._CLOCK_SM,
    "NVML_GPU_VIRTUALIZATION_MODE_VGPU": nvml.VGPU_GUEST,
    "NVML_GPU_VIRTUALIZATION_MODE_HOST_VGPU": nvml.VGPU_HOST,
    "NVML_GPU_VIRTUALIZATION_MODE_HOST_VSGA": nvml.VSGA_HOST,
    "offsetof(struct cudaDeviceProp, totalGlobalMem)": frameworks._TOTAL_GLOBAL_MEM_OFFSET,
}


def names_used(prefix):
    folders = Path(nvml.__file__).parent, Path(card.__file__).parents[1]
    sources = "".join(path.read_text() for folder in folders for path in folder.rglob("*.py"))
    return set(re.findall(rf'"({prefix}[A-Z]\w+)"', sources))


@pytest.mark.parametrize("major", [12, 13])
def test_structs_and_constants_are_as_in_the_headers(tmp_path, major):
    expected = dict(CONSTANTS)
    for name, struct in STRUCTS.items():
        expected[f"sizeof({name})"] = ctypes.sizeof(struct)
        for field, _ in struct._fields_:
            if field != "reserved":
                expected[f"offsetof({name}, {field})"] = getattr(struct, field).offset
    # driver_types.h wants a header of the compiler's, of which it uses only these.
    (tmp_path / "crt").mkdir()
    (tmp_path / "crt/host_defines.h").write_text(
        "#define __device_builtin__\n#define __align__(n)\n#define __builtin_align__(n)\n"
        "#define CUDARTAPI\n#define __host__\n#define __device__\n"
    )
    headers = ("stddef.h", "cuda.h", "nvml.h", "driver_types.h")
    source = "".join(f"#include <{header}>\n" for header in headers) + "".join(
        f'_Static_assert({what} == {value}, "");\n' for what, value in expected.items()
    )
    folders = (f"-I{toolkit(major) / 'include'}", f"-I{tmp_path}")
    compile_c("-fsyntax-only", "-w", *folders, source=source)


def test_every_call_that_the_probes_name_exists():
    exported = (real_driver() / "libcuda.so.1").read_bytes()
    calls = names_used("cu")
    assert len(calls) > 40
    assert [name for name in calls if f"\0{name}\0".encode() not in exported] == []
    header = (toolkit() / "include/nvml.h").read_text()
    assert [name for name in names_used("nvml") if name not in header] == []


def test_the_real_driver_answers_look_ups_with_its_exports():
    with Worker(os.environ | {"LD_LIBRARY_PATH": str(real_driver())}) as worker:
        found = worker.call("routes.unexported", GUARDED)
    assert found["answers"] > 1000
    assert found["strangers"] == []


def test_the_real_driver_with_no_card():
    environment = os.environ | {"LD_LIBRARY_PATH": str(real_driver()), "CUDA_VISIBLE_DEVICES": ""}
    assert check(environment)["kind"] in ("no_gpu", "unknown")
    done = run(environment, "fracspawner", "doctor")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("fracspawner doctor: the CUDA driver")
