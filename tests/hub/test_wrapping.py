"""A hub that had a spawner of its own, with a form, before `configure` wrapped it."""

import pytest
from playwright.sync_api import expect

from tests.hub.classroom import inside
from tests.support.browser import card, log_in, start_button
from tests.support.hub import Hub, StartError, ok

SETTINGS = {
    "pools": {"t4": {"max_cards": 1}},
    "profiles": {"small": {"vram": "2GiB"}},
    "courses": {"dl101": {"groups": ["enrolled"]}},
}
CONFIG = """
from tornado.web import HTTPError

def apply_user_options(spawner, options):
    if set(options) - {"editor"}:
        raise HTTPError(400, "Only an editor can be chosen.")
    spawner.environment = {**spawner.environment, "EDITOR": options.get("editor", "nano")}

c.JupyterHub.load_groups = {"enrolled": {"users": ["student1", "student2", "o'brien-é@x.edu"]}}
c.Spawner.options_form = '<label>Editor <input name="editor"></label>'
c.Spawner.options_from_form = lambda form: {key: values[0] for key, values in form.items()}
c.Spawner.apply_user_options = apply_user_options
c.Spawner.group_overrides = {"x": {"groups": ["enrolled"], "spawner_override": {"mem_limit": "1G"}}}
c.Spawner.environment.update(LD_PRELOAD="libm.so.6", CUDA_VISIBLE_DEVICES="0,1")
c.LocalProcessSpawner.shell_cmd = ["sh", "-c"]
"""


@pytest.fixture(scope="module")
def classroom_hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wrapping")
    with Hub(folder, SETTINGS, config=CONFIG, light=True, base_url="/jupyter/") as hub:
        yield hub


def test_its_form_stands_under_the_cards_and_both_are_applied(hub, browser):
    with log_in(browser, hub, "student1") as page:
        card(page, "small").get_by_role("radio").check()
        page.get_by_label("Editor").fill("vim")
        expect(start_button(page)).to_contain_text("0.20 credits an hour")
        start_button(page).click()
        page.wait_for_url("**/user/student1/**")
    assert hub.wait_for_lease("student1", "running")["vram_mib"] == 2048
    env = inside(hub, "student1")["env"]
    assert (env["EDITOR"], env["MEM_LIMIT"]) == ("vim", str(2**30))
    assert env["LD_PRELOAD"].startswith("libm.so.6:")
    assert env["CUDA_VISIBLE_DEVICES"] == "0"


def test_its_hook_sees_only_its_own_options_and_can_refuse(hub):
    with pytest.raises(StartError, match="Only an editor"):
        hub.start("student2", profile="small", shell="zsh")
    assert hub.account("student2")["leases"] == []
    hub.start("student2", profile="small", editor="emacs")
    assert inside(hub, "student2")["env"]["EDITOR"] == "emacs"


def test_any_name_works_and_deleting_its_user_frees_the_slice(hub):
    name = "o'brien-é@x.edu"
    hub.start(name, profile="small")
    hub.wait_for_lease(name, "running")
    assert hub.api("DELETE", f"users/{name}").status_code in (204, 400)
    hub.wait_for_lease(name, "ended")
    assert ok(hub.service("GET", "cards"))[0]["slices"] == 0
