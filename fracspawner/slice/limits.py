"""A slice's limits, and the file that carries them to the library (see native/core/limits.c).

Whatever `Limits` accepts, the library can read. A file that is cut short or damaged is an error.
"""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass, field

from fracspawner.errors import UserError
from fracspawner.units import MAX_SIZE_MIB, WHOLE_CARD_BP, shown

FORMAT = "1"
ANY_CARD = "any"
"""For `card_uuid` when it is not known: the first card that the driver shows."""
VENDORS = ("nvidia", "amd")
_WORD = re.compile(r"[!-~]{1,127}")
_MAX_SOCKET_PATH = 107
_UNIT_RANGES = re.compile(r"[0-9]{1,4}(-[0-9]{1,4})?(,[0-9]{1,4}(-[0-9]{1,4})?)*")
_MAX_UNITS_TEXT = 1000


class SliceError(UserError):
    """A slice cannot be set up or read."""


@dataclass(frozen=True)
class Limits:
    """What one slice may use. With no card it is a CPU profile, which reaches none."""

    card_uuid: str | None = None
    vram_mib: int = 0
    compute_bp: int | None = None
    """The share of the card's time in basis points. None: launches never wait."""
    context_mib: int | None = None
    """The charge for each CUDA context. None: estimated from the card's thread count."""
    burst: bool = False
    priority: bool = False
    lease_id: str | None = None
    agent_address: str | None = None
    """`unix:/path` or `tcp:IP:PORT`."""
    agent_key: str | None = field(default=None, repr=False)
    timed: bool = False
    """Measure GPU time even with no share and no agent, either of which implies it."""
    on_demand: bool = False
    """Each process asks the agent before it takes a context, and the agent may change the sizes."""
    vendor: str = "nvidia"
    """Whose card it is, and so which library enforces these limits."""
    compute_units: str | None = None
    """On an AMD card, those that its kernels run on, such as `0-15,32-39`. None: all of them."""

    def __post_init__(self) -> None:
        _check_number("vram_mib", self.vram_mib, 1 if self.card_uuid else 0, MAX_SIZE_MIB)
        if self.compute_bp is not None:
            _check_number("compute_bp", self.compute_bp, 1, WHOLE_CARD_BP)
        if self.context_mib is not None:
            _check_number("context_mib", self.context_mib, 0, MAX_SIZE_MIB)
        for name in ("card_uuid", "lease_id", "agent_key"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and _WORD.fullmatch(value)):
                raise SliceError(f"{name} must be 1 to 127 ASCII characters with no spaces")
        if "," in (self.card_uuid or ""):
            raise SliceError(f"card_uuid must name one card, not {shown(self.card_uuid)}")
        if self.agent_address is not None:
            _check_address(self.agent_address)
            if self.lease_id is None:
                raise SliceError("a slice with an agent_address needs a lease_id")
        if self.vendor not in VENDORS:
            raise SliceError(f"vendor must be {' or '.join(VENDORS)}, not {shown(self.vendor)}")
        if self.vendor == "amd" and (self.burst or self.on_demand):
            raise SliceError("a slice of an AMD card can have neither burst nor on_demand")
        if self.compute_units is not None:
            if self.vendor != "amd":
                raise SliceError("only a slice of an AMD card has compute_units")
            _check_compute_units(self.compute_units)


def render(limits: Limits, counters: str) -> str:
    """The limits file. The agent's key is left out, since anyone may read this."""
    values = {
        "format": FORMAT,
        "card": limits.card_uuid or "none",
        "vram_mib": limits.vram_mib,
        "compute_bp": limits.compute_bp,
        "context_mib": limits.context_mib,
        "burst": int(limits.burst),
        "priority": int(limits.priority),
        "timed": int(limits.timed),
        "on_demand": 1 if limits.on_demand else None,
        "vendor": None if limits.vendor == "nvidia" else limits.vendor,
        "compute_units": limits.compute_units,
        "lease": limits.lease_id,
        "agent": limits.agent_address,
        "counters": counters,
    }
    lines = [f"{name}={value}\n" for name, value in values.items() if value is not None]
    return "".join(lines) + "end\n"


def parse(text: str) -> tuple[Limits, str]:
    """The limits in a file, and the path of its counters."""
    if not text.endswith("\nend\n"):
        raise SliceError("it is cut short")
    try:
        values = dict(line.split("=", 1) for line in text.split("\n")[:-2])
        if values["format"] != FORMAT:
            raise SliceError("it was written by another version of fracspawner")
        limits = Limits(
            card_uuid=None if values["card"] == "none" else values["card"],
            vram_mib=int(values["vram_mib"]),
            compute_bp=int(values["compute_bp"]) if "compute_bp" in values else None,
            context_mib=int(values["context_mib"]) if "context_mib" in values else None,
            burst=values.get("burst") == "1",
            priority=values.get("priority") == "1",
            timed=values.get("timed") == "1",
            on_demand=values.get("on_demand") == "1",
            vendor=values.get("vendor", "nvidia"),
            compute_units=values.get("compute_units"),
            lease_id=values.get("lease"),
            agent_address=values.get("agent"),
        )
        return limits, values["counters"]
    except (KeyError, ValueError) as error:
        raise SliceError(f"it is damaged ({error})") from None


def _check_number(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise SliceError(f"{name} must be a whole number, {least} to {most}, not {shown(value)}")


def _check_compute_units(text: object) -> None:
    """AMD's runtime silently ignores a mask that it cannot read, and gives the whole card."""
    if isinstance(text, str) and len(text) <= _MAX_UNITS_TEXT and _UNIT_RANGES.fullmatch(text):
        ends = [int(end) for end in re.split("[,-]", text)]
        if ends == sorted(set(ends)):
            return
    raise SliceError(f"compute_units must be rising ranges such as 0-15,32-39, not {shown(text)}")


def _check_address(address: str) -> None:
    """Host names are refused: the library would have to block on DNS inside a user's process."""
    kind, _, rest = address.partition(":")
    if kind == "unix" and rest.startswith("/") and rest.isprintable():
        if len(rest.encode()) > _MAX_SOCKET_PATH:
            raise SliceError(f"the socket path {rest} is longer than {_MAX_SOCKET_PATH} bytes")
        return
    host, _, port = rest.rpartition(":")
    try:
        ipaddress.ip_address(host.removeprefix("[").removesuffix("]"))
        valid = kind == "tcp" and port.isascii() and port.isdigit() and 0 < int(port) < 65536
    except ValueError:
        valid = False
    if not valid:
        raise SliceError(f"agent_address must be unix:/path or tcp:IP:PORT, not {shown(address)}")
