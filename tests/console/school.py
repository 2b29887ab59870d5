"""A hub of two courses under a base URL, with names that would be markup or formulas."""

import secrets
from datetime import UTC, datetime, timedelta

from tests.support.hub import Hub

MARKUP = "<img src=x onerror=window.ran=1>\"'&amp;"
FORMULA = '=1+1;@sum(a1),"é"'
MONITOR_TOKEN = secrets.token_hex(16)
SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 2}},
    "profiles": {
        "small": {"name": "Small slice", "vram": "2GiB", "price": 3.6},
        "half": {"name": MARKUP, "vram": "1/2"},
        "custom": {"vram": {"min": "1GiB", "max": "4GiB"}, "compute": 10},
        "lazy": {"name": "On demand", "vram": "2GiB", "price": 3.6, "on_demand": True},
    },
    "funds": {"faculty": {"amount": 5000}},
    "courses": {
        "dl101": {
            "name": "Deep Learning 101",
            "department": "Computer Science",
            "instructors": ["instructor"],
            "assistants": ["assistant"],
            "students": ["student1", "student2", "student3", "student4", "student5"],
            "budget": 500,
            "fund": "faculty",
            "time_zone": "Europe/Berlin",
            "quota": [{"amount": 10, "until": "2999-01-01"}],
        },
        "other": {
            "name": MARKUP,
            "department": FORMULA,
            "instructors": ["other-instructor"],
            "students": [MARKUP, FORMULA],
            "quota": [{"amount": 10, "until": "2999-01-01"}],
        },
    },
}
# As docs/monitoring.md has it.
CONFIG = f"""
c.JupyterHub.services = [{{"name": "prometheus", "api_token": "{MONITOR_TOKEN}"}}]
c.JupyterHub.load_roles = [
    {{
        "name": "fracspawner-metrics",
        "services": ["prometheus"],
        "scopes": ["access:services!service=fracspawner", "custom:fracspawner:metrics"],
    }}
]
c.JupyterHub.load_groups = {{"visitors": {{"users": ["student1", "student2"]}}}}
"""


def days_on(days):
    return (datetime.now(UTC) + timedelta(days)).date().isoformat()


def lab_in(days, **more):
    return {"start": f"{days_on(days)}T10:00", "minutes": 30, "profile": "small", **more}


def school(folder):
    return Hub(folder, SETTINGS, config=CONFIG, base_url="/school/", light=True)
