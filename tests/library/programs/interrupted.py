"""Runs a loop of 100 ms kernels for each line of its input, as a notebook runs a cell."""

import ctypes
import signal
import sys
import threading

from fracspawner.agent.driver import Driver

KERNEL_NS = 100_000_000
gpu = Driver().open()


def cells():
    print("ready", flush=True)
    return iter(sys.stdin.readline, "")


def launch_until(done):
    gpu.driver.call("cuCtxSetCurrent", gpu.context)
    while not done():
        gpu.launch(KERNEL_NS)
        gpu.synchronize()


def main_thread():
    for _ in cells():
        # As ipykernel does before every cell.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            launch_until(lambda: False)
        except KeyboardInterrupt:
            print("interrupted", flush=True)


def more_work_in_the_handler():
    """The work that follows an interrupt uses up that interrupt's allowance."""
    gpu.time(KERNEL_NS)
    print("ready", flush=True)
    while True:
        try:
            while True:
                gpu.launch(KERNEL_NS)
        except KeyboardInterrupt:
            print("interrupted", flush=True)


def other_thread():
    """As in a backward pass: another thread launches, and the call ends only when it has."""
    for _ in cells():
        stop = threading.Event()
        thread = threading.Thread(target=launch_until, args=[stop.is_set])
        thread.start()
        try:
            stop.wait()
        except KeyboardInterrupt:
            stop.set()
            thread.join()
            print("interrupted", flush=True)


def swapping_handlers():
    libc, called = ctypes.CDLL(None), []
    first, second = (
        ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda _, name=name: called.append(name))
        for name in ("first", "second")
    )
    saved = ctypes.create_string_buffer(1024)
    changes = [
        lambda: libc.signal(signal.SIGINT, first),
        lambda: (libc.sigaction(signal.SIGINT, None, saved), libc.signal(signal.SIGINT, second)),
        lambda: libc.sigaction(signal.SIGINT, saved, None),
    ]
    for _, change in zip(cells(), changes, strict=False):
        change()
        launch_until(lambda: called)
        print(called.pop(), flush=True)


def ignoring():
    for number in (signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, lambda *_: None)
    for _ in cells():
        gpu.time(KERNEL_NS)
        while True:
            gpu.launch(KERNEL_NS)
            print("launched", flush=True)


globals()[sys.argv[1]]()
