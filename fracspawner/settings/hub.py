"""The one model of all settings, with the checks that span its parts."""

from __future__ import annotations

import math
from collections.abc import Collection
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fracspawner.settings import pool_checks
from fracspawner.settings.courses import Course, CourseTerms, Fund
from fracspawner.settings.environment import DatasetLocation, check_datasets
from fracspawner.settings.kubernetes import CardAccess, Kubernetes
from fracspawner.settings.notifications import Notifications
from fracspawner.settings.resources import (
    Admission,
    Autostop,
    Parking,
    Pool,
    Prices,
    Profile,
    Sharing,
)
from fracspawner.settings.values import Duration, Id, Section, Span, Text, matching
from fracspawner.units import format_cpu, format_size

_CPU_PROFILE = {"name": "CPU only"}
AUTOMATIC_COURSE_ID = "default"
AUTOMATIC_COURSE = {"name": "Everyone", "everyone": True}
_DEFAULT_PROFILES = {
    "eighth": {"name": "An eighth of a card", "vram": "1/8"},
    "quarter": {"name": "A quarter of a card", "vram": "1/4"},
    "half": {"name": "Half a card", "vram": "1/2"},
}

_LOOPBACK_FOR = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}

Currency = Annotated[str, matching(r"[A-Z]{3}", "a currency's three capital letters, such as EUR")]

DRIVER_MIB = 64
"""What the driver is taken to need of a card's reserve, beside the probe."""
_RESERVE_STEP_MIB = 128


class Service(Section):
    """Where the service listens and keeps its data."""

    host: str = "127.0.0.1"
    """The address that it listens on. With Docker, by default that of the hub's API."""
    port: int = Field(10102, ge=1, le=65535)
    """The port that it listens on."""
    url: str | None = None
    """How users' servers and agents reach it, if not at `host` and `port`: `http://hub:10102`."""
    state_dir: Path = Path("fracspawner-state")
    """The folder for its key and its SQLite database, from the hub's working directory."""
    run_dir: Path | None = None
    """On one machine, a folder that users can reach, for slices' files and agents' sockets."""
    database_url: str | None = Field(None, repr=False)
    """An SQLAlchemy URL, for PostgreSQL. The variable `FRACSPAWNER_DATABASE_URL` wins over it."""
    create_users: bool = False
    """Let the service create hub users, so that a lab can start servers for students who have
    never logged in. It needs the `admin:users` scope, which is close to superuser."""
    lowercase_logins: bool = True
    """Read logins in settings and class lists in lower case, as JupyterHub does by default."""
    reconcile_every_s: Duration = Field(30, ge=1)
    """How often leases are compared with the hub's servers."""
    starts_in_flight: int = Field(20, ge=1, le=1000)
    """How many servers the service has the hub start or stop at once."""

    @property
    def own_url(self) -> str:
        """Where its own machine, and so the hub, reaches it."""
        host = _LOOPBACK_FOR.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def users_url(self) -> str:
        """Where users' servers and holders reach it."""
        return (self.url or self.own_url).rstrip("/")


_PlatformUrl = Annotated[
    str,
    matching(
        r"(https://[\w.-]+|http://(localhost|127\.0\.0\.1))(:[0-9]{1,5})?(/[!-~]*)?",
        "an address that begins with https://",
    ),
]


class Lti(Section):
    """The learning platform that people log in from. Launches need none of these keys."""

    token_url: _PlatformUrl | None = None
    """The platform's address for access tokens. With it, class lists can be synchronised."""
    token_audience: Text | None = None
    """The audience of a request for a token, where it is not `token_url`, as with Brightspace."""
    platform_url: _PlatformUrl | None = None
    """The site that lists a course's members, where it is not that of `token_url`. The access
    token is sent to no other."""
    course_requests: bool = True
    """An instructor's first launch makes a course with a budget of 0. With `false`, a launch
    enrols nobody until an admin has linked the platform's course."""
    username_map: dict[str, str] = Field(default_factory=dict)
    """For a synchronised class list: the hub's login for each of the platform's that differs, which
    is in lower case. It adds to the authenticator's own `username_map`."""


