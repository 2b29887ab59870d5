from datetime import date, timedelta
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from fracspawner.rules.placement import CardCapacity, PoolCapacity
from fracspawner.rules.prices import Shape, cost, seconds_to_spend
from fracspawner.rules.quota import Schedule, day_end, day_of, day_start
from fracspawner.rules.wallet import CreditGrant, Wallet
from fracspawner.settings import QuotaRow

rates = st.integers(1, 10**9)
zones = st.sampled_from(
    ["UTC", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Africa/Cairo"]
)


@given(rates, st.lists(st.integers(0, 10**6), min_size=2))
def test_splitting_a_lease_does_not_change_its_cost(rate, cuts):
    cuts = sorted([0, *cuts])
    parts = [cost(rate, 0, start, end) for start, end in pairwise(cuts)]
    assert sum(parts) == rate * cuts[-1] // 3600 and min(parts) >= 0


@given(st.integers(1, 10**10), rates)
def test_credits_run_out_in_the_first_second_that_uses_them_up(left, rate):
    seconds = seconds_to_spend(left, rate)
    assert cost(rate, 0, 0, seconds - 1) < left <= cost(rate, 0, 0, seconds)


@given(st.dates(date(2024, 1, 1), date(2028, 12, 31)), zones)
def test_days_meet_without_a_gap(day, zone):
    assert day_of(day_start(day, zone), zone) == day_of(day_end(day, zone) - 1, zone) == day
    assert day_of(day_end(day, zone), zone) == day + timedelta(days=1)


@given(
    st.integers(0, 10**7),
    st.lists(st.tuples(st.integers(0, 10**7), st.integers(1, 2 * 10**9)), max_size=4),
    st.lists(st.integers(0, 10**7)),
)
def test_a_wallet_gives_what_it_has_and_no_more(amount, grants, draws):
    row = QuotaRow.model_validate({"amount": f"{amount}e-6", "until": "2025-09-15"})
    grants = [CreditGrant(number, *grant) for number, grant in enumerate(grants, 1)]
    wallet = Wallet(Schedule([row], "UTC"), 10**9, grants=grants)
    left = amount + sum(grant.left for grant in grants if grant.expires > 10**9)
    for wanted in draws:
        assert sum(part for _, part in wallet.draw(wanted)) == min(wanted, left)
        left -= min(wanted, left)
        assert wallet.left == left


@given(st.lists(st.builds(Shape, st.integers(1, 16000), st.integers(100, 10000)), max_size=40))
def test_packing_promises_no_more_than_a_card_has(shapes):
    pool = PoolCapacity([], CardCapacity(None, 16000, 16000, 10000, 8), can_request=3)
    placed = {}
    for shape in shapes:
        fits = pool.free(shape) > 0
        room = pool.take(shape)
        assert (room is not None) == fits
        if room:
            placed.setdefault(id(room), []).append(shape)
    assert len(placed) <= 3
    for together in placed.values():
        assert len(together) <= 8
        assert sum(shape.vram_mib for shape in together) <= 16000
        assert sum(shape.compute_bp for shape in together) <= 10000
