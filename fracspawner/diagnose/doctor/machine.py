"""Whether this is a card, a driver and a system on which slices can work at all."""

from __future__ import annotations

from fracspawner.diagnose.doctor.outcome import Check, Failed, NotRun, expect, mib
from fracspawner.diagnose.doctor.rig import BaseRig, Rig
from fracspawner.diagnose.worker import Unavailable
from fracspawner.units import MIB

_OLDEST_CUDA = 12


def library_loads(rig: BaseRig) -> str:
    loaded = rig.slice().start().call("card.in_slice")
    expect(loaded, f"it did not load from {rig.folder}" if rig.library else "it was left out")
    return "it found its limits"


def driver_works(rig: Rig) -> str:
    major = int(rig.cuda_version.partition(".")[0])
    expect(major >= _OLDEST_CUDA, f"it is for CUDA {rig.cuda_version}, not {_OLDEST_CUDA} or later")
    try:
        rig.outsider().call("work.job", 1, 1)
    except Unavailable as error:
        raise Failed(str(error)) from None
    return f"it is for CUDA {rig.cuda_version}, and ran a kernel"


def nvml_works(rig: Rig) -> str:
    try:
        memory, busy = rig.card.memory(), rig.card.busy_percent()
    except NotRun as reason:
        raise Failed(str(reason)) from None
    if memory is None or busy is None:
        raise Failed(f"it gives no {'memory' if memory is None else 'utilisation'} reading")
    return f"{mib(memory.used)} of {mib(memory.total)} is in use, and it is {busy}% busy"


def kind_of_card(rig: Rig) -> str:
    expect(not rig.device["integrated"], "an integrated GPU has no memory of its own to divide")
    expect("MIG" not in rig.device["name"].split(), "this is a MIG partition")
    expect(not rig.card.mig_enabled(), "MIG is on, which hides the readings that the agent needs")
    expect(not rig.card.is_vgpu(), "this is a vGPU, whose host divides the card's time unseen")
    if not rig.device["pools"]:
        return (
            "a whole, discrete card, but with no memory pools: for JAX and TensorFlow to start, "
            "give servers XLA_PYTHON_CLIENT_ALLOCATOR=default and TF_GPU_ALLOCATOR=bfc"
        )
    return "a whole, discrete card"


def compute_mode(rig: Rig) -> str:
    if (mode := rig.card.compute_mode()) is None:
        raise NotRun("NVML does not give the compute mode")
    expect(mode == 0, "it admits one process or none: run `nvidia-smi -c DEFAULT` as root")
    expect(not rig.device["mps"], "MPS is on, so kernels overlap and cannot be billed by time")
    return "the default mode, with no MPS"


def context_estimate(rig: Rig) -> str:
    if (real_mib := rig.context_mib) is None:
        raise NotRun("NVML gives no memory reading for this card")
    seen = rig.slice(context_mib=None).process().call("card.memory")
    expect(seen["total"] < rig.device["total_bytes"], "the library is not loaded")
    charged_mib = (seen["total"] - seen["free"]) // MIB
    said = f"a context takes {real_mib} MiB, and with no agent is charged {charged_mib} MiB"
    expect(abs(charged_mib - real_mib) <= max(64, real_mib // 4), said)
    return said


LIBRARY_LOADS = Check(
    "machine.library",
    "The library loads into a process.",
    library_loads,
    "Nothing is limited without it. Build it on this system, with `make -C native`.",
)
CHECKS: list[Check[Rig]] = [
    Check(
        "machine.driver",
        "The driver is recent, and runs a kernel with no slice.",
        driver_works,
        "Mend or upgrade the driver first: the other results mean little until then.",
    ),
    Check(
        "machine.nvml",
        "NVML reads the card.",
        nvml_works,
        "The agent takes a card that it cannot read out of service. In a container, "
        "NVIDIA_DRIVER_CAPABILITIES must include `utility`.",
    ),
    Check(
        "machine.card",
        "The card is of a kind that can be sliced.",
        kind_of_card,
        "Give each user a whole one of these, and do not slice it.",
    ),
    Check(
        "machine.mode",
        "Processes take turns on the card.",
        compute_mode,
        "Slices need the default compute mode, and no MPS.",
    ),
    LIBRARY_LOADS,
    Check(
        "machine.context",
        "The library's estimate of a context is close.",
        context_estimate,
        "`fracspawner run` is off by that much for each process. On a hub the agent measures it.",
    ),
]