class Settings(Section):
    """All of fracspawner's settings."""

    pools: dict[Id, Pool] = Field(default_factory=dict)
    """By default, the machine's own cards are the pool `local`."""
    currency: Currency | None = None
    """What the pools' `cost_hour` is in, such as `EUR`."""
    prices: Prices = Field(default_factory=Prices)
    profiles: dict[Id, Profile] = Field(default_factory=dict)
    """By default an eighth, a quarter and a half of a card. A free `cpu` profile is added where no
    included profile is open to everyone."""
    admission: Admission = Field(default_factory=Admission)
    autostop: Autostop = Field(default_factory=Autostop)
    parking: Parking = Field(default_factory=Parking)
    sharing: Sharing = Field(default_factory=Sharing)
    funds: dict[Id, Fund] = Field(default_factory=dict)
    """What several courses may spend together."""
    lti: Lti = Field(default_factory=Lti)
    dataset_locations: dict[Id, DatasetLocation] = Field(default_factory=dict)
    """Where courses may [mount datasets](environment.md#datasets) from. By default, nowhere."""
    courses: dict[Id, Course] = Field(default_factory=dict)
    """By default, everyone is in one course, `default`."""
    notifications: Notifications = Field(default_factory=Notifications)
    service: Service = Field(default_factory=Service)
    fleet: Literal["local", "kubernetes", "docker"] | None = None
    """Where cards come from. By default it follows the hub's spawner."""
    kubernetes: Kubernetes = Field(default_factory=Kubernetes)

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        data = dict(given)
        for key in ("pools", "profiles", "courses"):
            # `cpu:` with nothing after it is an empty mapping to whoever wrote it.
            if isinstance(data.get(key), dict):
                data[key] = {name: {} if v is None else v for name, v in data[key].items()}
        data["pools"] = data.get("pools") or {"local": {}}
        data["courses"] = data.get("courses") or {AUTOMATIC_COURSE_ID: dict(AUTOMATIC_COURSE)}
        if not data.get("profiles") and isinstance(data["pools"], dict):
            pool = next(iter(data["pools"]))
            data["profiles"] = {
                key: {**profile, "pool": pool} for key, profile in _DEFAULT_PROFILES.items()
            }
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        pool_checks.check_vendors(self.pools, self.admission, self.parking)
        for key, profile in self.profiles.items():
            if profile.has_slice:
                self._check_slice(key, profile)
        if not any(profile.open_to_all for profile in self.profiles.values()):
            others = dict(self.profiles)
            self.profiles.clear()
            key = "free-cpu" if "cpu" in others else "cpu"
            self.profiles.update({key: Profile.model_validate(_CPU_PROFILE), **others})
        for key, course in self.courses.items():
            self.check_profiles(course, f"courses.{key}.")
            check_datasets(key, course.datasets, self.dataset_locations, f"courses.{key}.")
            if course.fund is not None and course.fund not in self.funds:
                raise _unknown(f"courses.{key}.fund", course.fund, self.funds)
        return self

    def _check_slice(self, key: str, profile: Profile) -> None:
        if not profile.pool and len(self.pools) > 1:
            raise _unknown(f"profiles.{key}.pool", profile.pool, self.pools)
        for name in self.pools_of(profile):
            if name not in self.pools:
                raise _unknown(f"profiles.{key}.pool", name, self.pools)
            self._check_in_pool(key, profile, name)
        pool_checks.check_together(key, profile, self._pools_by_id(profile), self.leasable_mib)

    def _pools_by_id(self, profile: Profile) -> dict[str, Pool]:
        return {name: self.pools[name] for name in self.pools_of(profile)}

    def _check_in_pool(self, key: str, profile: Profile, pool_id: str) -> None:
        pool = self.pools[pool_id]
        pool_checks.check_can_serve(key, profile, pool_id, pool)
        which = f" (in {pool_id})" if len(self.pools_of(profile)) > 1 else ""
        for name, span, most, written in (
            ("cpu", profile.cpu_milli, pool.cpu_milli, format_cpu),
            ("ram", profile.ram_mib, pool.ram_mib, format_size),
        ):
            if span and most and span.high > most * profile.cards and not pool.direct:
                raise ValueError(
                    f"profiles.{key}.{name}: got {written(span.high)}; expected at most "
                    f"{written(most * profile.cards)}, which is the pool's {name} for "
                    f"{f'{profile.cards} cards' if profile.cards > 1 else 'each card'}{which}"
                )
        if pool.vram_mib is None or isinstance(profile.vram, Fraction):
            return
        room_mib = self.leasable_mib(pool, pool.vram_mib)
        if isinstance(profile.vram, Span) and profile.vram.high > room_mib:
            raise ValueError(
                f"profiles.{key}.vram: got {format_size(profile.vram.high)}; expected at most "
                f"{format_size(room_mib)}, which is the pool's vram less admission.reserve{which}"
            )

    def check_profiles(self, course: CourseTerms, path: str = "") -> None:
        for name in course.profiles or []:
            if name not in self.profiles:
                raise _unknown(f"{path}profiles", name, self.profiles)

    def pool_of(self, profile: Profile) -> str:
        """The one that it prefers."""
        return self.pools_of(profile)[0]

    def pools_of(self, profile: Profile) -> list[str]:
        named = [profile.pool] if isinstance(profile.pool, str) else profile.pool
        return named or [next(iter(self.pools))]

    def spilling_profiles(self, pool_ids: Collection[str]) -> list[str]:
        """The keys of the profiles that have several pools, and one of these among them."""
        return [
            key
            for key, profile in self.profiles.items()
            if profile.spills and any(name in pool_ids for name in self.pools_of(profile))
        ]

    def linked_pools(self, *pool_ids: str) -> list[str]:
        """These pools, and all that share a profile with them, at any remove. They have one line.
        A pool that no longer exists is left out."""
        linked = set(pool_ids)
        while True:
            keys = self.spilling_profiles(linked)
            found = {name for key in keys for name in self.pools_of(self.profiles[key])}
            if found <= linked:
                return [name for name in self.pools if name in linked]
            linked |= found

    def overcommit_of(self, pool: Pool) -> float:
        """An AMD card's shares are disjoint compute units, so they cannot be leased twice."""
        return 1 if pool.vendor == "amd" else self.admission.compute_overcommit

    def card_access_of(self, pool: Pool) -> CardAccess:
        return pool.kubernetes.card_access or self.kubernetes.card_access

    def takes_claims(self, pool: Pool) -> bool:
        return not pool.direct and self.card_access_of(pool) == "dra"

    def is_gpu_request(self, resource: str, amount: object) -> bool:
        """Whether a pod that requests this Kubernetes resource gets a GPU, or a part of one."""
        of_a_pool = any(resource == pool.kubernetes.resource for pool in self.pools.values())
        return (of_a_pool or resource.startswith("nvidia.com/")) and str(amount) != "0"

    def leasable_mib(self, pool: Pool, card_mib: int, context_mib: int | None = None) -> int:
        """What slices may have of a card. A direct pool's place has no agent to keep room for."""
        return card_mib if pool.direct else max(0, card_mib - self.reserve_mib(context_mib))

    def reserve_mib(self, context_mib: int | None) -> int:
        """What is never leased of a card on which the probe's context takes this much."""
        if context_mib is None or "reserve_mib" in self.admission.model_fields_set:
            return self.admission.reserve_mib
        # In steps, so that cards of one model have one size though their measurements differ.
        steps = math.ceil((context_mib + DRIVER_MIB) / _RESERVE_STEP_MIB)
        return max(self.admission.reserve_mib, steps * _RESERVE_STEP_MIB)

    def login(self, name: str) -> str:
        return name.lower() if self.service.lowercase_logins else name


def _unknown(key: str, value: object, known: dict[str, Any]) -> ValueError:
    expected = f"one of {', '.join(known)}" if known else "one that is defined, and none is"
    return ValueError(f"{key}: got {value!r}; expected {expected}")
