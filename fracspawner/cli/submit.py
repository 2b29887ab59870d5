"""`fracspawner submit`: a command as a job of this server, which outlives its terminal."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from contextlib import suppress

from fracspawner.errors import Refused, UserError
from fracspawner.jobs.records import JobRecords
from fracspawner.jobs.sizes import NOT_ANSWERING, ServerSlice, has_slice
from fracspawner.jobs.submitting import submit_command
from fracspawner.rest import ServiceUnavailable
from fracspawner.units import shown

_NO_GPU = (
    "fracspawner submit: this server has no GPU, so the job runs without one. "
    "For a GPU, restart your server on a profile that has one."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--profile PROFILE] -- COMMAND"
    parser.add_argument(
        "--profile", help="in an on-demand server: change to this size for the job, and then back"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND")


def main(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command or not command[0]:
        raise UserError("give a command to run, as in: fracspawner submit -- python train.py")
    own = ServerSlice()
    _check_program(command[0])
    if args.profile is not None:
        try:
            own.check_profile(args.profile)
        except ServiceUnavailable:
            raise UserError(f"{NOT_ANSWERING} Try again in a minute.") from None
    records = JobRecords.of_this_server()
    job = submit_command(records, command, args.profile)
    ahead = sum(each.number < job.number and not each.is_over for each in records.all())
    behind = f", behind {ahead} more" if ahead else ""
    print(f"Job {job.number} is submitted{behind}. Its output goes to {job.output}", flush=True)
    with suppress(Refused, ServiceUnavailable):
        if not has_slice(own.status()):
            print(_NO_GPU, file=sys.stderr)
    return 0


def _check_program(name: str) -> None:
    """Says now what would otherwise be found hours later. A path that does not exist yet passes,
    since an earlier job may make it."""
    if shutil.which(name):
        return
    if os.path.isfile(name):
        raise UserError(f"{shown(name)} cannot be run by itself. Put `python` or `sh` before it.")
    if " " in name and not os.path.isabs(name):
        raise UserError(f"there is no program {shown(name)}. Leave out the quotes, or use `sh -c`.")
    if "/" not in name:
        raise UserError(f"there is no program {shown(name)} on your PATH.")
