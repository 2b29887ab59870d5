"""One day on the campus. The service is upgraded at 11:00. Users are named for their parts."""

from tests.releases.campus import COURSE, LAB, iso, lease_ids, reading, without_new_ids

UPGRADE = "11:00"
CLASS = ["late", "seated", "seated2", "stepped-out", "waited", "own-window"]
LINE = ["lapsed", "claimer", "held", "urgent", "first", "second", "gave-up"]
STUDENTS = [
    *("zoë", "李雷", "free", "warned", "drained", "job", "starting", "changing"),
    *("nearly-broke", "broke", "timed", "unlucky", "dropped", *LINE),
]
MEMBERS = {
    "dl": {**dict.fromkeys(STUDENTS, ()), "restarted": ["Übung B"], "classmate": ["Übung B"]},
    "vision": {**dict.fromkeys(CLASS, ("A",)), "in-the-way": [], "zoë": []},
    "tiny": {"over-budget": []},
}


async def morning(campus):
    """From the evening before until the upgrade."""
    await open_campus(campus)
    await end_leases_for_every_reason(campus)
    await hold_a_lab_to_its_end(campus)
    await give_and_take_credits(campus)
    await start_servers_with_stops_ahead(campus)
    await form_a_line(campus)
    await fill_the_last_minutes(campus)


async def report(campus, uuid, **fields):
    [card] = [card for card in await campus.ask("GET cards") if card["uuid"] == uuid]
    body = {"card": reading(uuid), **fields}
    await campus.ask("POST cards/{card_id}/report", body, card_id=card["id"])


async def uuid_of_card(campus, user):
    card_id = (await campus.leases(user))[0]["card"]
    return next(card["uuid"] for card in await campus.ask("GET cards") if card["id"] == card_id)


async def staff(campus, route, body, course_id="dl", **path):
    return await campus.ask(route, body, course_id=course_id, **path)


async def open_campus(campus):
    await campus.loops.sync_cards()
    for card in await campus.ask("GET cards"):
        await report(campus, card["uuid"], context_mib=300)
    for course_id, members in MEMBERS.items():
        for name, sections in members.items():
            body = {"sections": list(sections)}
            await staff(campus, f"PUT {COURSE}/members/{{name}}", body, course_id, name=name)
    await staff(campus, f"PATCH {COURSE}", {"name": "Vision ✓"}, "vision")


async def end_leases_for_every_reason(campus):
    await campus.start("李雷", "small")  # The week's quota is reset at midnight.
    await campus.go_to("06:00")
    await campus.start("over-budget", "small")
    await campus.start("timed", "timed")
    await campus.start("dropped", "brief")
    await campus.start("broke", "whole")
    await campus.start("unlucky", "whole")
    lost = await uuid_of_card(campus, "unlucky")
    await campus.go_to("06:03", step_s=30)
    campus.unplugged.add(lost)
    await report(campus, lost, lost=True, error="It fell off the bus.")
    await campus.round()

    lease_id = await campus.start("unlucky", "small")
    overrun = [{"lease_id": lease_id, "vram_mib": 3000}]
    await report(campus, await uuid_of_card(campus, "unlucky"), slices=overrun)
    await campus.go_to("06:05", step_s=30)

    campus.slow.add("unlucky")
    await campus.start("unlucky", "small")
    await campus.hub.finish(campus.hub.runs["unlucky", ""], "L’image est introuvable.")

    # A server goes unseen and is then stopped by staff, which takes a correction.
    lease_id = await campus.start("warned", "small")
    await campus.go_to("06:20")
    campus.hub.forget(campus.hub.runs["warned", ""])
    campus.now += 600
    body = {"why": "Maintenance", "notice": False}
    await staff(campus, f"POST {COURSE}/leases/{{lease_id}}/stop", body, lease_id=lease_id)
    await campus.go_to("06:31")
    await staff(campus, f"DELETE {COURSE}/members/{{name}}", None, name="dropped")


async def hold_a_lab_to_its_end(campus):
    await campus.start("restarted", "cpu")
    lab = {"start": iso("07:30"), "minutes": 60, "profile": "seat", "section": "Übung B"}
    await staff(campus, f"POST {COURSE}/labs", {**lab, "title": "Première", "staff": ["tutor"]})
    await campus.go_to("08:40", step_s=300)


async def give_and_take_credits(campus):
    grants = f"POST {COURSE}/grants"
    await staff(campus, grants, {"user": "李雷", "amount": 2, "why": "项目", "key": "once"})
    await staff(campus, grants, {"everyone": True, "amount": 0.25, "why": "A slip"})
    slip = (await staff(campus, f"GET {COURSE}/grants", None))[0]
    body = {"grant": slip["id"], "everyone": True, "why": "Not meant"}
    await staff(campus, f"POST {COURSE}/withdrawals", body)
    expiring = {"user": "free", "amount": 1, "why": "Until noon", "expires": iso("12:00")}
    await staff(campus, grants, expiring)
    body = {"lease": (await campus.leases("timed"))[0]["id"], "why": "Désolé"}
    await staff(campus, f"POST {COURSE}/refunds", body)
    body = {"start": iso("06:00"), "end": iso("06:10"), "why": "An outage"}
    await staff(campus, f"POST {COURSE}/refunds", body)
    await campus.go_to("09:30")
    await staff(campus, grants, {"user": "broke", "amount": 1, "why": "To finish"})
    await campus.start("broke", "small")  # Paid from the grant.


