"""Our hand-written table and types, against NVIDIA's headers."""

import re

import pytest

from tests.library.building import NATIVE, compile_c, run, toolkit
from tests.library.declarations import NVIDIAS, base_name, declared, hooks, table

SUSPECT = re.compile(
    "Alloc|Create|Launch|Memcpy|Memset|Cpy|Async|Capture|Instantiate|Load|Map|Import|Upload|Retain"
    "|Bind|Open|Restore|Reserve|AddNode"
)
LEFT_ALONE = {
    "it only reads or sets something": """
        cuCheckpointProcessGetRestoreThreadId cuDeviceRegisterAsyncNotification cuFuncIsLoaded
        cuDeviceUnregisterAsyncNotification cuGraphExecMemcpyNodeSetParams cuModuleGetLoadingMode
        cuGraphExecMemsetNodeSetParams cuGraphMemAllocNodeGetParams cuGraphMemcpyNodeGetParams
        cuGraphMemcpyNodeSetParams cuGraphMemsetNodeGetParams cuGraphMemsetNodeSetParams
        cuMemGetAllocationGranularity cuMemGetAllocationPropertiesFromHandle cuStreamCopyAttributes
        cuStreamGetAttribute cuStreamGetCaptureInfo cuStreamGetCtx cuStreamGetDevResource
        cuStreamGetDevice cuStreamGetFlags cuStreamGetGreenCtx cuStreamGetId cuStreamGetPriority
        cuStreamIsCapturing cuStreamQuery cuStreamSetAttribute cuStreamUpdateCaptureDependencies
        cuTensorMapEncodeIm2col cuTensorMapEncodeIm2colWide cuTensorMapEncodeTiled
        cuTensorMapReplaceAddress cuTensorMapSetAllocationClass cuThreadExchangeStreamCaptureMode
        cuGraphicsResourceSetMapFlags""",
    "it is charged and paced when its graph is launched": """
        cuGraphAddMemAllocNode cuGraphAddMemcpyNode cuGraphAddMemsetNode cuGraphAddNode
        cuGraphConditionalHandleCreate cuGraphCreate""",
    "the memory is the host's, or only addresses": """
        cuMemAllocHost cuMemHostAlloc cuMemAddressReserve cuLinkCreate cuUserObjectCreate
        cuUserObjectRetain cuGraphRetainUserObject cuLogicalEndpointIdReserve""",
    "whoever made the memory has been charged for it": """
        cuExternalMemoryGetMappedBuffer cuExternalMemoryGetMappedMipmappedArray
        cuGraphicsMapResources cuGraphicsResourceGetMappedMipmappedArray
        cuGraphicsResourceGetMappedPointer cuGraphicsSubResourceGetMappedArray
        cuGraphicsUnmapResources cuImportExternalMemory cuImportExternalSemaphore
        cuIpcOpenEventHandle cuIpcOpenMemHandle cuLogicalEndpointBindAddr cuLogicalEndpointBindMem
        cuLogicalEndpointCreate cuLogicalEndpointImport cuMemImportFromShareableHandle
        cuMemPoolImportFromShareableHandle cuMemPoolImportPointer cuMulticastBindAddr
        cuMulticastBindMem cuMulticastCreate""",
    "the driver does not say what it takes, so the agent finds that out": """
        cuFuncLoad cuEventCreate cuStreamCreate cuStreamCreateWithPriority cuGreenCtxStreamCreate
        cuSurfObjectCreate cuTexObjectCreate cuTexRefCreate cuCheckpointProcessRestore""",
    "it takes none of the card's time, and waits for nothing": """
        cuEventRecord cuEventRecordWithFlags cuMemDiscardBatchAsync cuSignalExternalSemaphoresAsync
        cuStreamAttachMemAsync cuStreamWriteValue32 cuStreamWriteValue64""",
}
ALONE = {name for names in LEFT_ALONE.values() for name in names.split()}


def unclassified(functions):
    guarded = {base_name(name) for name in hooks()}
    return sorted(
        name
        for name, parameters in functions.items()
        if name not in hooks()
        and (
            base_name(name) in guarded
            or (
                name.startswith("cu")
                and base_name(name) not in ALONE
                and (SUSPECT.search(name) or any(map(is_stream, parameters)))
            )
        )
    )


def is_stream(parameter):
    return bool(re.fullmatch(r"CUstream \w+", parameter))


@pytest.mark.parametrize("major", [12, 13])
def test_every_call_that_may_allocate_or_launch_is_classified(major):
    assert unclassified(declared(toolkit(major) / "include")) == []


def test_a_new_call_or_a_new_version_would_be_noticed():
    new = {"cuMemAlloc_v3": [], "cuTileAlloc": [], "cuTileRun": ["CUstream s"], "cuTileName": []}
    assert unclassified(new) == ["cuMemAlloc_v3", "cuTileAlloc", "cuTileRun"]


def test_nothing_is_listed_that_nvidia_does_not_have():
    known = declared(toolkit() / "include")
    assert set(table()) - set(known) == set()
    assert ALONE - {base_name(name) for name in known} == set()


@pytest.mark.parametrize("major", [12, 13])
def test_prototypes_are_nvidias(major):
    include = toolkit(major) / "include"
    known, lines = declared(include), []
    for name, entry in table().items():
        if name not in known:
            continue
        if entry.macro != "WORD":
            result = "CUresult" if name.startswith("cu") else "nvmlReturn_t"
            ours = f"{result}({', '.join(entry.rest)})"
            same = f"__builtin_types_compatible_p(__typeof__({name}), {ours})"
            lines.append(f'_Static_assert({same}, "{name}");')
            continue
        count, stream, size = (int(entry.rest[index]) for index in (0, 2, 3))
        assert len(known[name]) == count, name
        assert [is_stream(each) for each in known[name]] == [
            position == stream for position in range(1, count + 1)
        ], name
        assert not size or re.match("size_t|unsigned int", known[name][size - 1]), name
        # Each must travel as one integer register does. CUmemLocation is two ints.
        for parameter in known[name]:
            kind = re.sub(r"\w+$", "", parameter)
            whole = f"__builtin_classify_type(*({kind} *)0) <= 5" if "Location " not in kind else 1
            lines.append(f'_Static_assert(sizeof({kind}) <= 8 && {whole}, "{name}");')
    assert len(lines) > 500
    compile_c("-fsyntax-only", "-w", f"-I{include}", source=NVIDIAS + "\n".join(lines))


def test_structs_and_values_are_nvidias(tmp_path):
    text = (NATIVE / "cuda/types.h").read_text()
    facts = re.findall(r"^    (\w+) = ", text, re.M) + re.findall(r"#define (CU_\w+)", text)
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", text, re.S):
        facts.append(f"sizeof({name})")
        for member in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body):
            if not member.startswith("unread"):
                facts += [f"offsetof({name}, {member})", f"sizeof((({name} *)0)->{member})"]
    assert len(facts) > 150
    prints = "".join(f'printf("{fact} %llu\\n", (unsigned long long){fact});\n' for fact in facts)
    outputs = []
    for header in ('#include "cuda/types.h"\n', NVIDIAS):
        source = f"{header}#include <stddef.h>\n#include <stdio.h>\nint main(void) {{{prints}}}"
        paths = [f"-I{NATIVE}", f"-I{toolkit() / 'include'}"]
        compile_c("-w", *paths, "-o", tmp_path / "facts", source=source)
        outputs.append(run(tmp_path / "facts").splitlines())
    assert outputs[0] == outputs[1]
