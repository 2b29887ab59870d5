"""A share of an AMD card is a set of compute units that no other slice has."""

import random
from contextlib import closing

import pytest

from fracspawner.messages.agent import CardReading
from fracspawner.rules.compute_units import choose, least_share_bp, parse, write
from fracspawner.service.admission import starting
from fracspawner.service.leases import lifecycle
from tests.support.world import World

MI210, RADEON, MI300X = (104, 1), (60, 2), (304, 8)


@pytest.mark.parametrize(
    ("card", "share_bp", "taken", "units"),
    [
        (MI210, 2500, [], "0-25"),
        (MI210, 2500, ["0-25", "52-77"], "26-51"),
        (MI210, 5000, ["26-51"], "0-25,52-77"),
        (MI210, 100, ["0"], "1"),
        (MI210, 10000, [], "0-103"),
        (RADEON, 2500, [], "0-13"),
        (RADEON, 3333, ["0-19"], "20-39"),
        (RADEON, 100, ["0-1"], "2-3"),
        (MI300X, 2500, [], "0-71"),
        (MI300X, 100, ["0-71"], "72-79"),
        # With none free, it is still masked, and to those that the fewest have.
        ((8, 2), 2500, ["0-7", "0-3"], "4-5"),
    ],
)
def test_the_units_of_a_share(card, share_bp, taken, units):
    assert choose(*card, share_bp, taken) == units == write(parse(units))


@pytest.mark.parametrize("card", [MI210, RADEON, MI300X, (32, 2)])
def test_admitted_shares_never_overlap_in_any_order_of_starts_and_stops(card):
    rng, (size, step), running = random.Random(1), card, []
    for _ in range(600):
        share_bp = rng.choice([100, 104, 333, 1250, 2500, 3333, 5000, rng.randint(100, 10000)])
        counted_bp = max(share_bp, least_share_bp(*card))
        if counted_bp + sum(bp for bp, _ in running) > 10000:
            running.pop(rng.randrange(len(running)))
            continue
        text = choose(*card, share_bp, [units for _, units in running])
        units = parse(text)
        assert not any(units & parse(other) for _, other in running)
        assert max(units) < size and len(units) == step * len({unit // step for unit in units})
        assert len(units) > size * share_bp / 10000 - step
        running.append((counted_bp, text))


class AmdWorld(World):
    def reading(self, number, vram_mib=16896):
        units = {"compute_units": 16, "compute_unit_step": 2}
        return CardReading(
            uuid=f"GPU-{number}", model="R", vram_mib=vram_mib, vendor="amd", **units
        )

    def units(self, lease_id):
        return self.on_lease(lease_id, starting.grant_of, self.keys).place.compute_units


def amd_world(folder, **settings):
    profiles = {
        "cpu": {},
        "tiny": {"vram": "1GiB", "compute": 1},
        "small": {"vram": "2GiB", "compute": 25},
        "most": {"vram": "2GiB", "compute": 75},
        "whole": {"dedicated": True},
    }
    pools = {"amd": {"vendor": "amd", "vram": "16896MiB"}}
    return closing(AmdWorld(folder, {"pools": pools, "profiles": profiles, **settings}))


def test_units_are_stored_and_come_back_only_when_the_processes_have_gone(tmp_path):
    with amd_world(tmp_path) as world:
        first, second = world.start("student1"), world.admit("student2", lease_id="a" * 32)
        world.restart()
        assert world.admit("student2", lease_id="a" * 32) == second
        assert (world.units(first), world.units(second)) == ("0-3", "4-7")
        world.on_lease(first, lifecycle.stop, lifecycle.Cause.IDLE)
        assert world.units(world.start("student3")) == "8-11"
        world.release(first)
        assert world.units(world.start("student4")) == "0-3"


def test_a_tiny_share_takes_a_whole_group_of_the_card(tmp_path):
    with amd_world(tmp_path) as world:
        world.start("student1", "most")
        tiny = [world.start(user, "tiny") for user in ("student2", "student3")]
        assert [world.units(each) for each in tiny] == ["12-13", "14-15"]
        assert world.status(tiny[0]).compute_percent == 12.5
        world.refusal("student4", "tiny")
        world.refusal("student4", "tiny", wait=True)
        world.release(tiny[0])
        assert world.units(world.start("student4", "tiny")) == "12-13"


def test_a_start_that_waits_for_its_card_gets_units_when_that_is_read(tmp_path):
    with amd_world(tmp_path, fleet="kubernetes") as world:
        leases = [world.admit("student1"), world.admit("student2")]
        assert world.units(leases[0]) is None
        world.bring_cards()
        assert sorted(map(world.units, leases)) == ["0-3", "4-7"]


@pytest.mark.parametrize(("profile", "pacing"), [("whole", True), ("small", False)])
def test_a_lease_with_no_share_has_no_mask(tmp_path, profile, pacing):
    with amd_world(tmp_path, sharing={"pacing": pacing}) as world:
        assert world.units(world.start("student1", profile)) is None
