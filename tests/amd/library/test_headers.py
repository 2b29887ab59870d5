"""Our hand-written declarations, against AMD's headers of HIP, HSA and the kernel's driver."""

import re

import pytest

from fracspawner.slice import built_library
from tests.library.building import NATIVE, compile_c, run
from tests.library.declarations import hip_table
from tests.library.test_build import check_surface
from tests.support import rocm

AMDS = "#include <hip/hip_runtime_api.h>\n#include <hsa/hsa_ext_amd.h>\n"
KERNELS = "#include <linux/kfd_ioctl.h>\n"
# Whatever is not hooked gets its VRAM by the kernel's request, where it is charged. So a new call
# matters only if it can have memory on the card by another way, as managed memory does.
SUSPECT = re.compile(r"Managed|Malloc|Prefetch|MemAlloc|MemCreate")
LEFT_ALONE = {
    "the kernel's request is charged": """
        hipMallocArray hipMalloc3DArray hipMallocMipmappedArray hipGraphAddMemAllocNode""",
    "the memory is the host's": "hipHostMalloc hipMallocHost hipMemAllocHost",
    "it only reads something": "hipGraphMemAllocNodeGetParams",
    "it moves what has been charged, or the host's own, which the agent sees": """
        hipMemPrefetchAsync hipMemPrefetchAsync_v2""",
}


def test_it_exports_only_its_hooks_and_links_only_libc():
    check_surface(built_library("amd"))


def test_prototypes_are_amds():
    lines = [
        f'_Static_assert(__builtin_types_compatible_p(__typeof__({name}), {kind}), "{name}");'
        for name, kind in hip_table().items()
    ]
    assert len(lines) > 15
    compile_c("-fsyntax-only", "-w", *rocm.header_flags(), source=AMDS + "\n".join(lines))


def test_every_call_that_may_allocate_is_classified():
    text = compile_c("-E", "-P", *rocm.header_flags(), source=AMDS)
    suspects = set(filter(SUSPECT.search, re.findall(r"hipError_t\s+(hip\w+)\s*\(", text)))
    assert suspects - set(hip_table()) == set(" ".join(LEFT_ALONE.values()).split())


def facts_in(text):
    """Expressions for the value of each constant, and the place and size of each member."""
    facts = re.findall(r"^    (\w+) = ", text, re.M) + re.findall(r"#define (\w*KFD_\w+)", text)
    tagged = re.findall(r"^(struct kfd_\w+) \{(.*?)\};", text, re.S | re.M)
    named = re.findall(r"typedef struct \{([^}]*)\} (h\w+);", text)
    for name, body in [*tagged, *((name, body) for body, name in named)]:
        facts.append(f"sizeof({name})")
        for member in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body):
            facts += [f"offsetof({name}, {member})", f"sizeof((({name} *)0)->{member})"]
    return facts


def values(facts, header, flags, folder):
    prints = "".join(f'printf("%llu\\n", (unsigned long long)({fact}));\n' for fact in facts)
    source = f"{header}#include <stddef.h>\n#include <stdio.h>\nint main(void) {{{prints}}}"
    compile_c("-w", f"-I{NATIVE}", *flags, "-o", folder / "facts", source=source)
    return run(folder / "facts").split()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("hip/types.h", AMDS), ("hip/kfd.h", KERNELS), ("sim/kfd/abi.h", KERNELS)],
    ids=["runtimes", "kernel", "simulated-kernel"],
)
def test_structs_and_values_are_amds(tmp_path, ours, theirs):
    facts = facts_in((NATIVE / ours).read_text())
    # Newer kernels add members to the first, and older ones lack those of the second.
    unstable = ("sizeof(struct kfd_ioctl_create_queue_args)", "AMDKFD_IOC_CREATE_QUEUE")
    facts = [f for f in facts if f not in unstable and not re.search("unread|last_event_age", f)]
    if ours == "hip/kfd.h":
        facts.append("AMDKFD_IOC_CREATE_QUEUE & ~IOCSIZE_MASK")
    assert len(facts) > 20
    mine = values(facts, f'#include "{ours}"\n', [], tmp_path)
    # The kernel's header includes libdrm's by another folder's name.
    (tmp_path / "drm").symlink_to(rocm.runtime() / "include/libdrm")
    amds = values(facts, theirs, [*rocm.header_flags(), f"-I{tmp_path}"], tmp_path)
    assert dict(zip(facts, mine, strict=True)) == dict(zip(facts, amds, strict=True))


def test_the_simulated_cards_signals_and_packets_are_hsas(tmp_path):
    same = {
        "offsetof(card_signal, value)": "offsetof(amd_signal_t, value)",
        "offsetof(card_signal, event_id)": "offsetof(amd_signal_t, event_id)",
        "offsetof(card_signal, end_ts)": "offsetof(amd_signal_t, end_ts)",
        "sizeof(card_packet)": "sizeof(hsa_kernel_dispatch_packet_t)",
        "offsetof(card_packet, completion)": (
            "offsetof(hsa_barrier_and_packet_t, completion_signal)"
        ),
        "offsetof(card_packet, awaited)": "offsetof(hsa_barrier_and_packet_t, dep_signal)",
        "offsetof(card_packet, barrier_value.condition)": (
            "offsetof(hsa_amd_barrier_value_packet_t, cond)"
        ),
        "PACKET_DISPATCH": "HSA_PACKET_TYPE_KERNEL_DISPATCH",
        "PACKET_BARRIER_AND": "HSA_PACKET_TYPE_BARRIER_AND",
        "PACKET_BARRIER_OR": "HSA_PACKET_TYPE_BARRIER_OR",
        "VENDOR_BARRIER_VALUE": "HSA_AMD_PACKET_TYPE_BARRIER_VALUE",
        "IS_AT_LEAST": "HSA_SIGNAL_CONDITION_GTE",
    }
    theirs = "#include <hsa_ext_amd.h>\n#include <amd_hsa_signal.h>\n"
    flags = ["-DLITTLEENDIAN_CPU", f"-I{rocm.runtime() / 'include/hsa'}"]
    mine = values(same, '#include "sim/kfd/abi.h"\n', [], tmp_path)
    assert mine == values(same.values(), theirs, flags, tmp_path)
