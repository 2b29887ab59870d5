"""Stands in for `systemd-run` and `systemctl`. A unit is a process, noted beside this file."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

HERE = Path(sys.argv[0]).parent


def run():
    parser = argparse.ArgumentParser()
    for option in ("--unit", "--working-directory", "--uid", "--gid"):
        parser.add_argument(option)
    parser.add_argument("--property", action="append")
    parser.add_argument("command", nargs=argparse.PARSER)
    args = parser.parse_args()
    (HERE / f"{args.unit}.properties").write_text("\n".join(args.property))
    variables = Path(dict(each.split("=", 1) for each in args.property)["EnvironmentFile"])
    process = subprocess.Popen(
        args.command,
        env=dict(each.split("=", 1) for each in shlex.split(variables.read_text())),
        cwd=args.working_directory,
        user=int(args.uid),
        group=int(args.gid),
        start_new_session=True,
    )
    (HERE / f"{args.unit}.pid").write_text(str(process.pid))


def control():
    verb, noted = sys.argv[1], HERE / f"{sys.argv[-1]}.pid"
    pid = int(noted.read_text()) if noted.exists() else 0
    active = Path(f"/proc/{pid}").exists()
    if verb == "--version":
        print("systemd 252")
    elif verb == "show":
        print(pid * active if "--property=MainPID" in sys.argv else "")
    elif verb == "stop" and active:
        os.kill(pid, signal.SIGTERM)
    elif verb == "is-failed" or (verb == "is-active" and not active):
        sys.exit(3)


if __name__ == "__main__":
    run() if sys.argv[0].endswith("systemd-run") else control()
