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
from fracspawner.diagnose.vendors import choose_amd_card, choose_vendor
from fracspawner.errors import UserError
from fracspawner.gpu import SIMULATED_SUFFIX, kfd
from fracspawner.gpu.cuda import Device, visible_devices
from fracspawner.rules import compute_units
from fracspawner.slice.folder import preload_place
from fracspawner.slice.limits import ANY_CARD, VENDORS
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
        help="the share of the card's time, or of an AMD card's compute units (default: no cap)",
    )
    parser.add_argument(
        "--compute-units",
        metavar="RANGES",
        help="on an AMD card, in place of --compute: which units, such as 26-51",
    )
    parser.add_argument(
        "--vendor", choices=VENDORS, help="whose card (default: nvidia, unless only amd has one)"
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
    is_amd = choose_vendor(args.vendor, args.card) == "amd"
    limits, model = _amd_limits(args) if is_amd else _nvidia_limits(args)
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
            note = "\n  The card is simulated." if model.endswith(SIMULATED_SUFFIX) else ""
            print(text + note, file=sys.stderr)
    return code if code >= 0 else 128 - code


def _nvidia_limits(args: argparse.Namespace) -> tuple[slices.Limits, str]:
    """With the card's model."""
    if args.compute_units is not None:
        raise UserError("--compute-units is for AMD cards: use --compute")
    card = _choose_card(args.card, args.vram) if args.vram else None
    uuid = (card.uuid or ANY_CARD) if card else None
    limits = slices.Limits(uuid, args.vram, compute_bp=args.compute, timed=args.report)
    return limits, card.name if card else ""


def _amd_limits(args: argparse.Namespace) -> tuple[slices.Limits, str]:
    if not args.vram:
        return slices.Limits(vendor="amd"), ""
    card = choose_amd_card(args.card)
    if card.uuid is None and len(kfd.cards()) > 1:
        raise UserError(f"{card.model} has no unique id to tell it from the machine's other cards")
    _check_fits(args.vram, card.vram_bytes // MIB)
    limits = slices.Limits(
        card.uuid or ANY_CARD,
        args.vram,
        compute_bp=args.compute,
        vendor="amd",
        compute_units=_compute_units(args, card),
    )
    return limits, card.model


def _compute_units(args: argparse.Namespace, card: kfd.KfdCard) -> str | None:
    """Inside another slice, they are among that slice's own."""
    every, step = set(range(card.compute_units)), card.compute_unit_step
    outer = slices.current()
    allowed = compute_units.parse((outer.limits.compute_units or "") if outer else "") or every
    if args.compute_units is None:
        if args.compute is None:
            return None if allowed == every else compute_units.write(allowed)
        others = [compute_units.write(every - allowed)]
        chosen = compute_units.parse(compute_units.choose(len(every), step, args.compute, others))
        return compute_units.write(chosen & allowed)
    if args.compute is not None:
        raise UserError("give --compute or --compute-units, not both")
    slices.Limits(vendor="amd", compute_units=args.compute_units)  # It checks their form.
    chosen = compute_units.parse(args.compute_units)
    if not chosen <= allowed:
        raise UserError(f"--compute-units must be among {compute_units.write(allowed)}")
    if len({unit // step for unit in chosen}) * step != len(chosen):
        raise UserError(f"--compute-units must be whole groups of {step} on this card")
    return compute_units.write(chosen)


def _check_fits(vram_mib: int, card_mib: int) -> None:
    if 0 < card_mib < vram_mib:
        raise UserError(f"--vram {format_size(vram_mib)} is more than the card's {card_mib} MiB")


def _choose_card(wanted: str | None, vram_mib: int) -> Device:
    cards = visible_devices()
    if wanted is None and not cards:
        # The command may bring a driver of its own, and the ceiling then holds on that.
        return Device(0, name="", uuid="", total_bytes=0)
    for card in cards:
        if wanted is None or wanted.lower() in (str(card.index), card.uuid.lower()):
            _check_fits(vram_mib, card.vram_mib)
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
    if limits.vendor == "amd":
        rows["GPU time"] = "not measured on an AMD card"
        if limits.compute_units:
            rows["Share"] = f"compute units {limits.compute_units}"
    elif limits.compute_bp:
        rows["Held back"] = f"{usage.held_s:.2f} s by the cap of {limits.compute_bp / 100:g}%"
    return "\n".join(["fracspawner run:", *(f"  {name:10} {text}" for name, text in rows.items())])
