"""Refuses what a pool's kind of device cannot give, and pools that cannot serve one profile."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from fractions import Fraction

from fracspawner.settings.resources import Admission, Parking, Pool, Profile
from fracspawner.units import format_size

_AMD_SLICE_VARIABLES = (
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "HSA_CU_MASK",
    "ROC_GLOBAL_CU_MASK",
)


def check_vendors(pools: Mapping[str, Pool], admission: Admission, parking: Parking) -> None:
    """On a hub that has NVIDIA's cards too, these settings apply to those alone."""
    if {pool.vendor for pool in pools.values() if not pool.direct} != {"amd"}:
        return
    if parking.enabled:
        raise ValueError(
            "parking.enabled: got true; expected false, since nothing is parked on AMD cards"
        )
    if admission.compute_overcommit > 1:
        raise ValueError(
            f"admission.compute_overcommit: got {admission.compute_overcommit:g}; expected 1, "
            "since each slice of an AMD card has compute units of its own"
        )


def check_can_serve(key: str, profile: Profile, pool_id: str, pool: Pool) -> None:
    if profile.vram is None and not profile.dedicated:
        _check_without_vram(key, profile, pool)
    if profile.on_demand and pool.direct:
        raise ValueError(
            f"profiles.{key}.on_demand: got true; expected false, since a pool with places "
            "has no agent to hand out slices"
        )
    if profile.cards > 1 and pool.direct:
        raise ValueError(
            f"profiles.{key}.cards: got {profile.cards}; expected 1, since the pool {pool_id} has "
            "places. Its kubernetes.count says how many devices a place has"
        )
    if profile.cards > 1 and pool.max_cards and profile.cards > pool.max_cards:
        raise ValueError(
            f"profiles.{key}.cards: got {profile.cards}; expected at most {pool.max_cards}, which "
            f"is max_cards of the pool {pool_id}"
        )
    if pool.vendor == "amd":
        _check_on_amd(key, profile, pool_id)


def _check_without_vram(key: str, profile: Profile, pool: Pool) -> None:
    if pool.measured:
        raise ValueError(
            f"profiles.{key}: a profile with a pool also needs vram, such as 2GiB, unless the pool "
            "has places and no vram"
        )
    if profile.price_micro is None:
        raise ValueError(
            f"profiles.{key}.price: got none; expected credits an hour, or 0, since its device has "
            "no VRAM to be priced by"
        )


def _check_on_amd(key: str, profile: Profile, pool_id: str) -> None:
    for name, why in (
        ("on_demand", "a slice is held for as long as its server runs"),
        ("burst", "a slice cannot use compute units beyond its own"),
    ):
        if getattr(profile, name):
            raise ValueError(
                f"profiles.{key}.{name}: got true; expected false, since the pool {pool_id} has "
                f"AMD cards, on which {why}"
            )
    for name in _AMD_SLICE_VARIABLES:
        if name in profile.environment:
            raise ValueError(
                f"profiles.{key}.environment: got {name}; expected another variable, since a slice "
                "of an AMD card decides this one"
            )


def _maker(pool: Pool) -> str:
    """`vendor` is nvidia by default, so other devices go by their resource's domain."""
    if pool.measured:
        return pool.vendor
    return pool.kubernetes.resource.partition("/")[0].removesuffix(".com")


def check_together(
    key: str, profile: Profile, pools: Mapping[str, Pool], leasable_mib: Callable[[Pool, int], int]
) -> None:
    """A profile has one image and one price, so its pools must give the same thing."""
    if len(set(map(_maker, pools.values()))) > 1:
        got = ", ".join(f"{name} ({_maker(pool)})" for name, pool in pools.items())
        raise ValueError(
            f"profiles.{key}.pool: got {got}; expected pools of one vendor, since code that is "
            "built for one does not run on the other. Make a profile for each"
        )
    if len({pool.kubernetes.count for pool in pools.values()}) > 1:
        got = ", ".join(f"{name} ({pool.kubernetes.count})" for name, pool in pools.items())
        raise ValueError(f"profiles.{key}.pool: got {got}; expected pools of one kubernetes.count")
    if len(pools) == 1 or not isinstance(profile.vram, Fraction):
        return
    cards_mib = {
        name: leasable_mib(pool, pool.vram_mib) for name, pool in pools.items() if pool.vram_mib
    }
    expected = "expected a size such as 2GiB, since a fraction must mean one size in all its pools"
    if len(set(cards_mib.values())) > 1:
        sizes = " and ".join(
            f"{format_size(int(size * profile.vram))} in {name}" for name, size in cards_mib.items()
        )
        raise ValueError(f"profiles.{key}.vram: got {profile.vram}; {expected}, and it is {sizes}")
    if unknown := [name for name in pools if name not in cards_mib]:
        models = {(pool.model or "").casefold() for pool in pools.values()}
        if len(models) > 1 or "" in models:
            raise ValueError(
                f"profiles.{key}.vram: got {profile.vram}; {expected}, and pools.{unknown[0]}.vram "
                "is not set to show that it does"
            )
