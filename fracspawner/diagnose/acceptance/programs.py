"""Real programs under a cap: each gives what it gives with no slice, and exits cleanly."""

from __future__ import annotations

import math
import re
import shutil
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fracspawner.diagnose.acceptance.rig import GIB, START_S, AcceptanceRig, expect_metered
from fracspawner.diagnose.doctor.control import with_no_slice
from fracspawner.diagnose.doctor.outcome import Check, Failed, NotRun, expect, mib
from fracspawner.diagnose.doctor.rig import TrialSlice
from fracspawner.diagnose.doctor.share import CAP_PERCENT
from fracspawner.diagnose.worker import ProbeError, Worker

_LOSS_TOLERANCE = 1e-3
_BEYOND_THE_CAP = 1.25
_COUNT = 4096
# With an argument, the kernel runs once and writes past the end of its array.
_SOURCE = r"""
#include <stdio.h>

__global__ void number(int *values, int shift)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    values[index + shift] = index;
}

int main(int argc, char **argv)
{
    static int values[COUNT];
    int *on_card, right = 0;
    size_t free_bytes, total_bytes;
    cudaMemGetInfo(&free_bytes, &total_bytes);
    cudaMalloc(&on_card, sizeof values);
    for (int round = 0; round < (argc > 1 ? 1 : 100); round++)
        number<<<COUNT / 256, 256>>>(on_card, argc > 1);
    cudaMemcpy(values, on_card, sizeof values, cudaMemcpyDeviceToHost);
    cudaFree(on_card);
    if (cudaError_t error = cudaGetLastError()) {
        puts(cudaGetErrorString(error));
        return 1;
    }
    for (int index = 0; index < COUNT; index++)
        right += values[index] == index;
    printf("total %zu right %d\n", total_bytes, right);
}
"""


def pytorch(program: str, rig: AcceptanceRig) -> str:
    bare, capped = _bare_then_capped(rig, f"torch_programs.{program}")
    return _compare_losses(rig, bare, capped)


def jax(rig: AcceptanceRig) -> str:
    bare, capped = _bare_then_capped(rig, "jax_programs.convnet")
    bare_s, capped_s = bare["first_step_s"], capped["first_step_s"]
    rig.figures |= {"first_jit_bare_s": bare_s, "first_jit_capped_s": capped_s}
    said = f"the first jit took {capped_s:.1f} s, and {bare_s:.1f} s with no slice"
    most_s = bare_s * 100 / CAP_PERCENT * _BEYOND_THE_CAP
    expect(capped_s <= most_s, f"{said}, which a cap of {CAP_PERCENT}% cannot explain")
    return f"{said}; {_compare_losses(rig, bare['losses'], capped['losses'])}"


def nvcc(rig: AcceptanceRig) -> str:
    return _run_built(rig, [])[1]


def sanitizer(rig: AcceptanceRig) -> str:
    """The sanitizer also reports driver calls that fail, the library's own among them."""
    command = [_tool("compute-sanitizer"), "--error-exitcode", "1"]
    test, said = _run_built(rig, command)
    faulty = rig.inside(test)
    faulty.execute([*command, _built(rig), "overflow"])
    faulty.wait(START_S)
    expect("Invalid __global__ write" in faulty.output(), "it missed a write out of bounds")
    return f"no error in a sound program, and a planted one was found; {said}"


def _capped_slice(rig: AcceptanceRig) -> TrialSlice:
    return rig.slice(room=3 * GIB, compute_bp=CAP_PERCENT * 100)


def _bare_then_capped(rig: AcceptanceRig, probe: str) -> tuple[Any, Any]:
    def run(worker: Worker) -> Any:
        result = worker.call(probe, timeout_s=START_S)
        if worker.finish():
            raise ProbeError(f"it did not exit cleanly {worker.ending()}")
        return result

    test, caches = _capped_slice(rig), _empty_caches(rig)
    with with_no_slice():
        bare = run(rig.bare(**caches))
    # Compiling is part of what is tested, but a rehearsal has no time to do it twice.
    capped = run(rig.inside(test, **(caches if rig.short else _empty_caches(rig))))
    expect_metered(test)
    rig.figures |= {"billed_s": test.usage().gpu_s, "peak_mib": test.usage().peak_mib}
    return bare, capped


