"""A scheduled lab, with a real JupyterLab for each student."""

import pytest

from tests.kubernetes.cluster.tools import until

STUDENTS = [f"student{number}" for number in range(11, 19)]


@pytest.fixture
def booked(empty_hub):
    hub = empty_hub
    course = {"id": "lab101", "instructors": ["instructor"], "budget": 10}
    hub.service("POST", "courses", json=course)
    for user in STUDENTS:
        hub.service("PUT", f"courses/lab101/members/{user}", "instructor", json={})
    hub.start(STUDENTS[0], "cpu", "jupyterlab")
    hub.stop(STUDENTS[0])
    new = {"start": "now", "minutes": 30, "profile": "eighth"}
    booked = hub.service("POST", "courses/lab101/labs", "instructor", json=new)
    yield booked
    # A lab that a failure left on would go on starting its servers.
    hub.call(
        "POST", f"services/fracspawner/api/courses/lab101/labs/{booked['id']}/end", "admin", json={}
    )


def test_a_lab_of_eight_starts_on_one_card_and_leaves_nothing(hub, booked):
    assert (booked["seats"], booked["cards"]) == (8, 1)
    lab = f"courses/lab101/labs/{booked['id']}"

    def all_are_ready():
        seats = hub.service("GET", f"{lab}/seats", "instructor")["seats"]
        assert not [seat for seat in seats if seat["state"] == "failed"]
        return [seat["state"] for seat in seats] == ["ready"] * 8

    until("eight seats", all_are_ready, 400)
    assert [card["slices"] for card in hub.cards() if card["slices"]] == [8]
    for user in STUDENTS:
        assert "jupyter-config-data" in hub.call("GET", f"user/{user}/lab", user).text
        lease = until("a heartbeat", lambda user=user: hub.status(user)["lease"])
        assert (lease["profile"], lease["lab"]["id"]) == ("eighth", booked["id"])
    chosen = {"profile": "cpu", "kube_profile": "jupyterlab"}
    assert hub.server(STUDENTS[0])["user_options"] == chosen, "kept for after the lab"
    with hub.kernel(STUDENTS[0]) as kernel:
        code = "from fracspawner.agent.driver import Driver; print(Driver().open().memory()[1])"
        assert int(kernel.run(code)) == lease["vram_mib"] * 2**20

    hub.service("POST", f"{lab}/end", "instructor", json={})
    assert {hub.ended_lease(user)["end_reason"] for user in STUDENTS} == {"lab_end"}
    assert hub.user_pods() == []
    charges = [seat["charged"] for seat in hub.service("GET", f"{lab}/seats")["seats"]]
    assert charges == pytest.approx([charges[0]] * 8)
    assert 0 < sum(charges) < booked["cost"]
    until("the holder to go", lambda: not hub.holders())
