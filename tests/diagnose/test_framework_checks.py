"""How the doctor judges a framework. tests/frameworks runs these checks on the real ones."""

import pytest

from fracspawner.diagnose.doctor.frameworks import judge
from fracspawner.diagnose.doctor.outcome import Failed
from fracspawner.units import MIB

CEILING = 1124 * MIB
SOUND = {
    "version": "2",
    "taken": 1024 * MIB,
    "refused": True,
    "sum": 1000,
    "totals": {"total": CEILING},
}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"refused": False, "taken": 1536 * MIB}, "it took 1,536 MiB with room for 1,024 MiB"),
        ({"taken": 1088 * MIB}, "it took 1,088 MiB"),
        ({"taken": 64 * MIB}, "it was refused at 64 MiB"),
        ({"sum": 0}, "a thousand ones added up to 0"),
        ({"totals": {"total": 15360 * MIB}}, "total gives 15,360 MiB, not 1,124 MiB"),
    ],
)
def test_what_is_wrong_is_named(change, said):
    with pytest.raises(Failed, match=said):
        judge(SOUND | change, CEILING, computes=True)


@pytest.mark.parametrize(("total", "computes"), [(1000, True), (0, False)])
def test_a_sum_counts_only_on_a_card_that_computes(total, computes):
    said = judge(SOUND | {"sum": total}, CEILING, computes=computes)
    assert said == "version 2 ran out of memory at 1,024 MiB of 1,024 MiB"
