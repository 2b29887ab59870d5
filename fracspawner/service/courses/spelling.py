"""Tells when two names that people typed are one name: of a team, a section or a department."""

from __future__ import annotations


def name_key(name: str) -> str:
    """The same for names that differ only in capitals and spaces."""
    return " ".join(name.casefold().split())
