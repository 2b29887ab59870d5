"""An instructor's whole job, in a browser, on the demo's settings and real JupyterLab servers."""

import csv
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.driving import (
    PREFIX,
    answer,
    console,
    figure,
    fill,
    inspect,
    open_tab,
    press,
    row,
    said,
)
from tests.console.school import days_on
from tests.support.hub import Hub, ok, wait_for

CANVAS = Path(__file__).parents[1] / "roster" / "samples" / "canvas.csv"
FAIL_ONCE = """
def refuse(spawner):
    import os
    if os.path.exists(f"broken-{spawner.user.name}"):
        raise RuntimeError("The home folder is not mounted.")
c.Spawner.pre_spawn_hook = refuse
"""
FILL_THE_SLICE = """
from cuda.bindings import driver as cu
cu.cuInit(0)
cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(0)[1])
print([cu.cuMemAlloc(gib * 2**30)[0].name for gib in (1, 4)])
"""


@pytest.mark.timeout(1200)
def test_a_term(browser, tmp_path):
    with Hub(tmp_path, config=FAIL_ONCE) as hub, console(browser, hub, "instructor") as page:
        page.get_by_role("link", name="Deep Learning 101").click()
        expect(figure(page, "Students")).to_have_text("4")
        take_the_class_list(page)
        set_the_quota(page, hub)
        change_settings(page, hub)
        schedule_weekly_labs(page)
        run_a_lab(page, hub)
        look_after_a_student(page, hub)
        report(page, hub)


def take_the_class_list(page):
    open_tab(page, "Class list")
    page.get_by_label("File", exact=True).set_input_files(CANVAS)
    expect(row(page, "To be removed", "student4")).to_be_visible()
    expect(row(page, "Skipped", "Canvas's test student")).to_be_visible()
    inspect(page, "class-list")
    press(page, "Apply these changes")
    said(page, "0 added, 1 removed, 3 moved")
    expect(row(page, "Dropped", "student4")).to_be_visible()

    open_tab(page, "Class list")
    page.get_by_label("File", exact=True).set_input_files(CANVAS)
    expect(page.get_by_text("This list changes nothing.")).to_be_visible()
    page.get_by_label("Pasted names").check()
    pasted = "Username,Section\nstudent1,Monday\nstudent2,Monday\nstudent3,Friday\nstudent5,Friday"
    fill(page, {"Logins or email addresses": pasted})
    press(page, "Preview")
    press(page, "Apply these changes")
    expect(row(page, "Students", "student5")).to_contain_text("Friday")
    press(page, "Add staff")
    answer(page, "Save", {"Login": "assistant"})
    expect(row(page, "Staff", "assistant")).to_contain_text("Assistant")
    inspect(page, "students")


def set_the_quota(page, hub):
    open_tab(page, "Quota")
    press(page, "So much a week…")
    answer(page, "Fill in the rows", {"Credits a week": "2", "To": days_on(69)})
    expect(figure(page, "Total exposure")).to_have_text("80.00")
    fill(page, {"Credits of row 10": "5"})
    expect(figure(page, "Total exposure")).to_have_text("92.00")
    press(page, "Save the quota")
    said(page, "saved")
    assert ok(hub.service("GET", "courses/dl101"))["exposure"] == 92
    inspect(page, "quota")


def change_settings(page, hub):
    open_tab(page, "Settings")
    fill(page, {"When idle for": "45 min", "Half a card": False})
    press(page, "Save the settings")
    said(page, "saved")
    expect(page.get_by_label("When idle for")).to_have_value("45 min")
    expect(page.get_by_label("After running for")).to_have_value("")
    terms = ok(hub.service("GET", "courses/dl101"))["settings"]
    assert terms["autostop"] == {"idle": "2700s"}
    assert terms["profiles"] == ["cpu", "on-demand", "small", "custom"]
    inspect(page, "settings")


def schedule_weekly_labs(page):
    open_tab(page, "Labs")
    page.get_by_role("link", name="Schedule a lab").click()
    fill(page, {"Title": "Weekly exercises", "Every week": True, "Minutes": "120"})
    fill(page, {"Start, in UTC": f"{days_on(2)}T10:05", "Until": days_on(23)})
    page.get_by_role("group", name="Dates to skip").get_by_role("checkbox").nth(1).check()
    expect(row(page, "Cost", "Seats")).to_contain_text("5 seats × 2 h × 0.20 an hour × 3 dates")
    expect(row(page, "Cost", "Seats")).to_contain_text("6.00")
    inspect(page, "lab-form")
    press(page, "Schedule")
    said(page, "3 labs were scheduled")
    expect(page.get_by_text("10:05–12:05")).to_be_visible()

    page.get_by_role("link", name="Edit", exact=True).click()
    fill(page, {"Minutes": "90", "Change the later dates of this weekly lab too": True})
    press(page, "Save the changes")
    said(page, "changed")
    press(page, "Cancel the lab")
    answer(page, "Cancel the lab")
    open_tab(page, "Labs")
    expect(row(page, "Coming labs", "10:05–11:35")).to_have_count(2)
    inspect(page, "labs")


