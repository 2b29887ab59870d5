"""The helper on which the tests of shares rest must be able to fail."""

from itertools import chain, cycle, repeat

import pytest

from tests.agent.settling import settle


def settle_at_25(series, **options):
    settle(iter(series).__next__, lambda percent: abs(percent - 25) < 6, **options)


@pytest.mark.parametrize(
    "period", [[25, 50], [0, 25, 50, 25], [25, 25, 0], [25, 25, 25, 100], [0] * 9 + [25]]
)
def test_a_share_that_oscillates_fails(period):
    with pytest.raises(AssertionError, match="swings"):
        settle_at_25(cycle(period))


def test_a_share_that_swings_for_long_is_not_saved_by_a_lucky_run():
    with pytest.raises(AssertionError, match="swings"):
        settle_at_25(chain([25, 50] * 3, repeat(25)))


def test_a_share_that_never_fits_fails():
    with pytest.raises(AssertionError, match="had not settled"):
        settle_at_25(repeat(50), timeout_s=0)


@pytest.mark.parametrize("start", [[], [100, 70, 40], [25, 10, 25, 25, 10, 10]])
def test_a_share_may_take_time_to_settle_and_a_stall_may_spoil_a_sample(start):
    settle_at_25(chain(start, repeat(25)))
