"""A profile's `spawner` traits: checked when the hub starts, and set for one run of a server."""

from __future__ import annotations

import copy
import difflib
from typing import Any

from traitlets import HasTraits, TraitError

from fracspawner.errors import UserError
from fracspawner.settings import Profile, Settings
from fracspawner.units import shown

_OWN_KEYS = {
    "environment": "environment",
    "default_url": "default_url",
    "image": "image",
    "container_image": "image",
    "cpu_limit": "cpu",
    "mem_limit": "ram",
}
"""Traits for which a profile has a key of its own."""
# These are read before the profile is known, or are needed to find the server after a restart.
_HUB_WIDE = {
    *("deployment", "place_timeout", "consecutive_failure_limit", "poll_interval"),
    *("options_form", "options_from_form", "apply_user_options", "group_overrides"),
    *("auth_state_hook", "pre_spawn_hook", "post_stop_hook"),
    *("server_token_scopes", "oauth_client_allowed_scopes", "oauth_roles"),
    *("unit_name_template", "dynamic_users"),
    *("namespace", "enable_user_namespaces", "user_namespace_template", "profile_list"),
    *("pod_name_template", "pvc_name_template", "secret_name_template", "dns_name_template"),
    *("working_dir", "k8s_api_host", "k8s_api_ssl_ca_cert", "k8s_api_verify_ssl"),
    *("name_template", "container_name_template", "prefix", "container_prefix", "escape"),
    *("client_kwargs", "tls_config", "remove", "remove_containers"),
    *("allowed_images", "image_whitelist"),
}
_RESOURCE_TRAITS = ("extra_resource_limits", "extra_resource_guarantees")
_DOCKER_WAYS_TO_A_CARD = {
    "extra_host_config": ("device_requests", "device_cgroup_rules", "privileged"),
    "extra_create_kwargs": ("host_config",),
}


def check(settings: Settings, spawner: type[HasTraits]) -> None:
    """Raise a `UserError` for the first trait that a profile cannot set on this class."""
    blank = spawner.__new__(spawner)  # A real one needs a user, and may connect to a cluster.
    for key, profile in settings.profiles.items():
        for name, value in profile.spawner.items():
            problem = _wrong_name(blank, name) or _wrong_value(blank, name, value)
            if problem := problem or _gives_a_card(settings, name, value):
                raise UserError(f"profiles.{key}.spawner.{name}: {problem}")


def for_run(profile: Profile, spawner: HasTraits) -> dict[str, Any]:
    """The traits' new values, which share nothing with the settings."""
    traits: dict[str, Any] = copy.deepcopy(profile.spawner)
    for name, value in traits.items():
        if isinstance(value, dict) and isinstance(hubs := getattr(spawner, name), dict):
            traits[name] = hubs | value
    if profile.default_url:
        traits["default_url"] = profile.default_url
    return traits


def _wrong_name(spawner: HasTraits, name: str) -> str | None:
    known = spawner.trait_names(config=True)
    if name in _OWN_KEYS:
        return f"use the profile's own key `{_OWN_KEYS[name]}` instead"
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        return f"the hub's spawner has no such setting{hint}"
    if name in _HUB_WIDE:
        return "this cannot differ between profiles; set it in the hub's configuration"
    return None


def _wrong_value(spawner: HasTraits, name: str, value: Any) -> str | None:
    trait: Any = spawner.traits()[name]
    try:
        if hasattr(trait, "validate") and not (value is None and trait.allow_none):
            with spawner.cross_validation_lock:
                trait.validate(spawner, copy.deepcopy(value))
    except (TraitError, TypeError, ValueError, AttributeError) as error:
        return f"got {shown(value)}, which the spawner refuses: {error}"
    return None


def _gives_a_card(settings: Settings, name: str, value: Any) -> str | None:
    cards = {pool.kubernetes.resource for pool in settings.pools.values()}
    for resource in (value or ()) if name in _RESOURCE_TRAITS else ():
        if resource in cards or resource.startswith(("nvidia.com/", "amd.com/")):
            return f"{resource} would be a card outside any slice; use `vram` or `dedicated`"
    for key in _DOCKER_WAYS_TO_A_CARD.get(name, ()):
        if value.get(key):
            return f"{key} could give a card outside any slice; use `vram` or `dedicated`"
    devices = str(value.get("devices")) if name == "extra_host_config" else ""
    if "/dev/nvidia" in devices or "/dev/kfd" in devices:
        return "devices would give a card outside any slice; use `vram` or `dedicated`"
    return None
