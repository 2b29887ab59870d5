"""An offer with one of everything that the spawn page can show."""

from datetime import UTC, datetime

from fracspawner.messages.spawner import Offer

WHEN = datetime(2027, 9, 15, 14, 30, tzinfo=UTC)


def dial(option, low, high=None, default=None, price_each=0):
    high, default = high or low, default or low
    return {
        "option": option,
        "low": low,
        "high": high,
        "default": default,
        "price_each": price_each,
    }


def gpu(profile, name, vram, price, **more):
    return {
        "profile": profile,
        "name": name,
        "included": False,
        "has_slice": True,
        "model": "Tesla T4",
        "simulated": True,
        "card_mib": 14848,
        "dials": [dial("vram", vram), dial("compute", 25)],
        "price": price,
        "lasts_s": round(1.2 / price * 3600),
        "priority_factor": 1.5,
        "free": 4,
    } | more


def offer(name="Deep Learning 101", **more):
    dials = [
        dial("vram", 1024, 8192, 2048, 0.1 / 1024),
        dial("compute", 10, 50, 25),
        dial("cpu", 0.5, 4, 1),
        dial("ram", 1024, 16384, 4096),
    ]
    profiles = [
        {"profile": "cpu", "name": "CPU only", "included": True, "description": name},
        gpu("small", "Small slice", 2048, 0.2, description="Enough for most exercises."),
        gpu("custom", "Your own size", 2048, 0.2, dials=dials),
        gpu("half", "Half a card", 7424, 0.725, free=0, waiting=2, can_wait=True, refusal="Full."),
        gpu("whole", "A whole card", 14848, 20, refusal="It needs 1.67 credits to start."),
    ]
    suggestion = {"profile": "custom", "vram_mib": 1280, "message": "You used 1 GiB at most."}
    course = {"course": "dl101", "name": name, "remaining": 1.2, "next_reset": WHEN}
    course |= {"profiles": profiles, "suggestion": suggestion}
    return Offer.model_validate({"courses": [course], **more})


def line(position, **more):
    options = {"profile": "half", "course": "dl101", "vram": "7424MiB", "priority": True}
    return {
        "lease_id": "0" * 32,
        "profile": "half",
        "profile_name": "Half a card",
        "course": "dl101",
        "options": options,
        "position": position,
        "price": 0.18,
        "held_until": None if position else WHEN,
    } | more
