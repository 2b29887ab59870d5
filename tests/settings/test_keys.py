"""One secret, and the keys that come from it."""

import random
import stat

import pytest

from fracspawner.keys import SECRET_VARIABLE, Keys


@pytest.fixture(autouse=True)
def no_secret_in_the_environment(monkeypatch):
    monkeypatch.delenv(SECRET_VARIABLE, raising=False)


def test_the_secret_is_made_once_and_is_private(tmp_path):
    state = tmp_path / "var" / "state"
    keys = Keys.load(state)
    assert Keys.load(state) == keys != Keys.load(tmp_path / "other")
    assert len(keys.secret) == 64
    assert [path.name for path in state.iterdir()] == ["secret"]
    assert stat.S_IMODE(state.stat().st_mode) == 0o700
    assert stat.S_IMODE((state / "secret").stat().st_mode) == 0o600
    assert keys.secret not in repr(keys)


def test_the_environment_wins_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.setenv(SECRET_VARIABLE, "given")
    assert Keys.load(tmp_path) == Keys("given")
    assert not list(tmp_path.iterdir())


def test_a_secret_written_by_hand_may_end_with_a_line_break(tmp_path):
    (tmp_path / "secret").write_text("given\n")
    assert Keys.load(tmp_path) == Keys("given")


def test_keys_stay_the_same_across_releases():
    """Running agents and servers hold them. `openssl dgst -sha256 -hmac secret` gives these."""
    keys = Keys("secret")
    assert keys.spawner == "3f5bf1b05cbe89d770fc86be5e4107172bb478f7b4a9dc5024510234a8a1ec12"
    assert keys.card("1") == "18b482fa4df3377b26c9ace07e089284556f2f77db05b55ed9e05f53064b5fb9"
    assert keys.lease("1") == "e04a251dd53235c0b1a0f066834e5d795023b38e6d98176741fc3167dfcabd40"


def test_no_two_purposes_or_secrets_share_a_key():
    chance = random.Random(4)
    pieces = ["card", "lease", "spawner", ":", "1", "0", " ", "é", "\x00"]
    ids = {"".join(chance.choices(pieces, k=chance.randrange(5))) for _ in range(2000)}
    found = []
    for keys in (Keys("one"), Keys("two")):
        found += [keys.spawner, *map(keys.card, ids), *map(keys.lease, ids)]
    assert len(set(found)) == len(found)
