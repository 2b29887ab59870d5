"""The spawn page in a browser, from a given offer. tests/hub has it behind a real hub."""

from pathlib import Path
from urllib.parse import parse_qs

import pytest
from jupyterhub._data import DATA_FILES_PATH
from playwright.sync_api import expect

from fracspawner.messages.spawner import Overcommit
from fracspawner.spawner import options
from fracspawner.spawner.form.page import Visit, render
from tests.spawner.offers import WHEN, line, offer
from tests.support.browser import card, chromium, start_button

FRAME = """<!doctype html><meta charset="utf-8"><title>Hub</title><style>{style}</style>
<div class="container"><div class="row"><div class="col-md-8"><form method="post">{form}
<div class="feedback-container"><button type="submit" class="btn">Start</button></div></form>"""
STYLE = Path(DATA_FILES_PATH, "static/css/style.min.css").read_text()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser):
    """Opens the page. It is served from `page.offer`, and no request leaves the browser."""
    pages = []

    def open_page(first_offer, saved=(), **page_options):
        page = browser.new_page(**page_options)
        page.offer, page.errors = first_offer, []
        page.on("pageerror", lambda error: page.errors.append(error))

        def serve(route):
            form = render(page.offer, Visit(saved=dict(saved)))
            route.fulfill(body=FRAME.format(style=STYLE, form=form), content_type="text/html")

        page.route("**/*", serve)
        page.goto("http://localhost/hub/spawn")
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
        assert page.errors == []


def submitted(page, press=None):
    with page.expect_request(lambda request: request.method == "POST") as sent:
        (press or start_button(page).click)()
    form = parse_qs(sent.value.post_data)
    assert "frac-leave" not in form
    return options.from_form(form)


def test_price_and_hours_follow_the_sliders_and_priority(show):
    bursting = offer()
    bursting.courses[0].profiles[2].burst = True
    page = show(bursting)
    custom = card(page, "custom")
    expect(custom).to_contain_text(
        "0.20 credits an hour Your credits last 6 h", use_inner_text=True
    )
    custom.get_by_label("VRAM").fill("4096")
    custom.get_by_label("CPU").fill("2.5")
    expect(custom).to_contain_text(
        "0.40 credits an hour Your credits last 3 h", use_inner_text=True
    )
    custom.get_by_label("Priority").check()
    expect(custom).to_contain_text(
        "0.60 credits an hour Your credits last 2 h", use_inner_text=True
    )
    expect(start_button(page)).to_have_text("Start · Your own size · 0.60 credits an hour")
    assert submitted(page) == {
        "profile": "custom",
        "course": "dl101",
        "vram": "4096MiB",
        "compute": "25",
        "cpu": "2.5",
        "ram": "4096MiB",
        "priority": True,
    }


@pytest.mark.parametrize("script", [True, False])
def test_the_last_size_comes_back_exactly_with_its_price(show, script):
    page = show(offer(), {"profile": "custom", "vram": "3000MiB"}, java_script_enabled=script)
    text = card(page, "custom").inner_text()
    assert all(part in text for part in ("0.293 credits", "4 h 5 min", "2.93 GiB"))
    assert submitted(page)["vram"] == "3000MiB"


@pytest.mark.parametrize("saved", [{}, {"profile": "whole"}, {"profile": "gone", "vram": "nan"}])
def test_without_a_usable_last_choice_the_free_one_is_chosen(show, saved):
    page = show(offer(), saved)
    expect(card(page, "whole").get_by_role("radio")).to_be_disabled()
    expect(card(page, "whole")).to_contain_text("It needs 1.67 credits to start.")
    assert submitted(page) == {"profile": "cpu", "course": "dl101"}


def test_a_slice_that_cannot_be_had_is_not_called_free(show):
    nobodys = offer()
    nobodys.courses[0].profiles[-1].price = 0
    assert "Free" not in card(show(nobodys), "whole").inner_text()


def test_a_suggestion_is_one_click(show):
    page = show(offer())
    page.get_by_role("button", name="Choose 1.25 GiB").click()
    expect(card(page, "custom")).to_contain_text("0.125 credits an hour")
    assert submitted(page)["vram"] == "1280MiB"


def test_a_full_profile_offers_the_line_and_the_cpu_meanwhile(show):
    page = show(offer())
    card(page, "half").click(position={"x": 100, "y": 100})
    expect(start_button(page)).to_have_text("Join the line and start CPU only")
    assert submitted(page) == {
        "profile": "half",
        "course": "dl101",
        "wait": True,
        "meanwhile": "cpu",
    }


def test_the_page_follows_the_line_and_keeps_what_was_set(show):
    page = show(offer(line=line(2)))
    card(page, "custom").get_by_label("VRAM").fill("4096")
    page.offer = offer(line=line(1))
    expect(page).to_have_title("Number 1 · Hub")
    expect(start_button(page)).to_contain_text("0.40 credits an hour")
    page.offer = offer(line=line(0))
    expect(page).to_have_title("Your turn · Hub")
    assert submitted(page) == line(0)["options"]


