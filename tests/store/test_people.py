"""All that is a person's hangs on their id, not on their login."""

from sqlalchemy import update

from fracspawner.store.tables import PersonRow
from tests.support.world import HOUR, course


def test_a_login_changes_in_one_row(make_world):
    world = make_world({"courses": {"dl101": course(quota=[{"amount": 1, "until": "2025-12-01"}])}})
    world.run("student1", HOUR)
    running = world.start("student1")
    renamed = update(PersonRow).where(PersonRow.login == "student1").values(login="zoë")
    world.write(lambda tx: tx.db.execute(renamed))
    assert (world.balance("zoë").remaining, world.lease(running).user) == (0.88, "zoë")
    assert world.balance("student1").spent == 0
    assert world.refusal("student1").reason == "forbidden_profile"
    world.release(running)
    assert world.start("zoë")
