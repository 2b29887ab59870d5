"""Class lists: reading them as they were saved, and comparing them with the current class.

Nothing here does I/O. Bad input raises `UserError` and nothing else, and no result or message
holds the cells of a grade column.
"""

from fracspawner.roster.changes import Changes, SectionChange, compare
from fracspawner.roster.limits import MAX_BYTES, MAX_ROWS
from fracspawner.roster.model import Column, Options, Question, Roster, Skipped, Student
from fracspawner.roster.reader import read

__all__ = [
    "MAX_BYTES",
    "MAX_ROWS",
    "Changes",
    "Column",
    "Options",
    "Question",
    "Roster",
    "SectionChange",
    "Skipped",
    "Student",
    "compare",
    "read",
]
