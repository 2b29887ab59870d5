"""What the service does about slices that hold more VRAM than their ceilings."""

import pytest

PYTHON = {"pid": 57, "name": "python", "vram_mib": 4096}


def alerts(world):
    return [alert.message for card in world.cards() for alert in card.alerts]


def report(world, lease, outside_mib=0, **reading):
    slices = [{"lease_id": lease, **reading}]
    return world.report(world.lease(lease).card, outside_mib=outside_mib, slices=slices)


def test_an_older_agent_gives_only_the_size_and_a_slice_that_stays_over_is_stopped(make_world):
    world = make_world()
    over, brief = world.start("student1"), world.start("student2")
    card = world.lease(over).card

    def read(*sizes):
        pairs = zip((over, brief), sizes, strict=True)
        return world.report(card, slices=[{"lease_id": i, "vram_mib": s} for i, s in pairs])

    assert [order.stop_in_s for order in read(4096, 4096).slices] == [60, 60]
    assert world.status(over).stop.reason == world.status(over).notices[0].kind == "overrun"
    world.wait(30)
    read(4096, 2048)
    assert alerts(world) == [
        "student1 uses the GPU beyond their slice. "
        "The slice is 2 GiB, and its processes took 4 GiB."
    ]
    world.wait(30)
    assert [world.lease(each).end_reason for each in (over, brief)] == ["overrun", None]


def test_what_the_driver_took_stops_nobody_and_is_not_leased(make_world):
    world = make_world()
    lease = world.start("student1", "half")
    orders = report(world, lease, vram_mib=8192 + 1024, counted_mib=8000)
    world.wait(120)
    assert (orders.slices[0].stop_in_s, world.lease(lease).state) == (None, "running")
    assert (alerts(world), world.status(lease).notices) == ([], [])
    assert world.refusal("student2", "half").reason == "nothing_free"
    report(world, lease, outside_mib=None)
    assert world.cards()[0].leasable_mib == 16384 - 1024, "a new agent has read nothing yet"
    report(world, lease, vram_mib=8192 + 20, counted_mib=8000)
    assert world.start("student2", "half")


def test_everyone_is_told_the_process_and_a_new_cause_replaces_the_old(make_world):
    world = make_world()
    lease = world.start("student1")
    report(world, lease, vram_mib=4096)
    world.wait(30)
    process = PYTHON | {"name": "a\nb\x1b[2J\0"}
    orders = report(world, lease, vram_mib=4096, counted_mib=0, without_library=[process])
    assert orders.slices[0].stop_in_s == 30
    status, (alert,) = world.status(lease), alerts(world)
    world.wait(30)
    for text in (status.stop.message, status.notices[0].message, alert):
        assert '"a?b?[2J?" (pid 57) used the GPU without the slice library' in text
    assert '"a?b?[2J?" (pid 57)' in world.status(lease).end_message


def test_a_slice_whose_library_cannot_reach_the_agent_is_not_taken_to_have_none(make_world):
    world = make_world()
    lease = world.start("student1")
    reading = {"vram_mib": 4096, "counted_mib": 0, "without_library": [PYTHON]}
    world.beat(lease, vram_used_mib=1900)
    assert report(world, lease, **reading).slices[0].stop_in_s is None
    world.beat(lease, vram_used_mib=0)
    assert report(world, lease, **reading).slices[0].stop_in_s == 60


def test_an_alert_is_cleared_though_the_service_restarted_meanwhile(make_world):
    world = make_world()
    lease = world.start("student1")
    report(world, lease, vram_mib=4096)
    world.restart()
    assert alerts(world)
    report(world, lease, vram_mib=100)
    assert not alerts(world)


@pytest.mark.parametrize(
    ("admission", "context_mib", "reserve_mib"),
    [({}, 100, 512), ({}, 415, 512), ({}, 520, 640), ({"reserve": "256MiB"}, 520, 256)],
)
def test_the_default_reserve_holds_the_probe_and_a_card_still_divides_evenly(
    make_world, admission, context_mib, reserve_mib
):
    pools = {"t4": {"vram": "16896MiB", "max_cards": 1}}
    world = make_world({"fleet": "kubernetes", "pools": pools, "admission": admission})
    leases = [world.admit(user, "half") for user in ("student1", "student2")]
    world.report(world.cards()[0].id, card=world.reading(0), context_mib=context_mib)
    (card,) = world.cards()
    assert (card.leasable_mib, card.slices) == (16896 - reserve_mib, len(leases))
    assert card.leasable_mib - 256 < card.leased_mib <= card.leasable_mib
