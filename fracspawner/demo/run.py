"""Runs the demo's hub until Ctrl-C. A keeper owns its processes, so none outlives this one."""

from __future__ import annotations

import fcntl
import os
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fracspawner import settings as settings_files
from fracspawner.backends.local.keeper import built_keeper
from fracspawner.demo.hub import logins
from fracspawner.demo.plan import Plan, prepare, write_private
from fracspawner.errors import Refused, UserError
from fracspawner.rest import ServiceUnavailable
from fracspawner.settings import Settings

_READY_WITHIN_S = 300
_SERVERS_STOP_WITHIN_S = 45
_NO_DATABASE = re.compile(r"Cannot use the database: (?!another service)(.*)\n")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run(folder: Path, settings: Settings | None, **choices: Any) -> None:
    """`choices` are those of `prepare`."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with _claimed(folder), _run_dir() as run_dir:
        plan = prepare(folder, run_dir, settings, frameworks=True, **choices)
        print("Starting the hub...", flush=True)
        hub = _start(plan)
        try:
            _await_ready(plan, hub)
            ready = {"url": plan.url, "password": plan.password, "token": plan.token}
            write_private(folder / "demo.json", ready)
            print(_welcome(plan), flush=True)
            hub.wait()
            if hub.returncode:
                raise UserError(f"the hub stopped. {_log_tail(plan)}")
        except KeyboardInterrupt:
            with suppress(OSError):  # The terminal may be what went.
                print("\nStopping. Press Ctrl-C again to hurry.", flush=True)
        finally:
            _stop(plan, hub)


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "demo.lock").open("w")
    except OSError as error:
        raise UserError(f"--dir: cannot use {folder}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"a demo is running in {folder}. Stop it, or use --dir.") from None
        (folder / "demo.json").unlink(missing_ok=True)
        try:
            yield
        finally:
            (folder / "demo.json").unlink(missing_ok=True)


@contextmanager
def _run_dir() -> Iterator[Path]:
    """Not in the demo's folder, whose path may be too long for a socket."""
    for parent in (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm", os.path.expanduser("~")):
        usable = len(parent) < 35 and " " not in parent and os.access(parent, os.W_OK)
        if usable and not os.statvfs(parent).f_flag & os.ST_NOEXEC:
            with tempfile.TemporaryDirectory(prefix="fracspawner-", dir=parent) as name:
                yield Path(name)
            return
    raise UserError("set TMPDIR to a folder with a short path, from which programs may be run")


def _start(plan: Plan) -> subprocess.Popen[bytes]:
    keeper = [str(built_keeper()), "--command-first", "--grace=60", f"--parent={os.getpid()}"]
    with _log(plan).open("wb") as log:
        return subprocess.Popen(
            [*keeper, "--", *plan.hub_command],
            cwd=plan.folder,
            env=plan.hub_environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def _await_ready(plan: Plan, hub: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _READY_WITHIN_S
    while not _in_service(plan):
        if hub.poll() is not None:
            raise UserError(f"the hub could not start. {_log_tail(plan)}")
        if causes := _NO_DATABASE.findall(_log(plan).read_text(errors="replace")):
            raise UserError(f"cannot use the database: {causes[-1]}")
        if time.monotonic() > deadline:
            raise UserError(f"no card came into service. {_log_tail(plan)}")
        time.sleep(0.25)


def _in_service(plan: Plan) -> bool:
    cards = _call(plan, "GET", "services/fracspawner/api/cards")
    if not cards:
        return cards is not None and not plan.cards
    states = {card["state"] for card in cards}
    return "ready" in states and "requested" not in states


def _stop(plan: Plan, hub: subprocess.Popen[bytes]) -> None:
    try:
        if hub.poll() is None:
            _stop_servers(plan)
        hub.terminate()
        hub.wait()
    except KeyboardInterrupt:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        hub.send_signal(signal.SIGQUIT)
        hub.wait()


def _stop_servers(plan: Plan) -> None:
    """Stops them while the service can still end their leases. The hub would stop it first."""
    deadline = time.monotonic() + _SERVERS_STOP_WITHIN_S
    users: list[Any] = []
    while time.monotonic() < deadline:
        # A server leaves the listing before its lease is released, but not its user's model.
        active = _call(plan, "GET", "hub/api/users?state=active") or []
        names = {user["name"] for user in (*users, *active)}
        models = (_call(plan, "GET", f"hub/api/users/{quote(name)}") for name in names)
        if not (users := [user for user in models if user and user["servers"]]):
            return
        for user in users:
            for name, server in user["servers"].items():
                which = f"servers/{quote(name)}" if name else "server"
                if server["pending"] != "stop":
                    _call(plan, "DELETE", f"hub/api/users/{quote(user['name'])}/{which}", 0.3)
        time.sleep(0.2)


def _call(plan: Plan, method: str, path: str, timeout_s: float = 10) -> Any:
    """The answer, or None if there is none to be had yet."""
    try:
        return plan.api(timeout_s).call(method, path)
    except (ServiceUnavailable, Refused):
        return None


def _log(plan: Plan) -> Path:
    return Path(plan.folder, "hub.log")


def _log_tail(plan: Plan) -> str:
    log = _log(plan)
    lines = log.read_text(errors="replace").splitlines()[-25:]
    return "\n    ".join([f"{log} ends:", *lines])


def _welcome(plan: Plan) -> str:
    people = logins(settings_files.load(plan.settings))
    rows = {
        "Open": plan.url,
        "Password": plan.password,
        **{
            role: ", ".join(names[:6]) + ", ..." * (len(names) > 6)
            for role, names in people.items()
        },
        "Cards": ", ".join(f"{count} x {name}" for name, count in Counter(plan.cards).items()),
        "AMD": "Open amd.ipynb. This has not run on a real card." if "amd" in plan.vendors else "",
        "PyTorch": _about_pytorch(plan) if "nvidia" in plan.vendors else "",
        "Data, log": plan.folder,
    }
    table = "".join(f"  {label:<10} {value}\n" for label, value in rows.items() if value)
    return f"\nThe demo is ready.\n\n{table}\nPress Ctrl-C to stop it."


def _about_pytorch(plan: Plan) -> str:
    try:
        version = metadata.version("torch")
    except metadata.PackageNotFoundError:
        return "Not installed. To train a model, run `make pytorch` and start the demo again."
    if not plan.driver_environment:
        return f"{version}. Open pytorch.ipynb."
    if not plan.framework_environment:
        return f"{version}, which cannot use the simulated cards. Run `make pytorch`."
    return f"{version}. Open pytorch.ipynb. The cards are simulated, so its values are garbage."
