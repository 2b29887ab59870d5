import pytest

from fracspawner.rules.accounts import Known, compare, is_another_hub

A, B, C = (f"2025-09-01T09:00:00.00000{n}Z" for n in (1, 2, 3))
WHOLE, LATER = "2025-09-01T09:00:00Z", "2026-01-01T00:00:00.5Z"


def outcome(people, listing):
    found = compare([Known(number, *each) for number, each in enumerate(people)], listing)
    told = [f"{each.login} missing" for each in found.missing]
    told += [f"{each.login} displaced" for each in found.displaced]
    told += [f"{each.login} is {login}" for each, login in found.moved.items()]
    return sorted(told + [f"bind {login}" for login in found.to_bind])


@pytest.mark.parametrize(
    ("people", "listing", "expected"),
    [
        ([("a", A)], {"a": A, "stranger": B}, []),
        ([("a", None)], {}, []),
        ([("a", None)], {"a": A}, ["bind a"]),
        ([("a", A)], {"a": None}, []),
        ([("a", A)], {"b": A}, ["a is b"]),
        ([("a", A), ("b", None)], {"b": A}, ["a is b"]),
        ([("a", A), ("b", B)], {"a": B, "b": A}, ["a is b", "b is a"]),
        ([("a", A)], {"a": B, "b": A}, ["a is b"]),
        ([("a", A)], {}, ["a missing"]),
        ([("a", A)], {"a": B}, ["a displaced", "a missing"]),
        ([("a", A, True)], {}, []),
        ([("a", A, True)], {"a": B}, ["a displaced"]),
        ([("a", A, True)], {"a": A}, ["a is a"]),
        # With MySQL, accounts that were made together have one time.
        ([("a", None)], {"a": WHOLE, "b": WHOLE}, ["bind a", "bind b"]),
        ([("a", WHOLE), ("b", WHOLE)], {"b": WHOLE}, ["a missing"]),
        ([("a", WHOLE), ("b", WHOLE)], {"b": WHOLE, "c": WHOLE}, ["a is c"]),
        ([("a", WHOLE), ("b", WHOLE)], {"c": WHOLE}, ["a missing", "b missing"]),
    ],
)
def test_people_are_matched_with_accounts(people, listing, expected):
    assert outcome(people, listing) == expected


def test_a_hub_is_another_only_if_none_of_its_accounts_is_old():
    people = [Known(1, "a", A), Known(2, "b", B), Known(3, "c", C)]
    assert is_another_hub(people, {"a": LATER})
    assert not is_another_hub(people, {"a": LATER, "admin": WHOLE})
    assert not is_another_hub(people[:1], {"a": LATER})
