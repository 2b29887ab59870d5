"""Sizes, durations, shares, cores and credits, as people write them."""

import random

import pytest

from fracspawner import units

SIZE, DURATION = units.parse_size_mib, units.parse_duration_s
PERCENT, CREDITS, CORES = units.parse_percent_bp, units.parse_credits_micro, units.parse_cpu_milli
# Each parser, and the most that it gives.
PARSERS = {
    SIZE: units.MAX_SIZE_MIB,
    DURATION: units.MAX_DURATION_S,
    PERCENT: units.WHOLE_CARD_BP,
    CREDITS: units.MAX_CREDITS * units.MICRO,
    CORES: 4_096_000,
}


@pytest.mark.parametrize(
    ("parse", "expected", "spellings"),
    [
        (SIZE, 2048, ["2GiB", "2 GB", "2Gi", "2048MiB", "2g", " 2.0 gib ", "2\xa0GB", "2097152K"]),
        (SIZE, 512, ["0.5GiB", ".5G", "512M"]),
        (SIZE, 1024**2, ["1TiB"]),
        (SIZE, 0, [0, "0", "0GiB"]),
        (
            DURATION,
            5400,
            ["90m", "1h30m", "1 h 30 min", "1.5 Hours", "1 hour, 30 minutes", "5400s"],
        ),
        (DURATION, 8 * 86400, ["1w1d", "8 days"]),
        (DURATION, 0, [0, "0s"]),
        (PERCENT, 1250, [12.5, "12.5", "12.5%", "12.5 %"]),
        (PERCENT, 10_000, [100]),
        (CREDITS, 290_000, [0.29, "0.29", "29e-2"]),
        (CREDITS, 300_000, [0.1 + 0.2]),
        (CREDITS, 1, [1e-6]),
        (CORES, 500, [0.5, "0.5", "500m"]),
        (CORES, 10, [0.01, "10m"]),
    ],
)
def test_spellings(parse, expected, spellings):
    assert [parse(text) for text in spellings] == [expected] * len(spellings)


@pytest.mark.parametrize(
    ("parse", "message", "values"),
    [
        (SIZE, "with its unit", [2, 2048, "2.5", "GiB", "-2GiB", "1,5GB", "2 GiB each", "1e3M"]),
        (SIZE, "from 1 MiB", ["512K", "65TiB"]),
        (DURATION, "with its unit", [90, "1h30", "1:30", "m", "-5m", "1,5h", "500ms", "1 month"]),
        (DURATION, "from one second", ["0.5s", "9999w"]),
        (PERCENT, "from 1 to 100", [0, 0.25, 101, "1/4", "25%%"]),
        (CREDITS, "number of credits", [-1, "1,200", "$5", 10**9 + 1, "1e999999999"]),
        (CREDITS, "at least 0.000001", [1e-9, "1e-999999999"]),
        (CORES, "number of cores", [0, "5m", 4097, "2Gi", "1e999999999"]),
    ],
)
def test_refusals(parse, message, values):
    for value in values:
        with pytest.raises(ValueError, match=message):
            parse(value)


@pytest.mark.parametrize("parse", PARSERS)
def test_what_is_no_quantity_is_refused(parse):
    for value in (None, True, False, "", [], {}, b"2", float("nan"), "sNaN", "inf", 10**5000):
        with pytest.raises(ValueError, match=r"^expected"):
            parse(value)


def test_a_value_in_a_message_is_short_however_large_it_is():
    nested = ["x"]
    for _ in range(40):
        nested = [nested] * 9
    assert units.shown("2 GB") == "'2 GB'"
    assert all(len(units.shown(value)) <= 60 for value in ("x" * 10**6, 10**5000, nested))


@pytest.mark.parametrize("parse", PARSERS)
def test_any_text_gives_a_bounded_integer_or_says_what_was_expected(parse):
    chance = random.Random(2)
    pieces = [*"00112599..  ,-+_%/eEmhsdwGKT\n\x00\xa0٣²K", "iB", "GiB", "min", "nan", "9" * 16]
    accepted = 0
    for _ in range(10_000):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 6)))
        try:
            number = parse(text)
        except ValueError as error:
            assert str(error).startswith("expected"), text
        else:
            assert type(number) is int and 0 <= number <= PARSERS[parse], text
            accepted += 1
    assert accepted > 50


def test_amounts_are_read_exactly():
    chance = random.Random(3)
    for _ in range(2000):
        hours, minutes, micro = (
            chance.randrange(999),
            chance.randrange(60),
            chance.randrange(10**15),
        )
        assert DURATION(f"{hours}h{minutes}m") == hours * 3600 + minutes * 60
        assert DURATION(units.format_duration(minutes * 61)) == minutes * 61
        assert SIZE(f"{hours / 8}GiB") == hours * 128
        assert CREDITS(micro / units.MICRO) == micro
