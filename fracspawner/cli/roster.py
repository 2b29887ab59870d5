"""`fracspawner roster`: only logins go to standard output, so it can be piped."""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys

from fracspawner.errors import UserError
from fracspawner.roster import MAX_BYTES, Options, Question, Roster, read
from fracspawner.roster.model import FORMAT_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a CSV, text or .xlsx file, or - for standard input")
    add("--login-column", metavar="COLUMN", help="its heading, or its number from 1")
    add("--section-column", metavar="COLUMN", help="its heading, or its number from 1")
    add("--drop-domain", action="store_true", help="keep only the part of a login before the @")
    add("--keep-case", action="store_true", help="do not put logins in lower case")
    add("--every-cell", action="store_true", help="take every word in the file for a login")
    add("--heading-line", type=int, metavar="N", help="the line of the headings; 0 for none")
    add("--sheet", metavar="NAME", help="the workbook's sheet to read")
    add("--json", action="store_true", help="print names, sections and skipped rows too, as JSON")


def main(args: argparse.Namespace) -> int:
    options = Options(
        login_column=args.login_column,
        section_column=args.section_column,
        drop_domain=args.drop_domain,
        lowercase=not args.keep_case,
        every_cell=args.every_cell,
        heading_line=args.heading_line,
        sheet=args.sheet,
    )
    result = read(_contents(args.file), options)
    for notice in result.notices:
        print(f"Note: {notice}", file=sys.stderr)
    if isinstance(result, Question):
        raise UserError(_describe(result))
    _report(result)
    output = (
        json.dumps(dataclasses.asdict(result), indent=2) if args.json else "\n".join(result.logins)
    )
    # UTF-8 whatever the locale, since a login with a letter replaced is someone else's.
    sys.stdout.buffer.write(f"{output}\n".encode())
    sys.stdout.buffer.flush()
    return 0


def _contents(path: str) -> bytes:
    # One byte past the limit is enough for the reader to refuse.
    if path == "-":
        return sys.stdin.buffer.read(MAX_BYTES + 1)
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def _describe(question: Question) -> str:
    lines = [question.message]
    for column in question.candidates:
        heading = f"{column.heading}: " if column.heading else ""
        lines.append(f"  {column.number}  {heading}{', '.join(column.samples)}")
    lines.append("Choose one with --login-column NUMBER, or --every-cell if all are logins.")
    return "\n".join(lines)


def _report(roster: Roster) -> None:
    for skip in roster.skipped:
        who = f" ({skip.who})" if skip.who else ""
        print(f"Skipped line {skip.line}{who}: {skip.message}.", file=sys.stderr)
    count = len(roster.students)
    column = f", logins from {roster.login_column.label}" if roster.login_column else ""
    print(
        f"{count} student{'' if count == 1 else 's'}, {len(roster.skipped)} skipped "
        f"({FORMAT_NAMES[roster.format]}{column}).",
        file=sys.stderr,
    )