def _empty_caches(rig: AcceptanceRig) -> dict[str, str]:
    names = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
    return dict.fromkeys(names, tempfile.mkdtemp(dir=rig.folder))


def _compare_losses(rig: AcceptanceRig, bare: Sequence[float], capped: Sequence[float]) -> str:
    ran = f"{len(capped)} steps and a clean exit"
    if rig.simulated:
        return f"{ran}; losses are meaningless on the simulator, and were not compared"
    if not bare[-1] < bare[0]:
        raise NotRun(f"with no slice the loss did not fall: it went from {bare[0]} to {bare[-1]}")
    expect(len(capped) == len(bare), f"{len(capped)} steps ran, and with no slice {len(bare)}")
    for step, (wanted, found) in enumerate(zip(bare, capped), 1):
        same = math.isclose(found, wanted, rel_tol=_LOSS_TOLERANCE, abs_tol=_LOSS_TOLERANCE / 100)
        expect(same, f"at step {step} the loss is {found:.6g}, and with no slice {wanted:.6g}")
    return f"{ran}; the loss fell from {capped[0]:.4f} to {capped[-1]:.4f}, as with no slice"


def _tool(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise NotRun(f"{name} is not on PATH: install NVIDIA's CUDA toolkit, or add its bin")


def _built(rig: AcceptanceRig) -> Path:
    source, program = rig.folder / "number.cu", rig.folder / "number"
    if not program.exists():
        major, minor = rig.outsider().call("latency.architecture")["capability"]
        source.write_text(_SOURCE)
        # NVIDIA's runtime is linked in by default, and cannot run on the simulator.
        runtime = "shared" if rig.simulated else "static"
        options = [f"-arch=sm_{major}{minor}", f"-cudart={runtime}", f"-DCOUNT={_COUNT}"]
        compiler = rig.outsider()
        compiler.execute([_tool("nvcc"), *options, "-o", program, source])
        if compiler.wait(START_S):
            raise NotRun(f"nvcc cannot build for this card {compiler.ending()}")
    return program


def _run_built(rig: AcceptanceRig, prefix: Sequence[str]) -> tuple[TrialSlice, str]:
    command, test = [*prefix, str(_built(rig))], _capped_slice(rig)
    bare = rig.outsider()
    bare.execute(command)
    if bare.wait(START_S):
        raise NotRun(f"it fails with no slice {bare.ending()}")
    capped = rig.inside(test)
    capped.execute(command)
    failed = capped.wait(START_S)
    if failed or not (printed := re.search(r"total (\d+) right (\d+)", capped.output())):
        raise Failed(f"it works with no slice, but not in one {capped.ending()}")
    total, right = map(int, printed.groups())
    expect(total == test.ceiling, f"it saw {mib(total)} in a slice of {mib(test.ceiling)}")
    if rig.simulated:
        return test, "it saw the slice; values are meaningless on the simulator, and were not read"
    expect(right == _COUNT, f"only {right} of its {_COUNT} values are right")
    return test, "it saw the slice, and its values are right"


_ADVICE = "Students' programs that do this may break in a slice. What it printed is in the report."
CHECKS = [
    Check(f"programs.{name}", f"{what} under a cap of {CAP_PERCENT}%.", function, _ADVICE)
    for name, what, function in (
        ("dataloader", "PyTorch trains with DataLoader workers", partial(pytorch, "dataloader")),
        ("graphs", "PyTorch trains with a CUDA graph", partial(pytorch, "graphs")),
        ("compile", "PyTorch trains with torch.compile", partial(pytorch, "compiled")),
        ("jax", "A JAX convnet compiles in good time and trains", jax),
        ("nvcc", "A program built by nvcc runs", nvcc),
        ("sanitizer", "compute-sanitizer finds real errors, and no others,", sanitizer),
    )
]
