"""A size, a duration and a price read the same from Python as from the browser's units.js."""

import json
import random
import subprocess
from pathlib import Path

import pytest

from fracspawner import units
from fracspawner.messages.spawner import CourseOffer
from fracspawner.spawner.form.tiles import tiles_of
from tests.spawner.offers import dial, gpu
from tests.support import needs

SIZES = {
    0: "0 MiB",
    512.5: "513 MiB",
    1023: "1023 MiB",
    1152: "1.13 GiB",
    1536: "1.5 GiB",
    1802: "1.76 GiB",
    10240: "10 GiB",
    1000 * 1024: "1000 GiB",
    1536 * 1024: "1.5 TiB",
}
DURATIONS = {
    -5: "0 s",
    59.9: "59 s",
    90: "1 min 30 s",
    3601: "1 h",
    5459: "1 h 30 min",
    86460: "1 d",
    26.5 * 3600: "1 d 2 h",
}
CREDITS = {
    0: "0.00",
    -0.00001: "0.00",
    0.03125: "0.0313",
    0.125: "0.125",
    0.1875: "0.1875",
    0.2: "0.20",
    0.1 + 0.2: "0.30",
    -1.5: "-1.50",
    1200: "1,200.00",
}
FORMATS = {
    "formatSize": (units.format_size, SIZES),
    "formatDuration": (units.format_duration, DURATIONS),
    "formatCredits": (units.format_credits, CREDITS),
}
DIALS = [dial("vram", 1024, 8192, 2048, 0.1 / 1024), dial("cpu", 0.5, 4, 1, 0.02)]
# Changes to a profile at 0.20 an hour, for which the credits last 6 h, and what is then shown.
PREVIEWS = [
    ({}, {}, False, "0.20", 21600),
    ({}, {"vram": 1920}, False, "0.1875", 23040),
    ({}, {"vram": 4096, "cpu": 3.5}, False, "0.45", 9600),
    ({}, {"vram": 1920}, True, "0.2813", 15360),
    ({"priority_factor": None}, {}, True, "0.20", 21600),
    ({"lasts_s": None}, {"cpu": 2}, False, "0.22", None),
    ({"price": 0.1}, {"vram": 1024}, False, "0.00", None),
]


def in_javascript(function, calls):
    """The answers of a function of units.js to these lists of arguments."""
    source = Path(units.__file__).with_suffix(".js").read_text()
    source += f"console.log(JSON.stringify({json.dumps(calls)}.map(each => {function}(...each))))"
    command = [needs.program("node"), "--input-type=module"]
    done = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", FORMATS)
def test_both_write_the_table(name):
    write, cases = FORMATS[name]
    assert {value: write(value) for value in cases} == cases
    assert in_javascript(name, [[value] for value in cases]) == list(cases.values())


@pytest.mark.parametrize("name", FORMATS)
def test_both_write_other_values_alike(name):
    chance = random.Random(1)
    values = [chance.randrange(3_000_000) / chance.choice([1, 8, 1000, 10**5]) for _ in range(3000)]
    assert in_javascript(name, [[value] for value in values]) == list(map(FORMATS[name][0], values))


@pytest.mark.parametrize(("changes", "amounts", "priority", "price", "lasts_s"), PREVIEWS)
def test_both_preview_the_same_price(changes, amounts, priority, price, lasts_s):
    profile = gpu("own", "Your own size", 2048, 0.2, dials=DIALS, can_wait=True) | changes
    course = CourseOffer.model_validate({"course": "dl101", "name": "DL", "profiles": [profile]})
    saved = {key: f"{value}MiB" if key == "vram" else value for key, value in amounts.items()}
    [tile] = tiles_of(course, {"profile": "own", "priority": priority, **saved})
    assert (units.format_credits(tile.price), tile.lasts_s) == (price, lasts_s)
    assert in_javascript("previewPrice", [[profile, amounts, priority]]) == [
        {"price": tile.price, "lastsS": lasts_s}
    ]
