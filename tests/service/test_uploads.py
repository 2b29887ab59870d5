"""An upload may be large only in its strings."""

import json
import tracemalloc

import pytest

from fracspawner.errors import Refused
from fracspawner.service.api.limits import check_upload

BULKY = {
    "keys": b"{" + b'"unknown":0,' * 1_000_000 + b'"last":0}',
    "lists": b'{"text":[' + b"[]," * 4_000_000 + b"[]]}",
    "lists in UTF-16": ('["∀",' + "[]," * 10**6 + '"∀"]').encode("utf-16"),
    "keys after a long string": b'{"text":"'
    + b"a" * 10**6
    + b'\\\\",'
    + b'"":0,' * 10**5
    + b'"":0}',
}


@pytest.mark.parametrize("kind", BULKY)
def test_bulky_json_is_refused_without_being_built(kind):
    tracemalloc.start()
    try:
        with pytest.raises(Refused, match="too many keys or values"):
            check_upload(BULKY[kind])
        assert tracemalloc.get_traced_memory()[1] < 2 * len(BULKY[kind])
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("line", ["student1\n", '"Doe, J.",{x}:[1],\\\n', "Zoë\t\\"])
def test_a_long_pasted_list_passes_whatever_it_holds(line):
    assert (
        check_upload(json.dumps({"text": line * 200_000, "add_only": True}, indent=8).encode())
        is None
    )
