"""Remembers which database holds the books, so that a lost one is not taken for a first start.

With empty books the service would stop every paid server, and give everyone their credits again.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL

from fracspawner.errors import UserError


class Bookmark:
    def __init__(self, state_dir: Path, url: URL) -> None:
        self._file = state_dir / "database-in-use"
        place = url.database or ""
        if url.get_backend_name() == "sqlite":
            self._name = str(Path(place).absolute())
        else:
            self._name = f"{url.host or ''}:{url.port or ''}/{place}"

    def set(self) -> None:
        if not self._is_set():
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file.write_text(self._name)

    def refuse_if_set(self) -> None:
        """For a database that is missing or empty."""
        if self._is_set():
            raise UserError(
                f"the books were in {self._name}, which is now missing or empty; put it back, "
                f"restore a backup, or delete {self._file} to begin with empty books"
            )

    def _is_set(self) -> bool:
        with suppress(FileNotFoundError):
            return self._file.read_text() == self._name
        return False
