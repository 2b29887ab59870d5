"""Lays a demo's folder out: its secrets, its settings and the hub's configuration.

The same folder keeps its password, its token and its data from one run to the next.
"""

from __future__ import annotations

import json
import os
import re
import secrets
import socket
import sys
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fracspawner import settings as settings_files
from fracspawner.demo import cards, example, proxy
from fracspawner.errors import UserError
from fracspawner.files import replace_file
from fracspawner.rest import RestClient
from fracspawner.settings import Settings
from fracspawner.units import shown

ADMIN = "admin"
LOOPBACK = "127.0.0.1"
PASSWORD_VARIABLE = "FRACSPAWNER_DEMO_PASSWORD"
_LOADER_PATH = "LD_LIBRARY_PATH"
_PLAN_FILE = "plan.json"
_HUB_CONFIG = """\
# Written at each start of the demo.
from fracspawner.demo.hub import configure

configure(get_config(), {folder!r})
"""


@dataclass(frozen=True)
class Plan:
    folder: str
    base_url: str
    port: int
    hub_port: int
    proxy_api_port: int
    proxy_command: list[str]
    password: str = field(repr=False)
    token: str = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    cards: list[str]
    """Their names."""
    driver_environment: dict[str, str]
    """What finds the simulated cards. Empty on real ones."""
    login_hint: str
    framework_environment: dict[str, str] = field(default_factory=dict)
    """What lets PyTorch run on the simulated cards. Empty on real ones, or without it."""

    @classmethod
    def read(cls, folder: str | Path) -> Plan:
        return cls(**json.loads(Path(folder, _PLAN_FILE).read_text()))

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}{self.base_url}"

    def api(self, timeout_s: float) -> RestClient:
        """A client of the hub and its service, with the admin's token."""
        return RestClient(self.url, f"token {self.token}", timeout_s)

    @property
    def vendors(self) -> set[str]:
        return {pool.vendor for pool in settings_files.load(self.settings).pools.values()}

    @property
    def config_file(self) -> Path:
        return Path(self.folder, "jupyterhub_config.py")

    @property
    def hub_command(self) -> list[str]:
        return [sys.executable, "-m", "jupyterhub", "--config", str(self.config_file)]

    @property
    def hub_environment(self) -> dict[str, str]:
        """This process's environment, without the variables of another hub or a real deployment."""
        foreign = ("JUPYTERHUB_", "JPY_", "CONFIGPROXY_", "FRACSPAWNER_")
        kept = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        if self.driver_environment:
            kept.pop("CUDA_VISIBLE_DEVICES", None)
        path = os.pathsep.join([str(Path(sys.executable).parent), kept.get("PATH", os.defpath)])
        return {**kept, **self.driver_environment, "PATH": path}


def prepare(
    folder: Path,
    run_dir: Path,
    settings: Settings | None = None,
    *,
    port: int = 0,
    base_url: str = "/",
    simulate: bool = False,
    login_hint: str | None = None,
    frameworks: bool = False,
    amd: bool = False,
    rocm: Path | None = None,
) -> Plan:
    """`run_dir` is an empty folder with a short path. Port 0 is any free one.

    With `frameworks`, those that this Python has are made to run on simulated cards too, and AMD's
    runtime is installed if a pool needs it and `rocm` does not hold it. `amd` picks the example.
    """
    if not re.fullmatch(r"[\w.~%@+/-]*", base_url, re.ASCII) or ".." in base_url.split("/"):
        raise UserError(f"--base-url: got {shown(base_url)}; expected a path such as /demo/")
    settings = settings or _example(folder, "example-amd.yaml" if amd else "example.yaml")
    data = settings_files.dump(settings)
    service = data.setdefault("service", {})
    proxy_command = proxy.command(default_cache=folder)
    names, driver_environment = [] if simulate else cards.real(settings), {}
    framework_environment = {}
    if not names:
        if frameworks and rocm is None and cards.has_amd(settings):
            rocm = cards.amd_runtime(Path(os.environ.get(proxy.CACHE_VARIABLE) or folder))
        machine = cards.simulate(settings, run_dir / "cards", identity=str(folder), rocm=rocm)
        names = [card.name for card in machine.cards] + [card.name for card in machine.amd_cards]
        driver_environment = machine.environment({_LOADER_PATH: os.environ.get(_LOADER_PATH, "")})
        if frameworks and machine.cards:
            framework_environment = cards.framework_environment(run_dir / "runtime")
    port, hub_port, proxy_api_port, service_port = _free_ports(port, 0, 0, service.get("port", 0))
    service |= {"host": LOOPBACK, "port": service_port, "url": None, "run_dir": str(run_dir)}
    service |= {"state_dir": str(folder / "state")}
    service.setdefault("create_users", True)
    password, token = _secrets(folder)
    plan = Plan(
        folder=str(folder),
        base_url=f"/{base_url.strip('/')}/".replace("//", "/"),
        port=port,
        hub_port=hub_port,
        proxy_api_port=proxy_api_port,
        proxy_command=proxy_command,
        password=os.environ.get(PASSWORD_VARIABLE) or password,
        token=token,
        settings=data,
        cards=names,
        driver_environment=driver_environment,
        framework_environment=framework_environment,
        login_hint=login_hint or "This is a demo. Its terminal shows the logins and the password.",
    )
    write_private(folder / _PLAN_FILE, asdict(plan))
    plan.config_file.write_text(_HUB_CONFIG.format(folder=str(folder)))
    return plan


def write_private(path: Path, data: dict[str, Any]) -> None:
    replace_file(path, json.dumps(data, indent=2).encode(), 0o600)


def _example(folder: Path, name: str) -> Settings:
    path = folder / name
    if not path.exists():
        path.write_text(example.settings_text(datetime.now(UTC).date(), name))
    return settings_files.load(path)


def _secrets(folder: Path) -> tuple[str, str]:
    path = folder / "secrets.json"
    if not path.exists():
        groups = (
            "".join(secrets.choice("abcdefghjkmnpqrstuvwxyz") for _ in range(4)) for _ in "123"
        )
        write_private(path, {"password": "-".join(groups), "token": secrets.token_hex(16)})
    saved = json.loads(path.read_text())
    return saved["password"], saved["token"]


def _free_ports(*wanted: int) -> list[int]:
    with ExitStack() as held:
        ports = []
        for port in wanted:
            listener = held.enter_context(socket.socket())
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                listener.bind((LOOPBACK, port))
                listener.listen()
            except OSError as error:
                problem = f"cannot listen on port {port}: {error.strerror}"
                raise UserError(f"{problem}. Choose another with --port.") from None
            ports.append(listener.getsockname()[1])
        return ports