async def start_servers_with_stops_ahead(campus):
    await campus.start("zoë", "custom", vram="1500MiB", course="dl")
    await campus.start("zoë", "small", "thèse", course="vision", priority=True)
    await campus.start("free", "cpu")
    await campus.start("prof", "half")
    await campus.start("in-the-way", "guest")
    await campus.start("restarted", "cpu")
    for user in ("warned", "job", "changing"):
        await campus.start(user, "small")
    lease_id = await campus.start("nearly-broke", "dear")
    beat = {"idle_s": 0, "vram_used_mib": 900, "vram_peak_mib": 1400, "refusals": 2}
    await campus.ask("POST leases/{lease_id}/heartbeat", beat, lease_id=lease_id)
    weekly = {"start": iso("12:30"), "minutes": 45, "profile": "seat", "section": "Übung B"}
    await staff(campus, f"POST {COURSE}/labs", {**weekly, "weekly_until": "2025-09-17"})
    await campus.go_to("10:30", step_s=1800)
    await campus.start("drained", "whole")
    await campus.start("tutor", "half")
    await campus.start("timed", "timed")


async def form_a_line(campus):
    """The A10 has two halves, and the professor keeps one of them."""
    for user in ("lapsed", "claimer", "held", "gave-up"):
        await campus.join_line(user)
        campus.now += 1
    place = await campus.join_line("gave-up")
    await campus.ask("DELETE leases/{lease_id}", lease_id=place["lease_id"])
    await campus.go_to("10:35")
    await campus.stop("tutor")
    await campus.go_to("10:41")
    await campus.start("claimer", "half")
    for user in ("first", "second"):
        await campus.join_line(user)
        campus.now += 1
    await campus.go_to("10:58")
    await campus.stop("prof")
    await campus.join_line("urgent", priority=True)


async def fill_the_last_minutes(campus):
    await campus.go_to("10:59:15")
    lab = {"start": "now", "minutes": 60, "profile": "seat", "section": "A", "title": "Filtres"}
    lab = await staff(campus, f"POST {COURSE}/labs", lab, "vision")
    window = {"start": iso("13:30"), "minutes": 40}
    path = {"lab_id": lab["id"], "name": "own-window"}
    await staff(campus, f"PUT {LAB}/windows/{{name}}", window, "vision", **path)
    campus.slow.add("late")
    await campus.go_to("10:59:30", step_s=5)
    await campus.stop("stepped-out")  # The lab is a place short until `in-the-way` has gone.

    async def lease_of(user):
        return {"lease_id": (await campus.leases(user))[0]["id"]}

    body = {"why": "Trop de mémoire", "notice": True}
    await staff(campus, f"POST {COURSE}/leases/{{lease_id}}/stop", body, **await lease_of("warned"))
    card_id = (await campus.leases("drained"))[0]["card"]
    await campus.ask("POST cards/{card_id}/drain", card_id=card_id)
    await report(campus, await uuid_of_card(campus, "warned"), outside_mib=64)
    body = {"when": "job_ends", "then": {"profile": "cpu"}}
    await campus.ask("POST leases/{lease_id}/stop", body, **await lease_of("job"))
    campus.slow |= {"starting", "changing"}
    await campus.start("starting", "small")
    body = {"then": {"profile": "custom", "vram": "2GiB"}}
    await campus.ask("POST leases/{lease_id}/stop", body, **await lease_of("changing"))
    await campus.go_to(UPGRADE)
    await campus.loops.roll_up()


async def afternoon(campus):
    """From the upgrade on. Gives the time and the routes' answers, at the start and twice more.

    There is a round at each deadline, since the old release dated a stop by the round that saw it.
    """
    first = await campus.answers()
    yield UPGRADE, first
    await campus.loops.sync_cards()
    await campus.go_to("11:01", step_s=15)
    await campus.start("held", "half")
    await campus.go_to("11:07", step_s=30)
    yield "11:07", without_new_ids(await campus.answers(), lease_ids(first))
    await campus.stop("claimer")
    await campus.go_to("11:30", step_s=60)
    await campus.go_to("11:59:15")
    for time in ("12:00", "12:10", "12:20", "12:26", "12:30", "13:15", "13:25", "13:30", "14:10"):
        await campus.go_to(time)
        await campus.round()
    await campus.go_to("16:00")
    yield "16:00", without_new_ids(await campus.answers(), lease_ids(first))
