"""Whose card it is. This stands apart from the settings, since the agent runs without them."""

from typing import Literal

Vendor = Literal["nvidia", "amd"]
