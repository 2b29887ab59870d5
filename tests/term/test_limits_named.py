"""A refusal, a warning or a stop names the limit that was met, and who can lift it."""

import pytest

from fracspawner.service.cards import inventory
from tests.support.residents import PROFILES, Residents
from tests.support.world import HOUR, MINUTE, course


def shared(budget, fund):
    terms = course(budget=budget, fund="faculty", quota=[{"amount": 50, "until": "2026-01-01"}])
    return {"funds": {"faculty": {"amount": fund}}, "courses": {"dl101": terms}}


def with_credits(amount):
    return {"courses": {"dl101": course(quota=[{"amount": amount, "until": "2026-01-01"}])}}


def tiles(world):
    return {each.profile: each for each in world.offer("student1").courses[0].profiles}


@pytest.mark.parametrize(
    ("given", "named", "other"),
    [(shared(100, 1), "fund", "budget"), (shared(1, 100), "budget", "fund")],
)
def test_an_empty_fund_is_told_from_an_empty_budget(make_world, given, named, other):
    world = make_world(given)
    lease = world.start("student1", "whole")
    world.wait(28 * MINUTE)
    warning = world.status(lease).stop.message
    world.wait(HOUR)
    world.release(lease)
    offer, refusal = world.offer("student1"), world.refusal("student1")
    for said in (warning, offer.last_run.message, refusal.message):
        assert named in said and other not in said and "Only an admin can" in said
    assert (offer.last_run.reason, refusal.reason) == ("budget", "no_budget")
    assert (offer.courses[0].remaining, offer.courses[0].limited_by) == (0, named)


def test_a_slice_on_demand_is_released_for_its_fund(make_world):
    world = make_world({"profiles": PROFILES, **shared(100, 1)})
    agents = Residents(world, None)
    home = agents.attach("student1")
    agents.wait(900)
    assert world.status(home).on_demand.release.message.startswith("The course's fund runs out")
    agents.wait(110)
    assert agents.gate(home).message == (
        "Your slice was released. The course's fund ran out. Only an admin can add to it."
    )


def test_both_are_named_when_both_are_empty(make_world):
    assert (
        make_world(shared(0, 0))
        .refusal("student1")
        .message.startswith(
            "The budget of dl101 is used up. The fund faculty, which dl101 draws on, is used up. "
            "Only an admin can raise them"
        )
    )


def test_a_fund_that_can_pay_for_a_cheaper_profile_is_not_called_used_up(make_world):
    offered = tiles(make_world(shared(100, 0.02)))
    assert "has too little left for" in offered["whole"].refusal
    assert offered["small"].refusal is None


@pytest.mark.parametrize(
    ("amount", "advice"),
    [
        (0, "You have no credits left in dl101. Your instructor can give you more."),
        (0.0001, "of any paid profile. Your instructor can give you more."),
        (0.02, "of this profile. Pick a cheaper one"),
    ],
)
def test_a_cheaper_profile_is_advised_only_if_one_can_be_paid_for(make_world, amount, advice):
    offered = tiles(make_world(with_credits(amount)))
    assert advice in offered["whole"].refusal
    assert (offered["small"].refusal is None) == ("cheaper" in advice)


@pytest.mark.parametrize("amount", [0, 5])
def test_a_profile_on_demand_says_if_its_code_would_get_no_gpu(make_world, amount):
    tile = tiles(make_world({"profiles": PROFILES, **with_credits(amount)}))["eighth"]
    assert tile.refusal is None
    assert ("no credits left" in (tile.attach_refusal or "")) == (amount == 0)


def test_a_cordon_is_named_in_the_offer_the_refusal_and_the_line(make_world):
    world = make_world(card_count=2)
    first, second = (card.id for card in world.cards())
    world.on_card(first, inventory.cordon)
    assert tiles(world)["small"].closed_cards is None, "nothing is lacking yet"
    world.start("student2", "whole")
    assert tiles(world)["small"].refusal.startswith(
        "No such slice is free now. 1 of 2 cards is cordoned, which only an admin can undo."
    )
    world.on_card(second, inventory.cordon)
    tile, cordoned = (
        tiles(world)["small"],
        "All 2 cards are cordoned, which only an admin can undo.",
    )
    assert (tile.can_wait, tile.estimate_s, tile.closed_cards.all_closed) == (True, None, True)
    for wait, reason in ((False, "nothing_free"), (True, "waiting")):
        refusal = world.refusal("student1", wait=wait)
        assert refusal.reason == reason and refusal.message.startswith(cordoned)


def test_a_card_with_a_fault_is_not_called_full(make_world):
    world = make_world()
    world.report(world.cards()[0].id, error="Xid 79")
    assert world.refusal("student1").message.startswith("The only card is out of service")
