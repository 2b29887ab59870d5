"""Remembers which databases have held the books, so that the wrong one is not taken for them.

With empty or old books the service would stop paid servers, and give credits out a second time.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL

from fracspawner.errors import UserError


class Bookmark:
    """Its file has a line for each database: the one in use, and then those that were left."""

    def __init__(self, state_dir: Path, url: URL) -> None:
        self._file = state_dir / "database-in-use"
        place = url.database or ""
        if url.get_backend_name() == "sqlite":
            path = Path(place).resolve()
            with suppress(ValueError):  # So that the folder can be moved whole.
                path = path.relative_to(state_dir.resolve())
            self._name = str(path)
        else:
            self._name = f"{url.host or ''}:{url.port or ''}/{place}"

    def set(self) -> None:
        self._write([self._name, *(name for name in self._read() if name != self._name)])

    def forget_leaving(self) -> None:
        """For a database that has been given new books."""
        names = self._read()
        self._write(names[:1] + [name for name in names[1:] if name != self._name])

    def refuse_empty(self) -> None:
        """For a database that is missing or empty."""
        if not (names := self._read()):
            return
        fault = f"the books were in {self._name}, which is now missing or empty; put it back"
        if names[0] != self._name:
            fault = f"the books are in {names[0]}, and {self._name} is empty; name the former"
        raise UserError(
            f"{fault}, restore a backup, or delete {self._file} to begin with empty books"
        )

    def refuse_if_left(self) -> None:
        if self._name in (names := self._read())[1:]:
            raise UserError(
                f"the books have moved from {self._name} to {names[0]}; name the latter, "
                f"or delete {self._file} to go back to the old books"
            )

    def in_use_instead(self) -> str | None:
        """The database in use, unless it is this one."""
        return next((name for name in self._read()[:1] if name != self._name), None)

    def _read(self) -> list[str]:
        with suppress(FileNotFoundError):
            return self._file.read_text().splitlines()
        return []

    def _write(self, names: list[str]) -> None:
        if names != self._read():
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = self._file.with_suffix(".new")
            draft.write_text("".join(f"{name}\n" for name in names))
            draft.replace(self._file)
