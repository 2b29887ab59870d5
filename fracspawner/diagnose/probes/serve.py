"""A worker's main loop."""

from __future__ import annotations

import importlib
import json
import os
import signal
import traceback
from typing import Any

from fracspawner.gpu.cuda import DriverError, NoDriver
from fracspawner.gpu.nvml import NvmlError

NOT_SUPPORTED = 801
_PACKAGES = {"torch": "torch", "jax": "'jax[cuda13]'"}
"""What to install, for each module that a probe imports and that may be missing."""


class Missing(Exception):
    """What a probe needs is not here."""


def serve() -> None:
    # Frameworks print as they please, so replies get a descriptor of their own.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for line in requests:
        print(json.dumps(_answer(*json.loads(line))), file=replies, flush=True)
    # The caller is gone. Threads and exit handlers must not keep the card.
    os.kill(os.getpid(), signal.SIGKILL)


def _answer(probe: str, arguments: list[object]) -> dict[str, Any]:
    module, _, function = probe.rpartition(".")
    try:
        run = getattr(importlib.import_module(f"{__package__}.{module}"), function)
        return {"value": run(*arguments)}
    except DriverError as error:
        unavailable = isinstance(error, NoDriver) or error.code == NOT_SUPPORTED
        return {"error": str(error), "code": error.code, "unavailable": unavailable}
    except (Missing, NvmlError) as error:
        return {"error": str(error), "code": None, "unavailable": True}
    except Exception as error:
        if isinstance(error, AttributeError) and "undefined symbol" in str(error):
            lacks = f"this driver has no {str(error).split()[-1]}"
            return {"error": lacks, "code": None, "unavailable": True}
        if isinstance(error, ModuleNotFoundError) and error.name in _PACKAGES:
            lacks = f"{error.name} is not installed: pip install {_PACKAGES[error.name]}"
            return {"error": lacks, "code": None, "unavailable": True}
        traceback.print_exc()
        first_line = str(error).strip().partition("\n")[0]
        text = f"{type(error).__name__}: {first_line}"
        return {"error": text, "code": None, "unavailable": False}
