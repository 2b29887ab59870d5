"""The pages of students, assistants and admins, and what every page promises."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.console.driving import (
    PREFIX,
    answer,
    console,
    figure,
    fill,
    inspect,
    keep_picture,
    press,
    row,
    said,
)
from tests.console.school import FORMULA, MARKUP, days_on, lab_in, school
from tests.support.hub import ok, wait_for


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with school(tmp_path_factory.mktemp("pages")) as hub:
        for user in ("student1", MARKUP):
            hub.start(user, profile="small")
            wait_for(lambda user=user: hub.lease(user)["charged"] > 0)
        yield hub


def test_a_student_sees_their_own_page_and_no_other(browser, hub):
    ok(hub.service("POST", "courses/dl101/labs", json=lab_in(5, title="Attention")))
    with console(browser, hub, "student1") as page:
        expect(figure(page, "Credits left")).to_have_text(re.compile(r"^(9\.\d{2,4}|10\.00)$"))
        expect(row(page, "Your labs", "Attention")).to_contain_text("Small slice")
        expect(row(page, "Statement for Deep Learning 101", "so far")).to_be_visible()
        expect(row(page, "Your servers", "Small slice")).to_contain_text("Running")
        inspect(page, "home")
        for where in ("courses/dl101/students", "usage", "cards"):
            page.visit(where)
            expect(page.get_by_role("alert")).to_contain_text("Only")
        page.visit("nowhere")
        expect(page.get_by_role("alert")).to_have_text("There is no such page.")


def test_an_assistant_is_offered_only_what_they_may_do(browser, hub):
    with console(browser, hub, "assistant", "courses/dl101/students") as page:
        expect(row(page, "Students", "student1").get_by_role("button")).to_have_text(["Grant"])
        expect(page.get_by_role("link", name="Settings")).to_have_count(0)
        page.visit("courses/dl101/quota")
        expect(page.get_by_label("Credits of row 1")).to_be_disabled()


def test_an_admin_makes_a_fund_and_a_course_and_tends_a_card(browser, hub):
    with console(browser, hub, "admin", "courses", timezone_id="Asia/Tokyo") as page:
        expect(page.get_by_text("This hub has no subdomain_host")).to_be_visible()
        press(page, "New fund")
        answer(page, "Save", {"Key": "grants", "Amount": "250"})
        expect(row(page, "Funds", "grants")).to_contain_text("250.00")
        inspect(page, "courses")
        press(page, "New course")
        page.get_by_label("Fund", exact=True).last.select_option("grants")
        answer(page, "Create", {"Key": "vision", "Instructors": "instructor2"})
        expect(figure(page, "Left in the fund grants")).to_have_text("250.00")
        assert ok(hub.service("GET", "courses/vision", "instructor2"))["role"] == "instructor"

        page.visit("cards")
        inspect(page, "cards")
        page.visit(f"cards/{hub.lease('student1')['card']}")
        expect(row(page, "Slices", "student1")).to_contain_text("Running")
        press(page, "Cordon")
        expect(page.get_by_text("Cordoned")).to_be_visible()
        inspect(page, "card")
        press(page, "Uncordon")
        expect(page.get_by_text("In service")).to_be_visible()
        page.visit("usage")
        page.get_by_label("By", exact=True).select_option("department")
        expect(row(page, "Usage by department", "Computer Science")).to_be_visible()
        inspect(page, "usage-of-all")


def test_staff_see_an_on_demand_server_and_move_someone_up(browser, hub):
    hub.start("student2", profile="lazy")
    for card in hub.cards():
        ok(hub.service("POST", f"cards/{card['id']}/cordon", json={}))
    places = [
        ok(hub.service("POST", f"users/{user}/line", user, json={"profile": "half"}))
        for user in ("student3", "student4")
    ]
    try:
        with console(browser, hub, "admin", "courses/dl101") as page:
            expect(row(page, "Servers now", "student2")).to_contain_text("Holds no slice")
            row(page, "Servers now", "student4").get_by_role("button", name="Move up").click()
            expect(row(page, "Servers now", "student4")).to_contain_text("Moved up")
            assert ok(hub.service("GET", "users/student4"))["line"]["position"] == 1
            inspect(page, "line")
            page.visit("cards")
            expect(page.get_by_text("1 on-demand server")).to_be_visible()
            keep_picture(page, "cards-on-demand")
            page.visit(f"cards/{hub.lease('student2')['card']}")
            expect(row(page, "Slices", "student2")).to_contain_text("GPU not used")
            keep_picture(page, "card-on-demand")
    finally:
        for place in places:
            ok(hub.service("DELETE", f"leases/{place['lease_id']}"))
        for card in hub.cards():
            ok(hub.service("DELETE", f"cards/{card['id']}/cordon"))
        hub.stop("student2")


def test_names_stay_text(browser, hub):
    lab = lab_in(6, title=MARKUP, profile="half")
    lab_id = ok(hub.service("POST", "courses/other/labs", json=lab))["id"]
    grant = {"user": MARKUP, "amount": 1, "why": MARKUP}
    ok(hub.service("POST", "courses/other/grants", json=grant))
    tabs = [
        "",
        "students",
        f"students/{quote(MARKUP)}",
        "labs",
        f"labs/{lab_id}",
        "usage",
        "ledger",
    ]
    for user, places in (
        (MARKUP, [""]),
        ("admin", ["courses", *(f"courses/other/{tab}" for tab in tabs)]),
    ):
        with console(browser, hub, user) as page:
            for where in places:
                page.visit(where)
                expect(page.locator("main section").filter(has_text=MARKUP).first).to_be_visible()
                assert page.locator("img[src=x]").count() == 0, where
            assert page.evaluate("jhdata.user") == user
    with console(browser, hub, "other-instructor", "courses/other/students") as page:
        page.get_by_role("link", name=FORMULA).click()
        expect(figure(page, "Credits left")).to_have_text("10.00")


def test_a_refused_form_keeps_what_was_typed_and_says_why(browser, hub):
    with console(browser, hub, "instructor", "courses/dl101/settings") as page:
        fill(page, {"Title": "A new title", "When idle for": "soon"})
        press(page, "Save the settings")
        expect(page.get_by_role("alert")).to_contain_text("When idle for: got 'soon'; expected")
        expect(page.get_by_label("When idle for")).to_be_focused()
        expect(page.get_by_label("Title")).to_have_value("A new title")
        inspect(page, "refused")
        page.on("dialog", lambda dialog: dialog.accept())

        page.visit("courses/dl101/quota")
        fill(page, {"Credits of row 1": "-3"})
        press(page, "Save the quota")
        expect(page.get_by_role("alert")).to_contain_text("Credits of row 1: got '-3'; expected")
        expect(page.get_by_label("Credits of row 1")).to_have_value("-3")

        page.visit("courses/dl101/labs/new")
        fill(page, {"Title": "Too big"})
        page.get_by_label("Profile").select_option("half")
        expect(page.get_by_text("2 sittings")).to_be_visible()
        press(page, "Schedule")
        expect(page.get_by_role("alert")).to_contain_text("2 sittings")
        expect(page.get_by_label("Title")).to_have_value("Too big")
        keep_picture(page, "lab-refused")


def test_a_form_outlasts_the_end_of_a_login(browser, hub):
    with console(browser, hub, "instructor", "courses/dl101/students") as page:
        press(page, "Grant: student4")
        fill(page, {"Credits": "2", "Reason": "Typed before"})
        page.context.clear_cookies(name="service-fracspawner")
        press(page.get_by_role("dialog"), "Grant")
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="Log in again").click()
        expect(opened.value.locator("main h1")).to_have_text("Deep Learning 101")
        answer(page, "Grant")
        expect(row(page, "Students", "student4")).to_contain_text("12.00")


def test_a_cookie_without_the_xsrf_token_changes_nothing(browser, hub):
    grant = {"user": "student5", "amount": 1, "why": "x"}
    with console(browser, hub, "instructor") as page:
        url = f"{hub.url}{PREFIX}api/courses/dl101/grants"
        for headers in ({}, {"X-XSRFToken": "wrong"}):
            assert page.request.post(url, data=grant, headers=headers).status == 401
        assert hub.account("student5")["balances"]["dl101"]["remaining"] == 10


def test_an_unclear_class_list_is_asked_about(browser, hub):
    with console(browser, hub, "instructor", "courses/dl101/class-list") as page:
        page.get_by_label("Pasted names").check()
        fill(page, {"Logins or email addresses": "Campus,Cluster\nab12,cd34\nef56,gh78\n"})
        press(page, "Preview")
        expect(page.get_by_role("alert")).to_be_visible()
        keep_picture(page, "question")
        page.get_by_label("Column of logins").select_option("2")
        expect(row(page, "To be added", "gh78")).to_be_visible()
        expect(page.get_by_text("This removes 5 of 5 students")).to_be_visible()
        page.get_by_label("remove nobody").check()
        expect(figure(page, "Removed")).to_have_text("0")


def test_a_grant_by_keyboard_alone_and_focus_outlasts_the_refresh(browser, hub):
    with console(browser, hub, "assistant", "courses/dl101/students") as page:
        page.keyboard.press("Tab")
        expect(page.get_by_text("Skip to the content")).to_be_focused()
        page.keyboard.press("Enter")
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.ariaLabel") == "Grant: student2":
                break
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog").get_by_label("Credits", exact=True)).to_be_focused()
        page.keyboard.type("0.5")
        while page.evaluate("document.activeElement.name") != "why":
            page.keyboard.press("Tab")
        page.keyboard.type("By keyboard\n")
        said(page, "Granted 0.50 credits to student2")
        expect(row(page, "Students", "student2")).to_contain_text("10.50")
        expect(page.get_by_role("button", name="Grant: student2")).to_be_focused()


def test_a_large_class_is_searched_and_sorted(browser, hub):
    ok(hub.service("POST", "courses", json={"id": "large"}))
    names = " ".join(f"student{number}" for number in range(1, 2001))
    ok(hub.service("PUT", "courses/large/class-list", json={"text": names}))
    with console(browser, hub, "admin", "courses/large/students") as page:
        expect(page.get_by_text("50 of 2,000")).to_be_visible()
        press(page.get_by_role("table", name="Students"), "Login")
        expect(row(page, "Students", "student").first).to_contain_text("student2000")
        page.get_by_role("searchbox").press_sequentially("t177")
        expect(row(page, "Students", "student")).to_have_count(11)
    ok(hub.service("PUT", "courses/large/class-list", json={"text": "student9"}))


def test_pages_fit_a_phone(browser, hub):
    with console(browser, hub, "instructor", viewport={"width": 375, "height": 700}) as page:
        for tab in ("", "students", "labs/new", "quota", "usage", "settings"):
            page.visit(f"courses/dl101/{tab}")
            keep_picture(page, f"phone-{tab.replace('/', '-')}")
            assert page.evaluate("document.documentElement.scrollWidth") <= 375, tab


def test_a_group_a_drop_an_outage_and_a_lab_for_the_whole_hub(browser, hub):
    quota = [{"amount": 1, "until": days_on(30)}]
    course = {"id": "extra", "quota": quota, "time_zone": "Asia/Kolkata"}
    ok(hub.service("POST", "courses", json=course))
    with console(browser, hub, "admin", "courses/extra/class-list") as page:
        fill(page, {"A hub group": True, "Group": "visitors"})
        press(page, "Preview")
        press(page, "Apply these changes")
        press(page, "Drop: student1")
        answer(page, "Drop")
        expect(row(page, "Dropped", "student1")).to_be_visible()
        press(page, "Grant to everyone")
        answer(page, "Grant", {"Credits for each": "3", "Reason": "A project"})
        expect(row(page, "Students", "student2")).to_contain_text("4.00")

        page.visit("courses/extra/ledger")
        press(page, "Refund an outage")
        times = {"From": "2025-09-10T10:00", "To": "2025-09-10T11:30"}
        with page.expect_request("**/refunds") as sent:
            answer(page, "Refund", {**times, "Reason": "A power cut"})
        assert sent.value.post_data_json["start"] == "2025-09-10T04:30:00.000Z"
        said(page, "nothing left to refund")

        page.visit("courses/extra/labs/new")
        page.get_by_label("For", exact=True).select_option("hub")
        page.get_by_label("Profile").select_option("custom")
        fill(page, {"VRAM": "1.5 GiB", "Start, in Asia/Kolkata": f"{days_on(9)}T09:00"})
        press(page, "Schedule")
        said(page, "scheduled")
    [lab] = ok(hub.service("GET", "courses/extra/labs"))
    assert (lab["hub_wide"], lab["price"], lab["start"][11:16]) == (True, 0.15, "03:30")
    for user in ("student1", "student2"):
        ok(hub.service("DELETE", f"courses/extra/members/{user}"))


def test_weeks_added_to_running_totals_are_new_credits(browser, hub):
    quota = [{"amount": 5, "until": days_on(-3)}, {"amount": 6, "until": days_on(4)}]
    ok(hub.service("POST", "courses", json={"id": "tiered", "quota": quota}))
    with console(browser, hub, "admin", "courses/tiered/quota") as page:
        for carry, amounts in ((False, ["5", "7", "2"]), (True, ["5", "7", "9"])):
            press(page, "So much a week…")
            fields = {"Credits a week": "2", "Unused credits carry over to the next week": carry}
            answer(page, "Fill in the rows", fields)
            for number, amount in enumerate(amounts, 1):
                expect(page.get_by_label(f"Credits of row {number}", exact=True)).to_have_value(
                    amount
                )


def test_one_lab_seat_is_refunded(browser, hub):
    quota = [{"amount": 10, "until": "2999-01-01"}]
    ok(hub.service("POST", "courses", json={"id": "seated", "quota": quota}))
    ok(hub.service("PUT", "courses/seated/members/student9", json={}))
    hub.token_of("student9")
    wish = {"start": "now", "minutes": 30, "profile": "custom"}
    lab = ok(hub.service("POST", "courses/seated/labs", json=wish))["id"]
    wait_for(lambda: hub.account("student9")["balances"]["seated"]["spent"])
    with console(browser, hub, "admin", "courses/seated/students/student9") as page:
        seat = row(page, "Servers", "For the lab seat")
        expect(seat).to_contain_text("0.05")
        seat.get_by_role("button", name="Refund").click()
        answer(page, "Refund", {"Reason": "A bad card"})
        said(page, "Refunded 0.05 credits.")
        expect(figure(page, "Credits left")).to_have_text("10.00")
    ok(hub.service("POST", f"courses/seated/labs/{lab}/end", json={}))
