"""Remembers which databases the service has used, so that it refuses an empty or an old one.

With such a database it would stop paid servers, and give credits out a second time.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL

from fracspawner.errors import UserError

_IN_USE, _RESTORED, _OLD = "in use", "restored", "old"
_THIS_HOST = ("127.0.0.1", "::1")


class KnownDatabases:
    """Its file has a line for each database, such as `in use: fracspawner.sqlite`."""

    def __init__(self, state_dir: Path, url: URL) -> None:
        self._file, self._name = state_dir / "database-in-use", _name_of(url, state_dir)

    def set_in_use(self) -> None:
        """Mark this database as in use and every other as old, even an unused restored one."""
        self._write(dict.fromkeys(self._read(), _OLD) | {self._name: _IN_USE})

    def set_restored(self) -> None:
        """Allow this database to be used. The one in use stays so: a restore may be only a
        trial."""
        if self._in_use() not in (None, self._name):
            self._write(self._read() | {self._name: _RESTORED})

    def refuse_empty(self) -> None:
        """This database is missing or empty. Raise, unless the service has never had one."""
        if (in_use := self._in_use()) is None:
            return
        fault = f"the data was in {self._name}, which is now missing or empty; put it back"
        if in_use != self._name:
            fault = f"the data is in {in_use}, and {self._name} is empty; name the former"
        raise UserError(f"{fault}, restore a backup, or delete {self._file} to begin with no data")

    def refuse_old(self) -> None:
        if self._read().get(self._name) == _OLD:
            raise UserError(
                f"the data is in {self._in_use()}, and {self._name} is older; name "
                f"the former, or to use the latter all the same, delete its line in {self._file}"
            )

    def in_use_instead(self) -> str | None:
        """The name of another database that is in use, unless this one was restored to replace
        it."""
        return None if self._read().get(self._name) in (_IN_USE, _RESTORED) else self._in_use()

    def _in_use(self) -> str | None:
        return next((name for name, state in self._read().items() if state == _IN_USE), None)

    def _read(self) -> dict[str, str]:
        with suppress(FileNotFoundError):
            lines = (line.partition(": ") for line in self._file.read_text().splitlines())
            return {name: state for state, _, name in lines if name}
        return {}

    def _write(self, states: dict[str, str]) -> None:
        if states != self._read():
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = self._file.with_suffix(".new")
            draft.write_text("".join(f"{state}: {name}\n" for name, state in states.items()))
            draft.replace(self._file)


def _name_of(url: URL, state_dir: Path) -> str:
    if url.get_backend_name() == "sqlite":
        path = Path(url.database or "").resolve()
        with suppress(ValueError):  # So that the folder can be moved whole.
            path = path.relative_to(state_dir.resolve())
        return str(path)
    host, port = url.query.get("host", url.host), url.query.get("port", url.port)
    host = "localhost" if host in (None, *_THIS_HOST) else host
    return f"{host}:{port or 5432}/{url.query.get('dbname', url.database)}"
