"""Writes a file so that it appears whole or not at all."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path


def replace_file(
    path: Path, content: bytes, mode: int, owner: tuple[int, int] | None = None, size_bytes: int = 0
) -> None:
    """A process that has the old file open or mapped keeps it.

    `owner` is a uid and a gid. `size_bytes` extends the file with zeros.
    """
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.truncate(max(size_bytes, len(content)))
            os.fchmod(descriptor, mode)
            if owner is not None:
                os.fchown(descriptor, *owner)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
