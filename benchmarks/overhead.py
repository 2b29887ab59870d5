"""The time that the library adds to a launch, an allocate-and-free pair and a memory query.

    python -m benchmarks.overhead [--hardware] [--peer 'env LD_PRELOAD=other.so LIMIT=8g']

Each figure is a difference from the bare driver in the same run. By default the driver is the
simulator, with work that takes no time, since a real one's microseconds would drown the figures.

The HIP library is measured in the same run. For the same reason its runtime is a mock, in which
every pair goes to the kernel, as only a large one really does. With --rocm it is AMD's own.
"""

import argparse
import os
import shlex
import tempfile
from pathlib import Path

from benchmarks.clients import Client, build, ending, in_slice, start_together
from fracspawner import simulator
from fracspawner.gpu.cuda import visible_devices
from fracspawner.slice import Limits
from fracspawner.slice.limits import ANY_CARD

NATIVE = Path(__file__).resolve().parents[1] / "native"
BARE_CUDA, BARE_HIP = "bare driver", "bare HIP"
CALLS = ("launch", "pair", "query")
VRAM_MIB = 8192
# Once two processes have each held this much, every allocation reads the others' exact counts, as
# it does near the ceiling.
NEARLY_ALL_MIB = 5000
# Live blocks in each process, processes that all make the call at once, and what each once held.
CASES = [
    *((live, 1, 0) for live in (10, 1000, 10_000, 100_000)),
    *((10, processes, 0) for processes in (2, 4, 8)),
    *((10, processes, NEARLY_ALL_MIB) for processes in (4, 8)),
]


def measure(program, environment, prefix, hip, live, processes, once_mib, args):
    """Nanoseconds for each call: the mean over the processes."""
    options = {"live": live, "for_ms": args.ms, "pair_kib": args.pair_kib, "once_mib": once_mib}
    clients = (Client(program, environment, prefix, hip=hip, **options) for _ in range(processes))
    with ending(clients) as started:
        figures = []
        for _call in CALLS:
            start_together(started)
            figures.append(sum(float(client.line()) for client in started) / processes)
        return figures


def size_seen(program, environment, prefix, hip):
    """The card's MiB. A library that does not change it is not in the way of the calls."""
    with ending([Client(program, environment, prefix, hip=hip)]) as [client]:
        return int(client.line())


def subjects(folder, base, card, args):
    """By name, the environment and command prefix of each thing to measure, and if it is HIP."""
    chosen = {BARE_CUDA: (base, [], False)}
    vram_mib = min(VRAM_MIB, card.vram_mib)
    # Real launches take the card's time, so a low cap would measure waits. Several processes
    # still fill the card, and their figure then shows the cost of the timers on it.
    kinds = {"no cap": None, "paced": 9900 if args.hardware else 2500}
    for index, (name, compute_bp) in enumerate(kinds.items()):
        limits = Limits(card.uuid, vram_mib, compute_bp=compute_bp)
        chosen[name] = in_slice(folder / f"slice{index}", limits, base), [], False
    for number, prefix in enumerate(args.peer, 1):
        chosen[f"peer {number}"] = base, shlex.split(prefix), False
    return chosen


def hip_subjects(folder, rocm):
    if rocm:
        card = simulator.AmdCard(instant=True)
        base = simulator.create(folder / "amd", [card], rocm=rocm).environment(os.environ)
        behind = []
    else:
        shared = ["-shared", "-fPIC", f"-I{NATIVE}"]
        hsa = build("mock_rocm", folder, *shared, "-DHSA", output="libhsa-runtime64.so")
        build("mock_rocm", folder, *shared, output="libamdhip64.so")
        base, behind = {**os.environ, "LD_LIBRARY_PATH": str(folder)}, [str(hsa)]
    limits = Limits(ANY_CARD, VRAM_MIB, vendor="amd", compute_units="0-25")
    ways = {BARE_HIP: dict(base), "HIP slice": in_slice(folder / "hip", limits, base)}
    for environment in ways.values():
        environment["LD_PRELOAD"] = ":".join([environment.get("LD_PRELOAD", ""), *behind])
    return {name: (environment, [], True) for name, environment in ways.items()}


def compare(program, chosen, case, args):
    """The subjects take turns, and each one's best counts, since noise only adds."""
    runs = {name: [] for name in chosen}
    for _round in range(args.rounds):
        for name, (environment, prefix, hip) in chosen.items():
            if not prefix or case[0] <= args.peer_blocks:
                runs[name].append(measure(program, environment, prefix, hip, *case, args))
    return {name: [*map(min, zip(*each, strict=True))] for name, each in runs.items() if each}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--hardware", action="store_true", help="use this machine's first card")
    parser.add_argument(
        "--peer", action="append", default=[], metavar="PREFIX", help="runs another library"
    )
    parser.add_argument(
        "--peer-blocks", type=int, default=10_000, help="the most live blocks to try a peer with"
    )
    parser.add_argument("--rocm", metavar="FOLDER", help="AMD's runtime, as install_rocm leaves it")
    parser.add_argument("--pair-kib", type=int, default=4, help="the size of the pair's block")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ms", type=int, default=60, help="to spend on each figure in a round")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="fracspawner-bench-") as name:
        folder = Path(name)
        if args.hardware:
            if not (cards := visible_devices()):
                parser.exit(1, "There is no card here. Leave out --hardware to simulate one.\n")
            base, card, simulated = dict(os.environ), cards[0], cards[0].simulated
        else:
            machine = simulator.create(folder / "cards", [simulator.Card(instant=True)])
            base, card, simulated = machine.environment(os.environ), machine.cards[0], True
        program, chosen = build("calls", folder), subjects(folder, base, card, args)
        if not args.hardware:
            chosen |= hip_subjects(folder, args.rocm)
        print(f"Nanoseconds a call, on a {'simulated' if simulated else 'real'} card")
        for number, prefix in enumerate(args.peer, 1):
            print(f"peer {number}: {prefix}")
        sizes = (f"{name} {size_seen(program, *way)}" for name, way in chosen.items())
        print("MiB seen:", ", ".join(sizes))
        print(f"\n{'blocks':>7} {'processes':>9}  {'':12}" + "".join(f"{c:>10}" for c in CALLS))
        for case in CASES:
            # Eight real contexts may leave no room for that block.
            if case[2] and args.hardware:
                continue
            if case[2]:
                print("Near the ceiling:")
            figures = compare(program, chosen, case, args)
            for subject, times in figures.items():
                if subject in (BARE_CUDA, BARE_HIP):
                    bare = times
                    print(f"{case[0]:7} {case[1]:9}  {subject:12}", *(f"{ns:9.1f}" for ns in bare))
                    continue
                added = (f"{ns - own:+9.1f}" for ns, own in zip(times, bare, strict=True))
                print(f"{'':19}{subject:12}", *added, flush=True)


if __name__ == "__main__":
    main()
