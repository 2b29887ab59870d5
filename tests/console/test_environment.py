"""An instructor sets a course's variables and datasets, and servers on a real hub get them."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.driving import answer, console, fill, inspect, open_tab, press, row, said
from tests.hub.classroom import inside
from tests.support.hub import Hub, ok

MARKUP = "<img src=x onerror=window.ran=1> $HOME 'é' {username}"
CONFIG = 'c.Spawner.environment["ADMINS"] = "kept"'


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "digits v2").mkdir()
    (folder / "digits v2/labels.txt").write_text("0 1 2")
    (folder / "out").symlink_to(tmp_path_factory.mktemp("private"))
    return folder


@pytest.fixture(scope="module")
def hub(tmp_path_factory, data):
    staff = {"instructors": ["instructor"], "assistants": ["assistant"]}
    settings = {
        "pools": {"t4": {"max_cards": 1}},
        "profiles": {"small": {"vram": "2GiB"}},
        "dataset_locations": {
            "shared": {"path": str(data), "description": "Public datasets"},
            "clinic": {"path": str(data), "courses": ["other"]},
        },
        "courses": {
            "dl101": {**staff, "students": ["student1"], "budget": 100},
            "other": {"students": ["student2"]},
        },
    }
    with Hub(tmp_path_factory.mktemp("hub"), settings, config=CONFIG, light=True) as hub:
        yield hub


def refused(page, fields, text):
    dialog = page.get_by_role("dialog")
    fill(dialog, fields)
    press(dialog, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text(text)


def test_what_an_instructor_sets_reaches_servers_and_seats(browser, hub, data):
    with console(browser, hub, "instructor", "courses/dl101") as page:
        open_tab(page, "Environment")
        press(page, "Add a variable")
        refused(page, {"Name": "LD_PRELOAD"}, "Name: got 'LD_PRELOAD'; expected another variable")
        answer(page, "Save", {"Name": "NOTE", "Value": MARKUP})
        expect(row(page, "Variables", "NOTE")).to_contain_text(MARKUP)
        press(page, "Add a variable")
        refused(page, {"Name": "NOTE"}, "has NOTE already")
        theirs = {"environment": {"NOTE": MARKUP, "ADMINS": "replaced"}}
        ok(hub.service("PATCH", "courses/dl101", "instructor", json=theirs))
        refused(page, {"Name": "THREADS"}, "changed since you opened it")
        page.reload()

        press(page, "Add a dataset")
        expect(page.get_by_label("Location").get_by_role("option")).to_have_count(1)
        refused(page, {"Name": "digits", "Folder": "../private"}, "Folder: got")
        answer(page, "Save", {"Folder": "digits v2"})
        expect(row(page, "Datasets", "digits")).to_contain_text("Found")
        press(page, "Add a dataset")
        answer(page, "Save", {"Name": "linked", "Folder": "out"})
        said(page, "servers cannot have linked yet. out is a link that leaves the location")
        expect(row(page, "Datasets", "linked")).to_contain_text("Left out")
        inspect(page, "environment")

        def check_server():
            variables = inside(hub, "student1")["env"]
            assert (variables["NOTE"], variables["ADMINS"]) == (MARKUP, "kept")
            assert variables["LD_PRELOAD"].startswith(str(hub.run_dir))
            folder = Path(variables["FRACSPAWNER_DATASETS"])
            assert [each.name for each in folder.iterdir()] == ["digits"]
            assert (folder / "digits/labels.txt").read_text() == "0 1 2"

        hub.start("student1", profile="small")
        check_server()
        hub.stop("student1")
        new = {"start": "now", "minutes": 30, "profile": "small"}
        lab = ok(hub.service("POST", "courses/dl101/labs", json=new))
        hub.wait_for_lease("student1", "running")
        check_server()
        ok(hub.service("POST", f"courses/dl101/labs/{lab['id']}/end", json={}))
        hub.wait_for_lease("student1", "ended")
        hub.wait_until_stopped("student1")
        assert (data / "digits v2/labels.txt").exists(), "a stop removes the link alone"

        hub.start("student2", profile="small")
        assert not {"NOTE", "FRACSPAWNER_DATASETS"} & inside(hub, "student2")["env"].keys()

        for name in ("digits", "linked"):
            press(page, f"Remove: {name}")
            answer(page, "Remove")
            expect(row(page, "Datasets", name)).to_have_count(0)
        press(page, "Edit: NOTE")
        answer(page, "Save", {"Value": "plain"})
        hub.start("student1", profile="cpu")
        variables = inside(hub, "student1")["env"]
        assert (variables["NOTE"], variables.get("FRACSPAWNER_DATASETS")) == ("plain", None)


@pytest.mark.parametrize(
    ("user", "changes", "status"),
    [
        ("assistant", {"environment": {"A": "b"}}, 403),
        ("student1", {"datasets": {"a": "shared"}}, 403),
        ("instructor", {"datasets": {"a": "clinic"}}, 400),
        ("instructor", {"environment": {"JUPYTERHUB_API_URL": "x"}}, 400),
    ],
)
def test_the_api_refuses(hub, user, changes, status):
    assert hub.service("PATCH", "courses/dl101", user, json=changes).status_code == status
