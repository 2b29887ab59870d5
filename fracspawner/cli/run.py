"""`fracspawner run`: a command in a slice of its own. It exits as the command did."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence

from fracspawner import slice as slices
from fracspawner.cli import option_type
from fracspawner.errors import UserError
from fracspawner.gpu.cuda import Device, visible_devices
from fracspawner.slice.folder import preload_place
from fracspawner.slice.limits import ANY_CARD
from fracspawner.units import MIB, format_size, parse_percent_bp, parse_size_mib, shown

_FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
_AWAITED = _FORWARDED | {signal.SIGCHLD}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --vram SIZE [--compute PERCENT] [--card CARD] [--report] -- COMMAND"
    parser.add_argument(
        "--vram",
        required=True,
        metavar="SIZE",
        type=option_type(parse_size_mib),
        help="the ceiling for all of the command's processes, such as 2GiB; 0 for no card",
    )
    parser.add_argument(
        "--compute",
        metavar="PERCENT",
        type=option_type(parse_percent_bp),
        help="the share of the card's time (default: no cap)",
    )
    parser.add_argument("--card", help="an index or a UUID (default: the first visible card)")
    parser.add_argument(
        "--report", action="store_true", help="end with peak VRAM, GPU time and refusals"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND")


def main(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command or not command[0]:
        raise UserError("give a command to run, as in: fracspawner run --vram 2GiB -- python a.py")
    # Blocked before the driver starts any thread, so that every signal comes to `_wait`.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        return _run(args, command, mask)
    finally:
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _run(args: argparse.Namespace, command: Sequence[str], mask: set[int]) -> int:
    card = _choose_card(args.card, args.vram) if args.vram else None
    limits = slices.Limits(
        (card.uuid or ANY_CARD) if card else None,
        args.vram,
        compute_bp=args.compute,
        timed=args.report,
    )
    with tempfile.TemporaryDirectory(prefix="fracspawner-run-", dir=preload_place()) as folder:
        own = slices.prepare(folder, limits)
        variables = {**os.environ, **slices.environment(folder, limits, os.environ)}
        started = time.monotonic()
        try:
            pid = _start(command, variables, mask)
        except OSError as error:
            print(f"fracspawner run: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126
        code = _wait(pid)
        if args.report:
            text = _report(limits, own.usage(), time.monotonic() - started)
            note = "\n  The card is simulated." if card and card.simulated else ""
            print(text + note, file=sys.stderr)
    return code if code >= 0 else 128 - code


def _choose_card(wanted: str | None, vram_mib: int) -> Device:
    cards = visible_devices()
    if wanted is None and not cards:
        # The command may bring a driver of its own, and the ceiling then holds on that.
        return Device(0, name="", uuid="", total_bytes=0)
    for card in cards:
        if wanted is None or wanted.lower() in (str(card.index), card.uuid.lower()):
            if 0 < card.vram_mib < vram_mib:
                raise UserError(
                    f"--vram {format_size(vram_mib)} is more than the card's {card.vram_mib} MiB"
                )
            return card
    there = ", ".join(f"{card.index} ({card.uuid or ANY_CARD})" for card in cards)
    raise UserError(f"there is no card {shown(wanted)}. Visible cards: {there or 'none'}")


def _start(command: Sequence[str], variables: Mapping[str, str], mask: set[int]) -> int:
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    return os.posix_spawnp(
        command[0], list(command), variables, setsigmask=mask, setsigdef=ignored_by_python
    )


def _wait(pid: int) -> int:
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        received = signal.sigwaitinfo(_AWAITED)
        # What the terminal sends, such as Ctrl-C, has reached the command already.
        if received.si_signo in _FORWARDED and received.si_code <= 0:
            os.kill(pid, received.si_signo)


def _report(limits: slices.Limits, usage: slices.Usage, wall_s: float) -> str:
    rows = {
        "Peak VRAM": f"{usage.peak_mib} MiB of {limits.vram_mib} MiB",
        "GPU time": f"{usage.gpu_s:.2f} s in {wall_s:.2f} s ({usage.gpu_s / wall_s:.0%})",
        "Refusals": str(usage.refusals),
    }
    if usage.last_refusal:
        size_mib = -(-usage.last_refusal.size_bytes // MIB)
        rows["Refusals"] += f", the last for {format_size(size_mib)}"
    if limits.compute_bp:
        rows["Held back"] = f"{usage.held_s:.2f} s by the cap of {limits.compute_bp / 100:g}%"
    return "\n".join(["fracspawner run:", *(f"  {name:10} {text}" for name, text in rows.items())])
