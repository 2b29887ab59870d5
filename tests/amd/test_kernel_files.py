"""Finding AMD cards in the kernel's files, with kinds of card that the simulator does not build."""

import asyncio
import re
import shutil

import pytest

from fracspawner import settings, simulator
from fracspawner.agent import kfd as served
from fracspawner.agent.readings import CardError
from fracspawner.backends.local.fleet import LocalFleet
from fracspawner.gpu import kfd
from fracspawner.simulator import AmdCard, Card


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = simulator.create(tmp_path / "cards", [AmdCard(), AmdCard(), Card()])
    for name, value in machine.environment().items():
        monkeypatch.setenv(name, value)
    return machine


def rebuild(card, **properties):
    path = card.node / "properties"
    for name, value in properties.items():
        path.write_text(re.sub(rf"(?m)^{name} .*", f"{name} {value}", path.read_text()))


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({}, ("gfx90a", 104, 1)),
        ({"gfx_target_version": 110001, "simd_count": 120, "simd_per_cu": 2}, ("gfx1101", 60, 2)),
        ({"gfx_target_version": 90402, "simd_count": 1216, "num_xcc": 8}, ("gfx942", 304, 8)),
    ],
)
def test_each_architecture_has_its_own_groups(machine, properties, expected):
    rebuild(kfd.cards()[0], **properties)
    card = kfd.cards()[0]
    assert (card.gfx_name, card.compute_units, card.compute_unit_step) == expected


def test_a_card_with_no_name_of_its_own_is_looked_up(machine):
    device = kfd.on_machine("/sys/class/drm/renderD128/device")
    (device / "product_name").unlink()
    assert kfd.cards()[0].model == "AMD gfx90a"
    (device / "revision").write_text("0xc1\n")
    (names := kfd.on_machine("/usr/share/libdrm/amdgpu.ids")).parent.mkdir(parents=True)
    names.write_text("# A list\n\n1.0.0\n740F,\tC0,\tAnother\n740F,\tC1,\tThis, the right one\n")
    assert kfd.cards()[0].model == "This, the right one"


def test_cards_that_cannot_be_sliced_say_why(machine):
    first, second = kfd.cards()
    rebuild(second, unique_id=0)
    cards, problems = served.survey()
    assert [card.uuid for card in cards] == [first.uuid] and "no unique id" in problems[0]
    rebuild(second, unique_id=int(first.uuid[4:], 16))
    cards, problems = served.survey()
    assert not cards and "partitioned" in problems[0]


def test_a_holder_serves_the_card_whose_device_it_has(machine):
    with pytest.raises(CardError, match="exactly one card, and sees 2"):
        served.open_card(None)
    kfd.on_machine("/dev/dri/renderD128").unlink()
    card = served.open_card(None)
    assert card.reading.uuid == machine.amd_cards[1].uuid
    machine.amd_cards[0].lose()
    assert card.sample().used_bytes == 0, "another card's loss numbers the nodes anew"
    kfd.on_machine("/sys/class/drm/renderD129/device/mem_info_vram_used").unlink()
    with pytest.raises(CardError, match="does not give the memory") as raised:
        card.sample()
    assert not raised.value.lost


def test_one_vendors_broken_driver_loses_no_card_and_hides_no_other(machine, tmp_path):
    fleet = LocalFleet(settings.load({"service": {"state_dir": str(tmp_path)}}), "/")

    def vendors():
        found = asyncio.run(fleet.discover())
        return found and sorted(card.vendor for card in found)

    assert vendors() == ["amd", "amd", "nvidia"]
    shutil.rmtree(kfd.cards()[0].node / "mem_banks")
    assert vendors() is None, "the service may hold those cards"
    asyncio.run(fleet.sync([]))
    assert vendors() == ["nvidia"]
