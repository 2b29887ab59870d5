"""Serves the demo's hub, on simulated cards, at fracspawner/ under this server's own URL."""

import sys
from pathlib import Path

from tornado.httputil import HTTPHeaders

c = get_config()  # noqa: F821

# It guards nothing: only the holder of this server's token gets as far as the hub.
PASSWORD = "demo"
FOLDER = Path.home() / ".fracspawner-demo"
STARTING = b"""<!doctype html><html lang="en"><meta http-equiv="refresh" content="2">
<title>fracspawner demo</title><p>The demo's hub is starting. This page reloads by itself."""


def guard_the_entrance(request, response):
    if not request.path.endswith("/fracspawner/"):
        return
    if "token" in request.query_arguments:
        # It is this server's. The hub would take it for a spawn option, and skip the form.
        response.code, response.body = 302, b""
        response.headers = HTTPHeaders({"Location": "./"})
    elif response.code >= 400 or not (FOLDER / "demo.json").exists():
        # The hub's port opens some seconds before it has its routes and its cards.
        response.code, response.body = 503, STARTING
        response.headers = HTTPHeaders({"Content-Type": "text/html", "Cache-Control": "no-store"})


c.ServerProxy.servers = {
    "fracspawner": {
        "command": [
            *(sys.executable, "-P", "-m", "fracspawner", "demo", "--simulate"),
            f"--dir={FOLDER}",
            "--port={port}",
            "--base-url={base_url}fracspawner/",
            f"--login-hint=Log in as student1 or instructor, with the password {PASSWORD}.",
        ],
        "environment": {"FRACSPAWNER_DEMO_PASSWORD": PASSWORD},
        "absolute_url": True,
        "timeout": 180,
        "rewrite_response": guard_the_entrance,
        "launcher_entry": {"title": "fracspawner demo"},
    }
}
c.ServerApp.default_url = c.LabApp.default_url = "/fracspawner/"

# The hub's paths are inside this server's, so it would be sent both cookies and read the wrong one.
c.ServerApp.tornado_settings = {"xsrf_cookie_name": "_outer_xsrf"}
