"""The Jupyter Server extension."""

from typing import Any


def _load_jupyter_server_extension(app: Any) -> None:
    pass
