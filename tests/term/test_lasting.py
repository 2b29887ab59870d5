"""How long credits last, as the service, the spawn page and its script each work it out."""

import pytest

from fracspawner.spawner.form.tiles import tiles_of
from tests.service.test_money import grant
from tests.spawner.test_figures import in_javascript
from tests.support.world import HOUR, course


@pytest.mark.parametrize(
    ("terms", "given", "hours"),
    [
        ({}, None, [13, 7.5]),
        ({}, {"amount": 1, "expires": "2025-09-20"}, [23, 10]),
        ({}, {"amount": 50, "expires": "2025-09-10T12:00Z"}, [13, 8.5]),
        ({"budget": 1}, None, [10, 2.5]),
    ],
)
def test_credits_last_no_longer_than_until_they_lapse(make_world, terms, given, hours):
    """Three credits lapse in 13 h. The slice costs 0.10 an hour, or 0.40 at four times the size."""
    quota = [{"amount": 3, "until": "2025-09-10", "reset": True}]
    profiles = {"cpu": {}, "own": {"vram": {"min": "1GiB", "max": "4GiB", "default": "1GiB"}}}
    settings = {"profiles": profiles, "prices": {"vram_gib_hour": 0.1}}
    courses = {"dl101": course(quota=quota, **terms)}
    world = make_world({**settings, "courses": courses}, now="2025-09-10T11:00")
    if given:
        grant(world, user="student1", **given)
    [offer] = world.offer("student1").courses
    profile, seconds = offer.profiles[1], [each * HOUR for each in hours]
    assert profile.lasts_s == seconds[0]
    tiles = [tiles_of(offer, {"profile": "own", "vram": size})[1] for size in ("1GiB", "4GiB")]
    assert [tile.lasts_s for tile in tiles] == seconds
    calls = [[profile.model_dump(mode="json"), {"vram": mib}, False] for mib in (1024, 4096)]
    assert [each["lastsS"] for each in in_javascript("previewPrice", calls)] == seconds
