"""nvidia-smi takes its handles from a private table of NVML's. It cannot be installed without a
driver, so these tests make the calls that NVIDIA's mock of NVML records for version 580."""

import sys
from pathlib import Path

import pytest

TABLE = "6c3efec4-8fc9-4e6c-a327-ee696e12f7c4"
THIRD_CARD = "GPU-00000000-0000-0000-0000-000000000002"
CALL = """
import ctypes as c, sys, uuid
slot, index, flags = map(int, sys.argv[2:])
table, answer = c.POINTER(c.c_void_p)(), c.c_size_t()
nvml = c.CDLL("libnvidia-ml.so.1")
assert nvml.nvmlInternalGetExportTable(c.byref(table), uuid.UUID(sys.argv[1]).bytes_le) == 0
function = c.CFUNCTYPE(c.c_int, c.c_uint, c.c_void_p, c.c_size_t)(table[slot])
error = function(index, c.byref(answer), flags)
print(f"error {error}" if error else answer.value)
"""


@pytest.fixture
def call(host):
    nvml = host.build.program("private_table", "-shared", "-fPIC", linked=False)
    (host.folder / "libnvidia-ml.so.1").symlink_to(nvml)

    def call(own, table=TABLE, slot=81, index=0, flags=0x22):
        command = [Path(sys.executable), "-c", CALL, table, slot, index, flags]
        return host.run(own, *command, LD_LIBRARY_PATH=host.folder).strip()

    return call


def test_its_first_card_is_the_slices_and_there_is_no_other(host, call):
    own = host.slice(card_uuid=THIRD_CARD)
    assert [call(None), call(None, index=1)] == ["100", "101"]
    assert [call(own), call(own, index=1)] == ["102", "error 2"]
    assert call(host.slice(0, card_uuid=None)) == "error 2"


def test_whatever_else_it_asks_is_left_alone(host, call):
    own = host.slice(card_uuid=THIRD_CARD)
    assert call(own, slot=255) == "255"
    assert call(own, flags=7) == "7"
    assert call(own, table=TABLE.replace("6c", "00")) == "100"