def run_a_lab(page, hub):
    (broken := hub.folder / "broken-student2").touch()
    page.get_by_role("link", name="Schedule a lab").click()
    fill(page, {"Title": "Convolutions", "Now": True, "A seat for me too": False})
    page.get_by_label("For", exact=True).select_option(label="Monday")
    expect(figure(page, "Seats")).to_have_text("2")
    press(page, "Schedule")
    expect(row(page, "Seats", "student1")).to_contain_text("Ready")
    with hub.kernel("student1") as kernel:
        assert "'CUDA_SUCCESS', 'CUDA_ERROR_OUT_OF_MEMORY'" in kernel.run(FILL_THE_SLICE)
    cells = row(page, "Seats", "student1").get_by_role("cell")
    expect(cells.nth(2)).to_have_text(re.compile(r"1(\.\d)? GiB of 2 GiB"))
    expect(cells.nth(4)).to_have_text("1")
    expect(row(page, "Seats", "student2")).to_contain_text("Failed")
    expect(row(page, "Seats", "student2")).to_contain_text("not mounted")
    inspect(page, "lab")
    # Before the repair, since the service also tries again by itself and the button would go.
    press(page, "Retry: student2")
    said(page, "Starting student2's server again")
    broken.unlink()
    ok(hub.service("POST", page.url.partition(PREFIX)[2] + "/retry", "instructor"))
    expect(figure(page, "Ready")).to_have_text("2 of 2")

    press(page, "Extend")
    answer(page, "Extend", {"More minutes": "10"})
    expect(figure(page, "Ends in")).to_have_text(re.compile(r"1 h 3\d min"))
    press(page, "Window: student2")
    answer(page, "Save", {"Extra minutes": "50"})
    said(page, "student2 has a window")
    press(page, "End now")
    answer(page, "End the lab", {"Let students with a window of their own go on": False})
    for user in ("student1", "student2"):
        assert hub.wait_for_lease(user, "ended")["end_reason"] == "lab_end"
        expect(row(page, "Seats", user)).to_contain_text("Ended")


def look_after_a_student(page, hub):
    hub.start("student3", profile="small")
    wait_for(lambda: hub.lease("student3")["charged"] > 0)
    open_tab(page, "Overview")
    expect(row(page, "Servers now", "student3")).to_contain_text("Running")
    inspect(page, "overview")
    press(row(page, "Servers now", "student3"), re.compile("^Stop"))
    answer(page, "Stop the server", {"Reason": "Use the CPU", re.compile("^Warn"): False})
    assert "Use the CPU" in hub.wait_for_lease("student3", "ended")["end_message"]

    open_tab(page, "Students")
    page.get_by_role("link", name="student3").click()
    press(page, re.compile("^Refund"))
    answer(page, "Refund", {"Reason": "Stopped by mistake"})
    press(page, "Grant credits")
    fill(page, {"Credits": "1.5", "Reason": "A project"})
    inspect(page, "grant")
    answer(page, "Grant")
    expect(figure(page, "Credits left")).to_have_text("3.50")
    inspect(page, "student")
    open_tab(page, "Ledger")
    expect(row(page, "Ledger", "A project")).to_contain_text("instructor")
    press(page, "Grant to everyone")
    answer(page, "Grant", {"Credits for each": "150", "Reason": "A slip"})
    said(page, "150.00 credits to each student, 600.00 in all")
    press(row(page, "Grants", "A slip").first, re.compile("^Withdraw"))
    fill(page, {re.compile("^From everyone"): True, "Reason": "Meant 1.50"})
    inspect(page, "withdraw")
    answer(page, "Withdraw")
    expect(row(page, "Ledger", "Meant 1.50").first).to_contain_text("Grant withdrawn")
    expect(page.get_by_role("button", name=re.compile("^Withdraw"))).to_have_count(1)
    assert ok(hub.service("GET", "users/student3"))["balances"]["dl101"]["remaining"] == 3.5
    inspect(page, "ledger")


def report(page, hub):
    open_tab(page, "Usage")
    expect(row(page, "Usage by user", "student1")).to_be_visible()
    inspect(page, "usage")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert {"student1", "student2", "student3"} <= {each["name"] for each in rows}
    spent = ok(hub.service("GET", "courses/dl101"))["spent"]
    assert sum(float(each["credits"]) for each in rows) == pytest.approx(spent, abs=1e-5)
    assert spent > 0
