"""What the fleet tells an agent through its environment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from fracspawner.agent.vendors import VENDORS, Vendor
from fracspawner.errors import UserError


@dataclass(frozen=True)
class Config:
    card_id: str
    report_url: str
    key: str = field(repr=False)
    listen: str
    """`unix:/path` or `tcp:IP:PORT`."""
    card_uuid: str | None = None
    """None in a holder pod, which sees one card."""
    parent_pid: int | None = None
    """The service's pid, if it runs on this machine. The agent exits when that process does."""
    orphan_s: float | None = None
    """In a holder pod: how long an empty card is kept while the service does not answer."""
    host_pid: bool = True
    """Whether the slices' processes can be seen from here."""
    vendor: Vendor = VENDORS["nvidia"]

    @property
    def is_holder(self) -> bool:
        return self.orphan_s is not None

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> Config:
        def text(name: str) -> str:
            if not (value := environ.get(f"FRACSPAWNER_{name}")):
                raise UserError(
                    f"FRACSPAWNER_{name} is not set. The service starts agents by itself; "
                    "--list shows the cards that it would find."
                )
            return value

        def number(name: str) -> int | None:
            value = environ.get(f"FRACSPAWNER_{name}")
            if value and not (value.isascii() and value.isdigit()):
                raise UserError(f"FRACSPAWNER_{name} must be a whole number, not {value!r}")
            return int(value) if value else None

        if (vendor := environ.get("FRACSPAWNER_VENDOR") or "nvidia") not in VENDORS:
            raise UserError(f"FRACSPAWNER_VENDOR must be {' or '.join(VENDORS)}, not {vendor!r}")
        return cls(
            card_id=text("CARD_ID"),
            report_url=f"{text('SERVICE_URL').rstrip('/')}/cards/{text('CARD_ID')}/report",
            key=text("CARD_KEY"),
            listen=text("AGENT_LISTEN"),
            card_uuid=environ.get("FRACSPAWNER_CARD_UUID") or None,
            parent_pid=number("PARENT_PID"),
            orphan_s=number("ORPHAN_S"),
            host_pid=number("HOST_PID") != 0,
            vendor=VENDORS[vendor],
        )
