"""The slice holds however a program finds the driver, and whatever its variables say."""

from __future__ import annotations

import shutil
import subprocess
from functools import partial
from pathlib import Path

from fracspawner.diagnose.doctor.outcome import Check, NotRun, advised, expect, mib
from fracspawner.diagnose.doctor.rig import MOST, PIECE, BaseRig, Rig, expect_refusal

_ROUTES = {
    "name": "dlopen by name",
    "path": "dlopen by path",
    "global": "dlsym in the global scope",
    "lookup": "cuGetProcAddress",
    "lookup-v2": "cuGetProcAddress_v2",
    "runtime": "a cuGetProcAddress that was itself looked up",
    "per-thread": "a look-up for the per-thread stream",
}

_PLUGIN = """
int cuMemAlloc_v2(void *pointer, unsigned long size);
int allocate(void *pointer, unsigned long size) { return cuMemAlloc_v2(pointer, size); }
"""


def by_route(route: str, rig: Rig) -> str:
    filled = rig.slice().start().call("routes.fill", route, PIECE, MOST)
    return f"refused at {mib(expect_refusal(filled))}"


def by_plugin(deepbind: bool, rig: Rig) -> str:
    arguments = (str(_plugin(rig)), deepbind, PIECE, MOST)
    filled = rig.slice().start().call("routes.fill_by_plugin", *arguments)
    return f"refused at {mib(expect_refusal(filled))}"


def cleared_variables(rig: BaseRig) -> str:
    worker = rig.slice().start()
    worker.call("card.clear_variables")
    return f"refused at {mib(expect_refusal(worker.call('memory.fill', 'linear', PIECE, MOST)))}"


def own_card_only(rig: Rig) -> str:
    test = rig.slice()
    settings = _visible_devices(rig)
    for setting in settings:
        with test.start() as worker:
            worker.call("card.set_variable", "CUDA_VISIBLE_DEVICES", setting)
            seen = [(each["uuid"], each["total_bytes"]) for each in worker.call("card.devices")]
        what = ", ".join(f"{mib(total)} of {uuid}" for uuid, total in seen) or "no card"
        expect(seen == [(rig.uuid, test.ceiling)], f"{_with(setting)} it reaches {what}")
    return f"under {len(settings)} settings, on a host that shows {len(rig.devices)}"


def cpu_profile(rig: Rig) -> str:
    test = rig.slice(card_uuid=None, vram_mib=0)
    settings = [*_visible_devices(rig), rig.uuid]
    for setting in settings:
        with test.start() as worker:
            worker.call("card.set_variable", "CUDA_VISIBLE_DEVICES", setting)
            seen = worker.call("card.devices")
        expect(not seen, f"{_with(setting)} it reaches {', '.join(each['uuid'] for each in seen)}")
    return f"under {len(settings)} settings"


def _visible_devices(rig: Rig) -> list[str | None]:
    others = [device["uuid"] for device in rig.devices if device["uuid"] != rig.uuid]
    return [None, "0", "1", "0,1,2,3", *others[:1]]


def _with(setting: str | None) -> str:
    return "with CUDA_VISIBLE_DEVICES" + (" unset" if setting is None else f"={setting}")


def _plugin(rig: Rig) -> Path:
    path = rig.folder / "plugin.so"
    if not path.exists():
        if not (compiler := shutil.which("cc") or shutil.which("gcc")):
            raise NotRun("there is no C compiler")
        driver = rig.outsider().call("routes.driver_path")
        command = [compiler, "-shared", "-fPIC", "-o", str(path), "-xc", "-", "-xnone", driver]
        built = subprocess.run(command, input=_PLUGIN, capture_output=True, text=True)
        if built.returncode:
            raise NotRun(f"{compiler} cannot link with the driver: {built.stderr.strip()[:200]}")
    return path


REACH_ADVICE = "Programs that do this are outside their slice until the agent stops them."
CLEARED_VARIABLES = Check(
    "variables.cleared", "Clearing the environment lifts nothing.", cleared_variables
)
_CHECKS: list[Check[Rig]] = [
    *(
        Check(f"route.{route}", f"The ceiling holds through {how}.", partial(by_route, route))
        for route, how in _ROUTES.items()
    ),
    Check("route.linked", "The ceiling holds in linked code.", partial(by_plugin, False)),
    Check("route.deepbind", "The ceiling holds under RTLD_DEEPBIND.", partial(by_plugin, True)),
    CLEARED_VARIABLES,
    Check("variables.own-card", "A slice reaches its own card and no other.", own_card_only),
    Check("variables.cpu-profile", "A CPU profile reaches no card.", cpu_profile),
]
CHECKS = advised(REACH_ADVICE, _CHECKS)
