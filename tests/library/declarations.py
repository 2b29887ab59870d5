"""The library's table of entry points, and NVIDIA's declarations, read with the C preprocessor."""

import functools
import re
from dataclasses import dataclass

from tests.library.building import NATIVE, compile_c

# With this, cuda.h declares every version and twin of each call under its exported name.
EVERY_FORM = "#define __CUDA_API_VERSION_INTERNAL\n#define NVML_NO_UNVERSIONED_FUNC_DEFS\n"
NVIDIAS = EVERY_FORM + "#include <cuda.h>\n#include <nvml.h>\n"


@dataclass(frozen=True)
class Entry:
    macro: str
    name: str
    rest: tuple[str, ...]


@functools.cache
def table():
    macros = "".join(f"#define {m}(...) @{m}, __VA_ARGS__\n" for m in ("HOOK", "CALL", "WORD"))
    text = compile_c("-E", "-P", f"-I{NATIVE}", source=macros + '#include "cuda/entries.def"\n')
    rows = [[word.strip() for word in row.split(",")] for row in text.split("@")[1:]]
    return {name: Entry(macro, name, tuple(rest)) for macro, name, *rest in rows}


@functools.cache
def hip_table():
    """The type of each function that the HIP library guards."""
    source = (
        '#define HOOK(result, name, ...) @name=result(__VA_ARGS__)\n#include "hip/entries.def"\n'
    )
    rows = compile_c("-E", "-P", f"-I{NATIVE}", source=source).split("@")[1:]
    return dict(map(str.strip, row.split("=")) for row in rows)


def hooks():
    return {name for name, entry in table().items() if entry.macro != "CALL"}


@functools.cache
def declared(include):
    """The parameters of every function in the headers."""
    text = compile_c("-E", "-P", f"-I{include}", source=NVIDIAS)
    found = re.findall(r"\b(?:CUresult|nvmlReturn_t)\s+((?:cu|nvml)\w+)\s*\(([^;{]*)\)\s*;", text)
    return {name: [part.strip() for part in inside.split(",")] for name, inside in found}


def base_name(name):
    return re.sub(r"(_v\d)?(_pt(sz|ds))?$", "", name)
