"""The binding to native/sim/control.c. Loading it does not put a driver in this process."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char, c_char_p, c_int, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path

LIBRARY = "libsimcontrol.so"
_MAX_ACCOUNTS = 256 + 1024


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Spec(ctypes.Structure):
    _fields_ = [
        ("name", c_char * 96),
        ("uuid", c_uint8 * 16),
        *_fields(c_uint64, "vram_bytes reserved_bytes context_bytes unlisted_bytes"),
        *_fields(c_uint64, "slice_ns switch_ns launch_call_ns event_call_ns"),
        *_fields(c_uint32, "multiprocessors threads_per_multiprocessor major minor cuda_version"),
        *_fields(c_uint32, "instant pools pids process_memory mig virtualization integrated"),
        *_fields(c_uint32, "driver_version persistence"),
        *_fields(c_uint32, "speed_percent slow_reason lost nvml_error"),
        *_fields(c_uint32, "checkpoints checkpoint_ms restore_ms"),
        ("failing_calls", c_char * 64),
    ]


class Counts(ctypes.Structure):
    _fields_ = [
        *_fields(c_uint64, "peak_used_bytes refused_allocations"),
        *_fields(c_uint64, "checkpoints restores fatal_checkpoints fatal_restores blocked_calls"),
    ]


class Account(ctypes.Structure):
    _fields_ = _fields(c_uint64, "pid used_bytes delivered_ns")


class RawRecord(ctypes.Structure):
    _fields_ = [
        *_fields(c_uint64, "at_ns busy_ns switching_ns event_calls failed_kernel_queries count"),
        ("accounts", Account * _MAX_ACCOUNTS),
    ]


@cache
def load(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    library.sim_file_size.restype = library.sim_spec_size.restype = c_size_t
    library.sim_open.argtypes, library.sim_open.restype = (c_char_p, c_int), c_void_p
    library.sim_spec.argtypes, library.sim_spec.restype = (c_void_p,), POINTER(Spec)
    library.sim_record.argtypes, library.sim_record.restype = (c_void_p, POINTER(RawRecord)), None
    if library.sim_spec_size() != ctypes.sizeof(Spec):
        raise OSError("it was built from another version of fracspawner")
    library.sim_counts.argtypes, library.sim_counts.restype = (c_void_p,), POINTER(Counts)
    return library
