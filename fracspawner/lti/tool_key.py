"""The RSA key with which the service proves itself to the platform."""

from __future__ import annotations

import hashlib
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from fracspawner.errors import UserError
from fracspawner.files import replace_file

KEY_FILE = "lti-key.pem"
_ALGORITHM = "RS256"
_making = threading.Lock()


@dataclass(frozen=True)
class ToolKey:
    private: rsa.RSAPrivateKey = field(repr=False)

    @classmethod
    def load(cls, state_dir: Path) -> ToolKey:
        """The key in `state_dir`, made on first use. That can take a second."""
        path = state_dir / KEY_FILE
        with _making:
            if not path.exists():
                replace_file(path, _new_pem(), 0o600)
        try:
            # Checking the primes takes 50 ms, which anyone could make the service spend.
            key = serialization.load_pem_private_key(
                path.read_bytes(), None, unsafe_skip_rsa_key_validation=True
            )
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, rsa.RSAPrivateKey):
            raise UserError(f"{KEY_FILE} holds no RSA key. Delete it to have a new one made.")
        return cls(key)

    @property
    def public_jwk(self) -> dict[str, Any]:
        """Its id follows from the key, so a platform sees when that has been replaced."""
        jwk = RSAAlgorithm.to_jwk(self.private.public_key(), as_dict=True)
        key_id = hashlib.sha256(jwk["n"].encode()).hexdigest()[:32]
        numbers = {name: jwk[name] for name in ("kty", "n", "e")}
        return {**numbers, "kid": key_id, "alg": _ALGORITHM, "use": "sig"}

    def sign(self, claims: dict[str, Any]) -> str:
        return jwt.encode(claims, self.private, _ALGORITHM, {"kid": self.public_jwk["kid"]})


def _new_pem() -> bytes:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
