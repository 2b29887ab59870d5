"""Serves the demo's hub, on simulated cards, at fracspawner/ under this server's own URL."""

import sys
from pathlib import Path

c = get_config()  # noqa: F821

# It guards nothing: only the holder of this server's token gets as far as the hub.
PASSWORD = "demo"

c.ServerProxy.servers = {
    "fracspawner": {
        "command": [
            *(sys.executable, "-P", "-m", "fracspawner", "demo", "--simulate"),
            f"--dir={Path.home() / '.fracspawner-demo'}",
            "--port={port}",
            "--base-url={base_url}fracspawner/",
            f"--login-hint=Log in as student1 or instructor, with the password {PASSWORD}.",
        ],
        "environment": {"FRACSPAWNER_DEMO_PASSWORD": PASSWORD},
        "absolute_url": True,
        "timeout": 180,
        "launcher_entry": {"title": "fracspawner demo"},
    }
}
c.ServerApp.default_url = c.LabApp.default_url = "/fracspawner/"

# The hub's paths are inside this server's, so it would be sent both cookies and read the wrong one.
c.ServerApp.tornado_settings = {"xsrf_cookie_name": "_outer_xsrf"}
