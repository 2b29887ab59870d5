"""The command behind `make test-gpu`. It exits with 1 if a check that it ran failed."""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from fracspawner.cli import doctor, option_type
from fracspawner.diagnose.acceptance import parts, results
from fracspawner.diagnose.acceptance.report import Report
from fracspawner.diagnose.acceptance.supervisor import Options, Supervisor
from fracspawner.diagnose.doctor.summary import NAME_WIDTH, heading, line
from fracspawner.diagnose.vendors import choose_vendor
from fracspawner.errors import UserError
from fracspawner.units import parse_duration_s

_RESULTS, _REPORT = "results.jsonl", "report.txt"


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        args.vendor = choose_vendor(args.vendor, args.card)
        chosen = parts.select(args.part, args.names, args.vendor)
        if args.list:
            print(*_listing(chosen), sep="\n")
            return 0
        judged = _earlier(args.results) if args.report else _run(chosen, args)
        report = _write_report(args.results, judged[-1])
    except (UserError, OSError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, f"\nInterrupted. The results so far are in {args.results}.\n")
    if args.json:
        print(json.dumps(report.as_json(), indent=2))
    elif args.report:
        print(report.text(), end="")
    else:
        print(f"\n{report.conclusion()}\n\nThe report is {args.results / _REPORT}")
    counted = report.results if args.report else judged
    return int(any(result.outcome.verdict == "fail" for result in counted))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="make test-gpu", description="Test slices on a card.")
    doctor.add_arguments(parser)
    parser.add_argument("--part", action="append", default=[], help="a part or check, as in PART=")
    parser.add_argument(
        "--results",
        type=Path,
        default=Path("build/test-gpu"),
        metavar="FOLDER",
        help="as in RESULTS= (default: %(default)s)",
    )
    parser.add_argument(
        "--budget",
        type=option_type(parse_duration_s),
        default=parts.BUDGET_S,
        metavar="TIME",
        help="the time for each part (default: %(default)ss)",
    )
    parser.add_argument("--short", action="store_true", help="rehearse, with brief timings")
    parser.add_argument("--report", action="store_true", help="only report on the results so far")
    return parser


def _listing(chosen: Sequence[parts.Part]) -> Iterator[str]:
    for part in chosen:
        yield f"PART={part.name}"
        yield from (f"  {check.name:{NAME_WIDTH}}  {check.claim}" for check in part.checks)


def _earlier(folder: Path) -> list[results.Result]:
    if found := results.read(folder / _RESULTS):
        return found
    raise UserError(f"there are no results in {folder / _RESULTS}")


def _run(chosen: Sequence[parts.Part], args: argparse.Namespace) -> list[results.Result]:
    say = partial(print, file=sys.stderr if args.json else sys.stdout, flush=True)
    options = Options(args.card, not args.without_library, args.short, args.budget, args.vendor)
    args.results.mkdir(parents=True, exist_ok=True)
    ran = []
    with closing(Supervisor(options)) as supervisor:
        say(heading(supervisor.machine))
        for part in chosen:
            say(f"\nPART={part.name}")
            for result in supervisor.run(part):
                ran.append(result := result.without_secrets(os.environ))
                results.append(args.results / _RESULTS, result)
                _write_report(args.results, result)
                say(line(result.outcome))
                if result.output and result.outcome.verdict == "pass":
                    say(result.output)
    return ran


def _write_report(folder: Path, last: results.Result) -> Report:
    report = Report(results.read(folder / _RESULTS), last)
    (folder / _REPORT).write_text(report.text(), encoding="utf-8")
    return report


if __name__ == "__main__":
    sys.exit(main())
