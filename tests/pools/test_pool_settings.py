"""Which pools can serve one profile, and what a kind of device cannot give."""

import pytest

from fracspawner import settings
from fracspawner.errors import UserError

POOLS = {
    "t4": {"model": "T4", "vram": "16896MiB", "cpu": 4, "max_cards": 4},
    "t4-east": {"model": "T4", "vram": "16896MiB"},
    "t4-unsized": {"model": "t4"},
    "l4": {"model": "L4", "vram": "25088MiB"},
    "unsized": {},
    "mig": {"places": 7, "vram": "10GiB"},
    "mi210": {"vendor": "amd", "vram": "64GiB"},
    "gaudi": {"places": 2, "kubernetes": {"resource": "habana.ai/gaudi"}},
    "tpu": {"places": 2, "kubernetes": {"resource": "google.com/tpu"}},
    "tpu4": {"places": 2, "kubernetes": {"resource": "google.com/tpu", "count": 4}},
}


def load(profile):
    return settings.load({"pools": POOLS, "profiles": {"p": profile}})


@pytest.mark.parametrize(
    "profile",
    [
        {"pool": ["t4", "l4", "unsized", "mig"], "vram": "2GiB"},
        {"pool": ["t4", "t4-east"], "vram": "1/4"},
        {"pool": ["t4", "t4-unsized"], "vram": "1/4"},
        {"pool": ["unsized"], "vram": "1/4"},
        {"pool": ["l4", "t4"], "dedicated": True, "cards": 2, "cpu": 8},
    ],
)
def test_what_is_accepted_keeps_its_order_and_can_be_read_back(profile):
    loaded = settings.load(settings.dump(load(profile)))
    assert loaded.pools_of(loaded.profiles["p"]) == profile["pool"]


@pytest.mark.parametrize(
    ("profile", "said"),
    [
        ({"pool": ["t4", "l4"], "vram": "1/4"}, "p.vram: got 1/4;.* 4 GiB in t4 and 6 GiB in l4"),
        ({"pool": ["t4", "unsized"], "vram": "1/4"}, "pools.unsized.vram is not set"),
        ({"pool": ["l4", "t4"], "vram": "20GiB"}, r"at most 16 GiB.*\(in t4\)"),
        ({"pool": ["t4", "t5"], "vram": "2GiB"}, "p.pool: got 't5'; expected one of t4"),
        ({"pool": ["t4", "t4"], "vram": "2GiB"}, "each pool once"),
        ({"pool": [], "vram": "2GiB"}, "at least one pool"),
        ({"pool": ["t4", "mi210"], "vram": "2GiB"}, "one vendor"),
        ({"pool": ["gaudi", "tpu"], "price": 1}, r"gaudi \(habana.ai\).*one vendor"),
        ({"pool": ["tpu", "tpu4"], "price": 1}, "one kubernetes.count"),
        ({"pool": "t4, l4", "vram": "2GiB"}, r"profiles\.p\.pool: got 't4, l4'"),
        ({"pool": ["t4", "mig"], "vram": "2GiB", "on_demand": True}, "p.on_demand.*places"),
        ({"pool": "t4", "vram": "2GiB", "cards": 2}, "must be dedicated"),
        ({"pool": "t4", "dedicated": True, "cards": 5}, "at most 4, which is max_cards"),
        ({"pool": "t4", "dedicated": True, "cards": 2, "cpu": 9}, "cpu for 2 cards"),
        ({"pool": "mig", "dedicated": True, "cards": 2}, "kubernetes.count"),
        ({"pool": "mi210", "vram": "1/4", "on_demand": True}, "p.on_demand.*AMD"),
        ({"pool": "mi210", "vram": "1/4", "burst": True}, "p.burst.*AMD"),
        ({"pool": "mi210", "vram": "1/4", "environment": {"HSA_CU_MASK": "0:1"}}, "HSA_CU_MASK"),
    ],
)
def test_what_is_refused(profile, said):
    with pytest.raises(UserError, match=said):
        load(profile)


@pytest.mark.parametrize(
    "more", [{"parking": {"enabled": True}}, {"admission": {"compute_overcommit": 2}}]
)
def test_what_amd_lacks_is_refused_unless_another_pool_can_use_it(more):
    with pytest.raises(UserError, match="AMD"):
        settings.load({"pools": {"mi210": POOLS["mi210"]}, **more})
    both = settings.load({"pools": POOLS, **more})
    assert both.overcommit_of(both.pools["mi210"]) == 1


def test_pools_share_a_line_through_any_chain_of_profiles():
    pairs = {"a": ["l4", "mig"], "b": ["t4", "l4"], "c": ["t4-east"]}
    profiles = {key: {"pool": pool, "vram": "1GiB"} for key, pool in pairs.items()}
    loaded = settings.load({"pools": POOLS, "profiles": profiles})
    assert loaded.linked_pools("mig") == ["t4", "l4", "mig"]
    assert loaded.linked_pools("t4-east", "removed") == ["t4-east"]
