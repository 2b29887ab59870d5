"""`fracspawner validate`: finds what would stop a hub, or break it quietly, before it restarts."""

from __future__ import annotations

import argparse
import json
import sys

from pydantic import ValidationError

from fracspawner.errors import UserError
from fracspawner.settings import Settings, SettingsError, explain, helm, load, read_yaml, schema
from fracspawner.settings.helm_checks import check

_SCHEMAS = {"settings": schema.settings_schema, "values": schema.values_schema}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="settings, or Helm values in the order of `-f`")
    add("--strict", action="store_true", help="fail on warnings too")
    add("--schema", choices=_SCHEMAS, help="print a JSON Schema for editors, and check nothing")


def main(args: argparse.Namespace) -> int:
    if args.schema:
        print(json.dumps(_SCHEMAS[args.schema](), indent=2, sort_keys=True))
        return 0
    if not args.files:
        raise UserError("name a settings file, or the files of Helm values")
    if any(helm.is_values(read_yaml(path)) for path in args.files):
        return _check_values(args.files, args.strict)
    for path in args.files:
        print(f"{path}: valid, with {_summary(load(path))}.")
    return 0


def _check_values(paths: list[str], strict: bool) -> int:
    values, names = helm.read_values(paths), ", ".join(paths)
    try:
        settings = Settings.model_validate(helm.at(values, helm.OURS, {}))
    except ValidationError as error:
        raise _wrong(names, [f"{helm.OURS}.{line}" for line in explain(error, Settings)]) from None
    findings = check(values, settings)
    for finding in findings:
        if not (finding.fatal or strict):
            print(f"warning: {finding.message}", file=sys.stderr)
    if problems := [finding.message for finding in findings if finding.fatal or strict]:
        raise _wrong(names, problems)
    has_pools = helm.at(values, f"{helm.OURS}.pools")
    print(f"{names}: valid{f', with {_summary(settings)}' if has_pools else ''}.")
    return 0


def _wrong(names: str, problems: list[str]) -> SettingsError:
    return SettingsError(f"wrong values in {names}:" + "".join(f"\n  {p}" for p in problems))


def _summary(settings: Settings) -> str:
    sizes = len(settings.pools), len(settings.profiles), len(settings.courses)
    counts = zip(sizes, ("pool", "profile", "course"), strict=True)
    first, second, last = (f"{count} {noun}{'s' * (count != 1)}" for count, noun in counts)
    return f"{first}, {second} and {last}"
