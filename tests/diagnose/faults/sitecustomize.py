"""Spoils the driver or the library, as Python's ctypes sees them, in the ways that FAULT names."""

import ctypes
import os
import signal
import sys
import time
from ctypes import byref, c_size_t, c_uint64, c_void_p

MIB = 2**20
IN_SLICE = "libfracspawner" in os.environ.get("LD_PRELOAD", "")


def replace(name, by):
    """`by` gets the real function, and then the arguments."""
    inner = ctypes.CDLL.__getitem__

    def look_up(library, wanted):
        real = inner(library, wanted)
        return (lambda *arguments: by(real, *arguments)) if wanted == name else real

    ctypes.CDLL.__getitem__ = look_up


def answer(name, code):
    replace(name, lambda *_: code)


def give(reference, value):
    reference._obj.value = value
    return 0


def exclusive_mode():
    replace("nvmlDeviceGetComputeMode", lambda _real, _card, mode: give(mode, 3))


def no_compute_mode():
    answer("nvmlDeviceGetComputeMode", 3)


def private_entry_points():
    @ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, ctypes.POINTER(c_void_p), ctypes.c_int, c_uint64)
    def stranger(_name, found, _version, _flags):
        found[0] = 4096
        return 0

    ctypes.CDLL.cuGetProcAddress = stranger


def large_granules():
    def allocate(real, pointer, size):
        return real(pointer, c_size_t(-(-size.value // (8 * MIB)) * 8 * MIB))

    replace("cuMemAlloc_v2", allocate)


def reset_frees_nothing():
    answer("cuDevicePrimaryCtxReset_v2", 0)
    answer("cuDevicePrimaryCtxRelease_v2", 0)


def large_modules():
    def load(real, *arguments):
        ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(byref(c_uint64()), c_size_t(128 * MIB))
        return real(*arguments)

    replace("cuModuleLoadData", load)


def fixed_stack():
    answer("cuCtxSetLimit", 0)


def events_leave_out_neighbours():
    iterations = []

    def launch(real, *arguments):
        iterations.append(c_uint64.from_address(arguments[9][0]).value)
        return real(*arguments)

    replace("cuLaunchKernel", launch)
    replace("cuEventElapsedTime", lambda _real, ms, *_: give(ms, iterations[-1] / 1e6))


def queries_break_captures():
    answer("cuEventQuery", 900)


def self_test_of_parking_passes():
    if "fracspawner.gpu.parking" in sys.orig_argv:
        os._exit(0)


def parked_calls_do_not_wait():
    answer("cuMemcpyDtoH_v2", 0)
    self_test_of_parking_passes()


def no_samples():
    answer("nvmlDeviceGetProcessUtilization", 6)


def other_uuids():
    replace("nvmlDeviceGetUUID", lambda _real, _card, text, _size: give(byref(text), b"GPU-other"))


def no_nvml():
    answer("nvmlInit_v2", 9)


def no_ipc():
    answer("cuIpcOpenMemHandle_v2", 1)


def library_hides_the_card():
    if IN_SLICE:
        answer("cuInit", 100)


def library_lacks_pools():
    if IN_SLICE:
        answer("cuMemPoolCreate", 801)


def library_refuses_with_another_error():
    if IN_SLICE:
        replace("cuMemAlloc_v2", lambda real, *arguments: real(*arguments) and 1)


def library_crashes():
    if IN_SLICE:
        replace("cuMemFree_v2", lambda *_: os._exit(139))


def library_never_refunds():
    if IN_SLICE:
        answer("cuMemFree_v2", 0)


def library_hides_nvml():
    if IN_SLICE:
        answer("nvmlDeviceGetHandleByUUID", 6)


def clock_drops_under_a_cap():
    if IN_SLICE:
        from fracspawner.simulator import Machine

        Machine(os.environ["LD_LIBRARY_PATH"].partition(":")[0]).cards[0].throttle(50)


def _in_the_checks_own_process(name, act):
    """Not in the workers that it starts, where the same call then works."""

    def spoilt(real, *arguments):
        if "fracspawner.diagnose.probes.acceptance" in sys.modules:
            act()
        return real(*arguments)

    replace(name, spoilt)


def nvml_crashes():
    _in_the_checks_own_process("nvmlDeviceGetComputeMode", os.abort)


def nvml_hangs():
    """As a call that is stuck in the driver does, it lets no signal's handler run."""

    def hang():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        time.sleep(600)

    _in_the_checks_own_process("nvmlDeviceGetComputeMode", hang)


def launches_hang():
    replace("cuLaunchKernel", lambda *_: time.sleep(600))


def launches_tell_secrets():
    said = f"{os.environ['HUB_TOKEN']} https://ada:hunter2@example.org {os.environ['HOME']}/thesis"
    replace("cuLaunchKernel", lambda *_: sys.exit(said))


def hides_that_it_is_simulated():
    replace("cuDeviceGetName", lambda _real, name, *_: give(byref(name), b"Tesla T4"))


def hip_finds_no_card():
    answer("hipInit", 100)


def hip_lacks_arrays():
    answer("hipMallocArray", 801)


def managed_memory_escapes():
    """It takes VRAM at once, as if the kernel had moved it to the card."""
    runtime = "libamdhip64.so"
    replace("hipMallocManaged", lambda _real, *given: ctypes.CDLL(runtime).hipMalloc(*given[:2]))
    answer("hipMemPrefetchAsync", 0)


def no_framework():
    """Puts spoilt_jobs.py in the place of the probes that need PyTorch or JAX."""
    import spoilt_jobs

    for name in ("training", "torch_programs", "jax_programs"):
        sys.modules[f"fracspawner.diagnose.probes.{name}"] = spoilt_jobs


for fault in os.environ["FAULT"].split():
    globals()[fault]()
