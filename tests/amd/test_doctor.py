"""The doctor on AMD's real runtime: each check passes on a sound machine, and is seen to fail."""

import ctypes
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fracspawner.diagnose.doctor import amd
from fracspawner.diagnose.doctor.amd import share
from fracspawner.diagnose.doctor.amd.rig import AmdRig
from fracspawner.diagnose.doctor.outcome import Failed
from fracspawner.diagnose.probes import hip as probes
from fracspawner.diagnose.probes import structs
from fracspawner.diagnose.probes.hip import card, hsa, ways
from fracspawner.gpu import cuda, hip
from fracspawner.simulator import AmdCard, create
from tests.clients.host import run
from tests.diagnose.commands import ACCEPTANCE, examine, with_fault
from tests.library.building import compile_c
from tests.support import rocm

CHECKS = {check.name: check for check in amd.CHECKS}
# They are judged by the same code as on NVIDIA's cards, and no ROCm build is installed here.
FRAMEWORKS = {name for name in CHECKS if name.startswith("framework.")}
ON_THE_MACHINE = {"machine.driver", "machine.runtime", "machine.card", "driver.pids"}
# No kernel runs on the simulator, and HIP has no mipmaps for an MI210.
CANNOT_RUN = {"share.speed", "ceiling.mipmapped"}
ON_SLICES = CHECKS.keys() - FRAMEWORKS - ON_THE_MACHINE - CANNOT_RUN
PROPERTIES = "sys/class/kfd/kfd/topology/nodes/1/properties"


def two_cards(folder):
    return rocm.machine(folder, [AmdCard(vram_mib=8192), AmdCard(vram_mib=8192)])


def other_than(verdict, outcomes):
    return {name: each["detail"] for name, each in outcomes.items() if each["verdict"] != verdict}


@pytest.fixture(scope="module")
def both_ways(tmp_path_factory):
    """The second card's outcomes with the library, and without it."""

    def outcomes(arguments):
        machine, *rest = arguments
        return examine(machine.environment(os.environ), "--card=1", *rest)

    sound, bare = (two_cards(tmp_path_factory.mktemp("cards")) for _ in range(2))
    runs = [(sound, *CHECKS.keys() - FRAMEWORKS), (bare, "--without-library", *ON_SLICES)]
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(outcomes, runs))
    assert sound.amd_cards[0].record().peak_used_bytes == 0
    assert not sound.amd_cards[1].record().used_bytes
    return found


def test_all_pass_that_this_card_can_run(both_ways):
    outcomes = both_ways[0]
    assert other_than("pass", outcomes).keys() == CANNOT_RUN, other_than("pass", outcomes)
    assert {outcomes[name]["verdict"] for name in CANNOT_RUN} == {"not-run"}
    assert "the kernel shows" in outcomes["ceiling.linear"]["detail"]
    assert "units 26-51 of 104" in outcomes["share.mask"]["detail"]
    assert "26 units in a slice of 26, and 104 in none" in outcomes["share.occupancy"]["detail"]


def test_none_on_slices_passes_without_the_library(both_ways):
    outcomes = both_ways[1]
    assert outcomes.keys() == ON_SLICES
    # The simulator leaves managed memory in RAM. A test below moves it to the card.
    assert other_than("fail", outcomes).keys() == {"ceiling.managed"}, other_than("fail", outcomes)
    assert outcomes.pop("ceiling.managed")["detail"].startswith("not applicable")
    assert all(each["advice"] for each in outcomes.values())


def lose_the_id(root):
    (root / PROPERTIES).write_text(re.sub(r"unique_id.*\n", "", (root / PROPERTIES).read_text()))


def hide_the_memory(root):
    (root / "sys/class/drm/renderD128/device/mem_info_vram_used").unlink()


def spoilt_machine(folder, monkeypatch, spoil=None, fault=None):
    machine = rocm.machine(folder, [AmdCard(vram_mib=4096)])
    if spoil:
        spoil(machine.folder / "root")
    for name, value in with_fault(machine.environment({}), fault).items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("name", "spoil", "fault", "verdict", "said"),
    [
        ("machine.driver", hide_the_memory, None, "fail", "does not give the card's used memory"),
        ("machine.card", lose_the_id, None, "fail", "no unique id"),
        ("ceiling.linear", lose_the_id, None, "not-run", "see machine.card"),
        ("machine.runtime", None, "hip_finds_no_card", "fail", "does not show the card, a gfx90a"),
        ("ceiling.array", None, "hip_lacks_arrays", "not-run", "hipErrorNotSupported"),
        ("ceiling.managed", None, "managed_memory_escapes", "fail", "went to the card"),
    ],
)
def test_a_fault_is_named(tmp_path, monkeypatch, name, spoil, fault, verdict, said):
    spoilt_machine(tmp_path, monkeypatch, spoil, fault)
    with AmdRig(library=fault != "managed_memory_escapes") as rig:
        outcome = rig.run(CHECKS[name])
    assert (outcome.verdict, said in outcome.detail) == (verdict, True), outcome.detail


