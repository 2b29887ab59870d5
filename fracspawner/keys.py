"""The keys that the parts show each other.

All come from one secret that only the hub and the service have. None is stored, all outlive a
restart, and no key tells anything about another.
"""

from __future__ import annotations

import hashlib
import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fracspawner.errors import UserError

SECRET_VARIABLE = "FRACSPAWNER_SECRET"


@dataclass(frozen=True)
class Keys:
    secret: str = field(repr=False)

    @classmethod
    def load(cls, state_dir: Path) -> Keys:
        """The secret in the environment, or else the one in `state_dir`, made on first use."""
        if secret := os.environ.get(SECRET_VARIABLE):
            return cls(secret)
        path = state_dir / "secret"
        if not path.exists():
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Linked into place whole, so that a crash cannot leave an empty secret.
            with tempfile.NamedTemporaryFile("w", dir=state_dir) as draft:
                draft.write(secrets.token_hex(32))
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        if not (secret := path.read_text().strip()):
            raise UserError(f"{path} is empty; restore it, or delete it to have a new one made")
        return cls(secret)

    @property
    def spawner(self) -> str:
        return self._derive("spawner")

    def card(self, card_id: str) -> str:
        return self._derive(f"card:{card_id}")

    def lease(self, lease_id: str) -> str:
        return self._derive(f"lease:{lease_id}")

    def _derive(self, purpose: str) -> str:
        return hmac.new(self.secret.encode(), purpose.encode(), "sha256").hexdigest()


def token_digest(token: str) -> str:
    """Enough to know a hub token again, and of no use as one."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
