"""Keeps KubeSpawner's `profile_list` working beside our profiles.

Both call their choice `profile`. In `user_options` ours has the name, and an option of
KubeSpawner's that would clash with one of ours has a prefix: `kube_profile`. KubeSpawner itself
sees its usual names.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jupyterhub.utils import maybe_future
from kubespawner import KubeSpawner

from fracspawner.spawner.options import OUR_KEYS, FormData

_PREFIXED = {key: f"kube_{key}" for key in OUR_KEYS}
_UNPREFIXED = {prefixed: key for key, prefixed in _PREFIXED.items()}


def with_prefixes(options: Mapping[str, Any]) -> dict[str, Any]:
    return {_PREFIXED.get(key, key): value for key, value in options.items()}


def as_kubespawner_knows(options: Mapping[str, Any]) -> dict[str, Any]:
    return {_UNPREFIXED.get(k, k): value for k, value in options.items() if k not in OUR_KEYS}


class PrefixedProfiles(KubeSpawner):
    async def run_options_from_form(self, form_data: FormData) -> dict[str, Any] | None:
        options = await maybe_future(super().run_options_from_form(as_kubespawner_knows(form_data)))
        return with_prefixes(options or {})

    async def load_user_options(self) -> None:
        both: dict[str, Any] = self.user_options
        self.user_options: dict[str, Any] = as_kubespawner_knows(both)
        try:
            await super().load_user_options()
        finally:
            self.user_options = both
