"""The limits file: what Python writes, C reads, and a slice that is broken shows no card."""

import random
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fracspawner import slice as slices
from fracspawner.slice import Limits, SliceError
from fracspawner.slice.limits import parse, render
from fracspawner.units import MAX_SIZE_MIB
from tests.library.building import run
from tests.library.host import SANITIZER_OPTIONS

WORDS = st.from_regex(r"[!-+\--~]{1,127}", fullmatch=True)
LIMITS = st.builds(
    Limits,
    card_uuid=WORDS.filter(lambda word: word != "none"),
    vram_mib=st.integers(1, MAX_SIZE_MIB),
    compute_bp=st.none() | st.integers(1, 10_000),
    context_mib=st.none() | st.integers(0, MAX_SIZE_MIB),
    burst=st.booleans(),
    lease_id=WORDS,
    agent_address=st.sampled_from([None, "unix:/a b", "tcp:127.0.0.1:9", "tcp:[::1]:9"]),
)
OPEN_THE_CARD = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"


@pytest.fixture(scope="module")
def read_in_c(builds, tmp_path_factory):
    build, root = builds("address,undefined"), tmp_path_factory.mktemp("limits")

    def read(*contents):
        folders = [root / str(index) for index in range(len(contents))]
        for folder, content in zip(folders, contents, strict=True):
            folder.mkdir(exist_ok=True)
            (folder / "limits").write_bytes(content)
        program = build.program("limits", linked=False)
        return run(*build.prefix, program, *folders, env=SANITIZER_OPTIONS).splitlines()

    return read


@settings(max_examples=20)
@given(st.lists(LIMITS, max_size=5))
def test_both_readers_read_what_is_written(read_in_c, several):
    texts = [render(limits, "counters") for limits in several]
    assert [parse(text) for text in texts] == [(limits, "counters") for limits in several]
    expected = [f"{limits.vram_mib} {limits.compute_bp or 0}" for limits in several]
    assert read_in_c(*(text.encode() for text in texts)) == expected


def test_a_file_cut_short_anywhere_is_an_error(read_in_c):
    whole = render(Limits("GPU-1", 2048, 2500), "counters").encode()
    assert set(read_in_c(*(whole[:length] for length in range(len(whole))))) == {"error"}


@pytest.mark.parametrize("value", ["", "-1", "25%", "0", "10001", "9" * 30, "9" * 200, " 25"])
def test_a_damaged_share_is_an_error_and_not_no_cap(read_in_c, value):
    whole = render(Limits("GPU-1", 2048, 2500), "counters")
    assert read_in_c(whole.replace("2500", value).encode()) == ["error"]


def test_no_damage_crashes_either_reader(read_in_c):
    choose, contents = random.Random(1), []
    for _ in range(1500):
        content = bytearray(render(Limits("GPU-1", 2048, 2500, 100), "counters").encode())
        for _ in range(choose.randint(1, 3)):
            start = choose.randrange(len(content))
            piece = choose.choice([b"\n", b"=", b"9", b"\0", choose.randbytes(1), b""])
            content[start : start + choose.randrange(3)] = piece * choose.choice([1, 1, 130, 5000])
        contents.append(bytes(content))
    results = read_in_c(*contents)
    assert 100 < results.count("error") < len(results)
    for content, result in zip(contents, results, strict=True):
        try:
            limits = parse(content.decode("latin-1"))[0]
        except SliceError:
            continue
        assert result in ("error", f"{limits.vram_mib} {limits.compute_bp or 0}"), content


@pytest.mark.parametrize(
    ("given_limits", "named"),
    [
        ({"card_uuid": "GPU-1"}, "vram_mib"),
        ({"card_uuid": "GPU-1\nvram_mib=9", "vram_mib": 1}, "card_uuid"),
        ({"card_uuid": "GPU-1,GPU-2", "vram_mib": 1}, "one card"),
        ({"compute_bp": 0}, "compute_bp"),
        ({"agent_address": "tcp:agent.example:80", "lease_id": "1"}, "tcp:IP:PORT"),
        ({"agent_address": "unix:/" + "a" * 107, "lease_id": "1"}, "longer"),
        ({"agent_address": "unix:/a"}, "lease_id"),
    ],
)
def test_limits_that_the_library_could_not_read_are_refused(given_limits, named):
    with pytest.raises(SliceError, match=named):
        Limits(**given_limits)


def test_a_folder_that_the_loader_could_not_use_is_refused(tmp_path):
    with pytest.raises(SliceError, match="cannot preload"):
        slices.prepare(tmp_path / "a b", Limits())


@pytest.mark.parametrize("name", ["limits", "counters"])
def test_a_broken_slice_shows_no_card_and_says_why(host, name):
    own = host.slice()
    (own.folder / name).unlink()
    (own.folder / name).mkdir()
    done = host.attempt(own, Path(sys.executable), "-c", OPEN_THE_CARD)
    assert done.stdout == "100\n"
    assert done.stderr.count("\n") == 1
    assert str(own.folder / name) in done.stderr
    assert host.run(own, Path(sys.executable), "-c", "print(1)") == "1\n"


def test_a_process_finds_its_own_slice(host):
    code = "from fracspawner.slice import current; print(current() and current().limits.vram_mib)"
    assert host.run(host.slice(512), Path(sys.executable), "-c", code) == "512\n"
    assert host.run(None, Path(sys.executable), "-c", code) == "None\n"
