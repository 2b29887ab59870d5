"""Evaluates each line of its input as a notebook runs a cell, and prints what came of it."""

import ctypes
import os
import signal
import sys
import threading

from fracspawner.gpu.cuda import Driver, DriverError

names = {"Driver": Driver, "ctypes": ctypes, "os": os, "threading": threading, "MIB": 1 << 20}


def run(line):
    try:
        code = compile(line, "cell", "eval")
    except SyntaxError:
        code = compile(line.replace("\\n", "\n"), "cell", "exec")
    try:
        return repr(eval(code, names))
    except DriverError as error:
        return f"error {error.code}"
    except KeyboardInterrupt:
        return "interrupted"


signal.signal(signal.SIGINT, signal.default_int_handler)
for line in sys.stdin:
    print(run(line.strip()), flush=True)
