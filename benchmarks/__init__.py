"""Each module is a benchmark: `python -m benchmarks.NAME`."""

from __future__ import annotations


def verdict(targets: dict[str, bool]) -> int:
    """Say which targets were met. Gives the exit status."""
    for target, met in targets.items():
        print(f"  {'met' if met else 'MISSED'}: {target}", flush=True)
    return int(not all(targets.values()))