def test_with_the_hosts_pids_out_of_sight_the_whole_card_is_read(tmp_path, monkeypatch):
    spoilt_machine(tmp_path, monkeypatch)
    with AmdRig() as rig:
        monkeypatch.setattr(type(rig.card), "processes", lambda _: {})
        pids, memory = (rig.run(CHECKS[name]) for name in ("driver.pids", "driver.memory"))
        ceiling = rig.run(CHECKS["ceiling.linear"])
    assert (pids.verdict, memory.verdict, ceiling.verdict) == ("fail", "not-run", "pass")
    assert "on the whole card" in ceiling.detail


def test_speed_is_judged_against_the_part_of_the_units():
    assert share.judge_speed(0.27, 0.25).startswith("27.0% of the card's speed")
    for speed in (1.0, 0.5, 0.1):
        with pytest.raises(Failed):
            share.judge_speed(speed, 0.25)


def test_with_no_runtime_make_test_gpu_passes_no_ceiling(tmp_path):
    environment = create(tmp_path / "cards", [AmdCard()]).environment(os.environ)
    names = ("machine", "ceiling.linear", "share.mask", "framework.torch")
    done = run(environment, ACCEPTANCE, f"--results={tmp_path}", *names)
    assert done.returncode == 0, done.stdout + done.stderr
    report = (tmp_path / "report.txt").read_text()
    for line in (
        "HIP not found",
        r"pass +machine.driver",
        r"not-run +ceiling.linear +.*no HIP runtime is installed",
        "PART=doctor-time: 1 of 6 checks",
        "The VRAM ceiling +not tested",
        "Parking +not applicable",
        "only the doctor's checks run",
        "The card is simulated",
    ):
        assert re.search(line, report), report
    refused = run(environment, ACCEPTANCE, "--part=models")
    assert "no part or check 'models' for an AMD card" in refused.stderr


def test_structs_and_constants_are_as_in_amds_headers():
    expected = {
        "hipErrorOutOfMemory": cuda.OUT_OF_MEMORY,
        "hipErrorNoDevice": cuda.NO_DEVICE,
        "hipErrorInvalidDevice": hip._INVALID_DEVICE,
        "hipErrorNotSupported": hip.NOT_SUPPORTED,
        "hipMemAllocationTypePinned": structs.PINNED,
        "hipMemLocationTypeDevice": structs.ON_DEVICE,
        "hipMemPoolAttrReleaseThreshold": structs.POOL_RELEASE_THRESHOLD,
        "HIP_AD_FORMAT_FLOAT": structs.FORMAT_FLOAT,
        "hipMemAttachGlobal": ways._ATTACH_GLOBAL,
        "hipDeviceMallocFinegrained": ways._FINE_GRAINED,
        "hipChannelFormatKindFloat": ways._CHANNEL_FLOAT,
        "HSA_AGENT_INFO_DEVICE": hsa._AGENT_INFO_DEVICE,
        "HSA_DEVICE_TYPE_GPU": hsa._DEVICE_TYPE_GPU,
        "HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED": hsa._POOL_INFO_RUNTIME_ALLOC_ALLOWED,
        "HSA_QUEUE_TYPE_MULTI": hsa._QUEUE_TYPE_MULTI,
        "HSA_STATUS_ERROR_OUT_OF_RESOURCES": hsa._OUT_OF_RESOURCES,
        "offsetof(hipDeviceProp_t, totalGlobalMem)": next(iter(card._TOTAL_OFFSETS.values())),
    }
    for name, struct in {
        "hipExtent": ways.Extent,
        "hipPitchedPtr": ways.PitchedPtr,
        "hipChannelFormatDesc": ways.ChannelFormatDesc,
        "HIP_ARRAY3D_DESCRIPTOR": structs.CUDA_ARRAY3D_DESCRIPTOR,
        "hipMemAllocationProp": structs.CUmemAllocationProp,
        "hipMemPoolProps": structs.CUmemPoolProps,
        "hipMemAllocNodeParams": structs.CUDA_MEM_ALLOC_NODE_PARAMS,
    }.items():
        expected[f"sizeof({name})"] = ctypes.sizeof(struct)
        for field, _ in struct._fields_:
            if field not in ("usage", "reserved", "requestedHandleTypes"):  # Left as zero.
                expected[f"offsetof({name}, {field})"] = getattr(struct, field).offset
    headers = ("stddef.h", "hip/hip_runtime_api.h", "hsa/hsa_ext_amd.h")
    source = "".join(f"#include <{header}>\n" for header in headers) + "".join(
        f'_Static_assert({what} == {value}, "{what}");\n' for what, value in expected.items()
    )
    compile_c("-fsyntax-only", "-w", *rocm.header_flags(), source=source)


def test_every_call_that_the_probes_name_exists():
    paths = [Path(hip.__file__), *Path(probes.__file__).parent.glob("*.py")]
    calls = set(re.findall(r'"(hip[A-Z]\w+|hsa_\w+)"', "".join(map(Path.read_text, paths))))
    names = ("libamdhip64.so", "libhsa-runtime64.so")
    exported = b"".join((rocm.runtime() / "lib" / name).read_bytes() for name in names)
    assert len(calls) > 40
    assert [name for name in calls if f"\0{name}\0".encode() not in exported] == []
