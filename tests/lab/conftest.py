from datetime import UTC, datetime, timedelta

import pytest

from tests.support.browser import chromium
from tests.support.hub import Hub

ON_DEMAND = {"on_demand": True, "autostop": {"notice": "10m"}}
SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 1}},
    "profiles": {
        "cpu": {"name": "CPU only"},
        "small": {"name": "Small <b>slice</b>", "vram": "2GiB", "compute": 25},
        "half": {"name": "Half a card", "vram": "1/2"},
        "whole": {"name": "A whole card", "dedicated": True},
        "custom": {"name": "Your own size", "vram": {"min": "1GiB", "max": "8GiB"}, "compute": 25},
        "most": {"name": "Most of a card", "vram": "14GiB", "compute": 90},
        "casual": {"name": "On demand", "vram": "1GiB", **ON_DEMAND},
        "roomy": {"name": "More on demand", "vram": "2GiB", **ON_DEMAND},
        "imaged": {"name": "Another image", "vram": "1GiB", "image": "other", **ON_DEMAND},
        "drowsy": {"name": "Drowsy", "vram": "1GiB", "autostop": {"idle": "40s", "notice": "30s"}},
        "brief": {
            "name": "Brief",
            "vram": "1GiB",
            "autostop": {"max_runtime": "10m", "notice": "10m"},
        },
    },
    "parking": {"enabled": True, "after": "1h"},
    "courses": {
        "dl101": {
            "name": "Deep Learning 101",
            "students": [f"student{number}" for number in range(1, 8)],
            "quota": [{"amount": 1.2, "until": "2099-09-15", "reset": True}],
        },
        "frugal": {
            "students": ["student9", "student10"],
            "quota": [{"amount": 0.015, "until": "2099-09-15"}],
        },
        "seminar": {"students": ["student8"]},
        "closing": {
            "students": ["student12"],
            "quota": [{"amount": 1, "until": str(datetime.now(UTC).date() + timedelta(3))}],
        },
        "art": {"name": "Art", "students": ["student11"]},
        "vision": {"name": "Vision", "students": ["student11"]},
    },
}
CONFIG = """
c.JupyterHub.allow_named_servers = True
c.Spawner.default_url = "/lab"
c.Spawner.args += ["--JupyterNotebookApp.expose_app_in_browser=True"]
"""


@pytest.fixture(scope="package")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    with Hub(folder, SETTINGS, config=CONFIG, base_url="/campus/gpu/") as hub:
        yield hub


@pytest.fixture(autouse=True)
def _stop_what_the_test_started(hub):
    """Otherwise one that fails keeps the card, and every later test waits for it and fails too."""
    before = hub.active_servers()
    yield
    hub.stop_all(spare=before)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser
