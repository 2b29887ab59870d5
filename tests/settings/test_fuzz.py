"""Any file gives settings that read back the same, or a refusal. FUZZ_ROUNDS searches longer."""

import copy
import json
import os
import random
from collections import Counter
from pathlib import Path

import pytest

from fracspawner.settings import SettingsError, dump, load, read_yaml

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1500))
EXAMPLE = Path(__file__).parent / "example.yaml"
COMPLETE = load(EXAMPLE).model_dump(mode="json")  # every key, with its default
VALUES = [
    *(None, True, False, 0, 1, -1, 0.5, 1e308, 10**30, float("nan"), float("inf")),
    *("", " ", "0", "1", "never", "2GiB", "90m", "1/8", "1/0", "25%", "t4", "cpu", "2027-09-15"),
    *("9999-12-31", "Europe", "a/b", "\x00", "\ud800", "é💻", "x" * 600),
    *([], [None], ["cpu"], [[]], [{}], {}, {"": 1}, {1: 2}, {None: {}}, {"weekly": 1}),
    *({"min": 1, "max": 2}, {"min": [], "max": {}}, {"\ud800": {}}),
]
PIECES = [
    *":-,[]{}#&*!|>?%@`'\"\\\t\n\r \x00\x85\xa0\ufeff=~.09",
    *(": ", "\n  ", "---\n", "<<: ", "&a ", "*a", "? ", '"\\ud800"', '"\\Uffffffff"'),
    *(f"!!{tag} " for tag in ("int", "float", "bool", "set", "map", "binary", "timestamp", "omap")),
]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def wrong_values(chance, _):
    data = copy.deepcopy(COMPLETE)
    for node, key in chance.sample(list(places(data)), chance.randint(1, 2)):
        node[key] = copy.deepcopy(chance.choice(VALUES))
    return data


def damaged_file(chance, path):
    data = bytearray(EXAMPLE.read_bytes())
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data))
        if chance.random() < 0.5:
            at = data.find(b": ", at) + 2
        piece = chance.choice(PIECES).encode()
        new = chance.choice([piece, piece, piece, b"", chance.randbytes(1)])
        data[at : at + chance.choice([0, 0, 1, 5])] = new
    path.write_bytes(data)
    return path


def outcome(source, path):
    try:
        settings = load(source)
    except SettingsError as error:
        assert 0 < len(str(error).encode()) < 10_000
        return "refused"
    path.write_text(json.dumps(dump(settings)))  # as the hub hands them to the service
    assert load(path) == settings
    return "read"


@pytest.mark.parametrize(("make", "rounds"), [(wrong_values, ROUNDS), (damaged_file, ROUNDS // 3)])
def test_any_input_gives_settings_or_a_clear_error(make, rounds, tmp_path):
    outcomes = Counter()
    for seed in range(rounds):
        source = make(random.Random(seed), tmp_path / "given.yaml")
        try:
            outcomes[outcome(source, tmp_path / "dumped.json")] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert outcomes["read"] and outcomes["refused"]


def test_a_misspelt_key_is_an_error_wherever_it_is():
    data = read_yaml(EXAMPLE)
    named = [data[section] for section in ("pools", "profiles", "funds", "courses")]
    for node, key in list(places(data)):
        if isinstance(node, dict) and not any(node is names for names in named):
            node[key + "x"] = node.pop(key)
            with pytest.raises(SettingsError, match=f"did you mean {key}\\?|keys min, max"):
                load(data)
            node[key] = node.pop(key + "x")
