"""Teams, grants, the quota editor and funds, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.driving import (
    answer,
    console,
    figure,
    fill,
    inspect,
    keep_picture,
    open_tab,
    press,
    row,
    said,
)
from tests.console.school import days_on, school
from tests.support.browser import start_button
from tests.support.hub import ok, wait_for

COURSE = "courses/dl101"
TEAM = "<b>Red</b> & co"
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with school(tmp_path_factory.mktemp("teams")) as hub:
        yield hub


@pytest.mark.timeout(900)
def test_teams_are_made_and_spent(browser, hub):
    with console(browser, hub, "instructor", f"{COURSE}/teams") as page:
        press(page, "New team")
        fill(page.get_by_role("dialog"), {"student1": True, "student2": True})
        inspect(page, "team-dialog")
        answer(page, "Save", {"Name": TEAM, "Allowance": "7.2"})
        said(page, "has 2 members, and 7.20 credits left")
        make_teams_from_a_list(page)
        spend_as_a_member(browser, hub)
        edit_what_another_has_changed(page, hub)
        inspect(page, "teams")
        press(page, "Disband: Blue")
        answer(page, "Disband")
        expect(row(page, "Teams", "Blue")).to_have_count(0)
        open_tab(page, "Ledger")
        expect(row(page, "Ledger", "student1")).to_contain_text(f"Team {TEAM}")


def make_teams_from_a_list(page):
    page.get_by_role("link", name="Teams from a list").click()
    text = b"Username,Table\nstudent3,Blue\nstudent4,blue\nvisitor,Green\n"
    page.get_by_label("File", exact=True).set_input_files(
        {"name": "teams.csv", "mimeType": "text/csv", "buffer": text}
    )
    fill(page, {"Allowance of each new team": "3"})
    press(page, "Preview")
    expect(page.get_by_role("alert")).to_have_text("Which column holds the teams?")
    page.get_by_label("Column of teams").select_option(label="Table")
    press(page, "Preview")
    expect(row(page, "Skipped", "visitor")).to_contain_text("not a student")
    inspect(page, "team-list")
    press(page, "Make the teams")
    said(page, "Made 1 team, and placed 2 students.")


def spend_as_a_member(browser, hub):
    with console(browser, hub, "student1") as page:
        page.goto(f"{hub.url}hub/spawn")
        shared = page.get_by_role("group", name=f"Deep Learning 101, paid by your team {TEAM}")
        small = shared.locator("[data-profile=small]")
        expect(small).to_contain_text("The team's credits last 2 h")
        small.get_by_role("radio").check()
        expect(start_button(page)).to_contain_text(f"paid by {TEAM}")
        keep_picture(page, "team-spawn")
        start_button(page).click()
        assert hub.wait_for_lease("student1", "running")["team"] == TEAM
        wait_for(lambda: hub.lease("student1")["charged"] > 0)
    with console(browser, hub, "student2") as page:
        theirs = row(page, f"Team {TEAM} in Deep Learning 101", "student1")
        expect(theirs).to_contain_text("now using 3.60 an hour")
        inspect(page, "team-home")
    hub.stop("student1")
    assert hub.account("student1")["balances"]["dl101"]["remaining"] == 10


def edit_what_another_has_changed(page, hub):
    press(page, "Edit: Blue")
    blue = ok(hub.service("GET", f"{COURSE}/teams"))[-1]
    other = {"name": "Blue", "allowance": 4, "members": ["student3", "student4", "student5"]}
    ok(hub.service("PUT", f"{COURSE}/teams/{blue['id']}", json=other))
    dialog = page.get_by_role("dialog")
    fill(dialog, {"Allowance": "9"})
    press(dialog, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("has been changed since you opened it")
    press(dialog, "Close")
    page.reload()
    expect(row(page, "Teams", "Blue")).to_contain_text("student5")


def test_an_assistant_grants_within_the_instructors_limit(browser, hub):
    ok(hub.service("PUT", f"{COURSE}/members/student5", json={"sections": ["Friday"]}))
    ok(hub.service("POST", f"{COURSE}/teams", json={"name": "Spare", "allowance": 0}))
    with console(browser, hub, "instructor", f"{COURSE}/settings") as page:
        fill(page, {"Most that an assistant may grant": "1"})
        press(page, "Save the settings")
        said(page, "saved")
    with console(browser, hub, "assistant", f"{COURSE}/teams") as page:
        expect(page.get_by_role("button", name="New team")).to_have_count(0)
        press(page, "Grant: Spare")
        answer(page, "Grant", {"Credits": "0.5", "Reason": "A long run"})
        open_tab(page, "Ledger")
        press(page, "Grant to a section")
        dialog = page.get_by_role("dialog")
        expect(dialog).to_contain_text("You may grant 0.50 more credits")
        fill(dialog, {"Credits for each": "0.6", "Reason": "A lab that failed to start on time"})
        press(dialog, "Grant")
        expect(dialog.get_by_role("alert")).to_contain_text("An instructor can make the grant")
        keep_picture(page, "grant-limit")
        answer(page, "Grant", {"Credits for each": "0.1875"})
        expect(row(page, "Grants", "student5")).to_contain_text("0.1875")
        press(page, re.compile("^Withdraw: Team Spare"))
        answer(page, "Withdraw", {"Reason": "Not needed"})
        said(page, "Withdrew 0.50 credits.")
        keep_picture(page, "team-ledger")
    with console(browser, hub, "student5", viewport=PHONE) as page:
        expect(figure(page, "Credits left")).to_have_text("10.1875")
        balance = row(page, "Statement for Deep Learning 101", "Grant").get_by_role("cell").last
        box = balance.bounding_box()
        keep_picture(page, "statement-phone")
        assert box["x"] + box["width"] <= PHONE["width"]
        page.goto(f"{hub.url}hub/spawn")
        expect(page.locator("[data-course=dl101] .frac-balance strong")).to_have_text("10.1875")


def test_a_quota_waits_for_its_first_day_and_undoes_no_other_edit(browser, hub):
    def amounts():
        quota = ok(hub.service("GET", "courses/other"))["settings"]["quota"]
        return [each["amount"] for each in quota]

    with console(browser, hub, "other-instructor", "courses/other/quota") as page:
        press(page, "So much a week…")
        weeks = {"Credits a week": "2", "From": days_on(30), "To": days_on(43)}
        answer(page, "Fill in the rows", weeks)
        press(page, "Save the quota")
        said(page, "saved")
        assert amounts() == [0, 2, 2]
        fill(page, {"Credits of row 3": "3"})
        press(page, "Save the quota")
        wait_for(lambda: amounts() == [0, 2, 3])

        quota = {"weekly": 5, "from": days_on(30), "to": days_on(36)}
        ok(hub.service("PATCH", "courses/other", json={"quota": quota}))
        fill(page, {"Credits of row 2": "4"})
        expect(page.get_by_role("button", name="Save the quota")).to_be_enabled()
        press(page, "Save the quota")
        expect(page.get_by_role("alert")).to_contain_text("has been changed since you opened it")
        keep_picture(page, "quota-stale")
        assert amounts() == [0, 5]
    made = ok(hub.service("POST", "courses", json={"id": "next", "quota": quota}))
    assert [each["amount"] for each in made["settings"]["quota"]] == [0, 5]


def test_a_fund_is_not_overwritten_from_another_tab(browser, hub):
    with console(browser, hub, "admin", "courses") as page:
        dialog = page.get_by_role("dialog")
        for opener, fund, says in (
            ("New fund", "physics", "exists already"),
            ("Edit: faculty", "faculty", "has been changed"),
        ):
            press(page, opener)
            ok(hub.service("PUT", f"funds/{fund}", json={"amount": 700}))
            fill(dialog, {"Amount": "1"} | ({"Key": fund} if opener == "New fund" else {}))
            press(dialog, "Save")
            expect(dialog.get_by_role("alert")).to_contain_text(says)
            press(dialog, "Close")
    assert [each["amount"] for each in ok(hub.service("GET", "funds"))] == [700, 700]