def test_priority_is_offered_only_where_it_can_give_something(show):
    page = show(offer())
    expect(card(page, "small").get_by_label("Priority")).to_have_count(0)
    card(page, "half").get_by_role("radio").check()
    card(page, "half").get_by_label("1.5× price if it puts you ahead of someone").check()
    expect(card(page, "half")).to_contain_text("At most 1.0875 credits an hour")


def test_an_on_demand_tile_gives_its_price_while_in_use(show):
    given = offer()
    given.courses[0].profiles[1].on_demand = True
    page = show(given)
    card(page, "small").get_by_role("radio").check()
    expect(card(page, "small")).to_contain_text("0.20 credits an hour while in use")
    expect(card(page, "small")).to_contain_text("Free until your code uses the GPU")
    expect(start_button(page)).to_have_text("Start · Small slice · free until you use the GPU")


@pytest.mark.parametrize("script", [True, False])
def test_an_overcommitted_share_shows_what_is_guaranteed(show, script):
    given = offer()
    given.courses[0].profiles[2].overcommit = Overcommit(excess_percent=20, equal_percent=12.5)
    page = show(given, {"profile": "custom", "compute": 45}, java_script_enabled=script)
    sure = card(page, "custom").locator("[data-shows=guaranteed]")
    assert sure.inner_text() == "25%"
    for share, guaranteed in (("25", "12.5%"), ("10", "10%")) if script else ():
        card(page, "custom").get_by_label("Compute").fill(share)
        expect(sure).to_have_text(guaranteed)


def test_the_server_can_be_started_when_the_turn_comes(show):
    page = show(offer())
    card(page, "half").get_by_role("radio").check()
    card(page, "half").get_by_label("when my turn comes").check()
    assert submitted(page).items() >= {"wait": True, "start_when_ready": True}.items()
    page = show(offer(line=line(3, estimate_s=600, absent_ahead=2)))
    expect(page.locator("#frac-line")).to_contain_text("about 10 min. Of those ahead, 2 are")
    asked = submitted(page, page.get_by_role("button", name="Start it for me").click)
    assert asked == line(3)["options"] | {"wait": True, "start_when_ready": True}


HIDDEN_TAB = """
Object.defineProperty(document, "hidden", { get: () => true });
window.told = [];
window.Notification = class {
  static permission = "default";
  static requestPermission = async () => (this.permission = "granted");
  constructor(title, { body }) { told.push(`${title}: ${body}`); }
  close() {}
};
"""


def test_a_hidden_tab_tells_of_the_turn_and_of_missing_it(show):
    page = show(offer(line=line(1)))
    page.add_init_script(HIDDEN_TAB)
    page.reload()
    page.get_by_role("button", name="Notify me").click()
    expect(page.get_by_role("button", name="Notify me")).to_be_hidden()
    page.offer = offer(line=line(0))
    expect(page).to_have_title("Your turn · Hub")
    missed = {"at": WHEN, "profile_name": "Half a card", "options": line(0)["options"]}
    page.offer = offer(missed_turn=missed)
    expect(page).to_have_title("Turn missed · Hub")
    turn, lapse = page.evaluate("told")
    assert turn.startswith("Your turn: It is your turn. Half a card is held for you")
    assert lapse.startswith("Turn missed: You missed your turn.")
    asked = submitted(page, page.get_by_role("button", name="Rejoin the line").click)
    assert asked == line(0)["options"] | {"wait": True}


def test_enter_starts_and_does_not_leave_the_line(show):
    page = show(offer(line=line(2)))
    radio = card(page, "cpu").get_by_role("radio")
    assert submitted(page, lambda: radio.press("Enter"))["profile"] == "cpu"


def test_a_lab_that_is_on_leaves_nothing_to_choose(show):
    seat = {"id": 1, "title": "Lab 3", "course": "dl101", "profile": "small"}
    page = show(offer(seat=seat | {"start": WHEN, "end": WHEN}), timezone_id="Asia/Tokyo")
    expect(page.locator("#frac-seat")).to_contain_text("11:30 PM")
    expect(page.locator(".frac-card")).to_have_count(0)
    expect(start_button(page)).to_have_text("Take your seat")


def test_text_stays_text_and_fits_a_phone(show):
    name = "\"'></script><img src=x>{{ 1 + 1 }}" + "w" * 120
    crowded = offer(name, line=line(0, profile_name=name, options={"profile": name[:29]}))
    page = show(crowded, viewport={"width": 320, "height": 600})
    expect(page.get_by_role("heading")).to_have_text(name)
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert submitted(page) == {"profile": name[:29]}
