"""Every reason for which a request is refused. The values are public, and never change."""

from __future__ import annotations

from enum import StrEnum
from typing import Self


class Reason(StrEnum):
    """The `reason` of a `Refusal`. The API reference lists each with its `meaning`."""

    meaning: str

    def __new__(cls, value: str, meaning: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_, member.meaning = value, meaning
        return member

    # Any request.
    BAD_REQUEST = "bad_request", "The request is malformed. The message names the field."
    TOO_LARGE = (
        "too_large",
        "The body is over its limit (413), or the slice is larger than any card allows (409).",
    )
    NO_TOKEN = "no_token", "No valid hub token was sent."
    BAD_KEY = "bad_key", "A spawner's or an agent's key is wrong."
    FORBIDDEN = "forbidden", "The caller may not do this."
    TOO_MANY_REQUESTS = (
        "too_many_requests",
        "The caller is over the limit on requests. Retry after a pause.",
    )
    NO_SUCH_RECEIVER = "no_such_receiver", "There is no such receiver of alerts."
    NO_SUCH_ROUTE = "no_such_route", "There is no such route."
    METHOD_NOT_ALLOWED = "method_not_allowed", "The route does not take this HTTP method."
    STALE = "stale", "It is no longer as the request expected. Nothing was changed."
    ALREADY_DONE = (
        "already_done",
        "A request with this `Idempotency-Key` was carried out, and its answer is no longer kept.",
    )
    UNAVAILABLE = "unavailable", "The database cannot be used now. Retry later."
    HUB_AWAY = "hub_away", "The hub did not answer. Retry later."
    INTERNAL_SERVER_ERROR = "internal_server_error", "The service failed. Its log has the error."

    # Starting a server.
    BAD_OPTION = "bad_option", "An option is malformed, or is outside what the profile offers."
    UNKNOWN_PROFILE = (
        "unknown_profile",
        "There is no such profile, or a lab's course does not offer it.",
    )
    FORBIDDEN_PROFILE = "forbidden_profile", "None of the user's courses offers the profile."
    WHICH_COURSE = "which_course", "Several courses could pay. Name one with the option `course`."
    NOT_ENROLLED = "not_enrolled", "The user is not in the course, or not on the lab's list."
    LAB_ONLY = "lab_only", "The course gives students slices only in labs."
    EXAM = "exam", "During an exam, its course gives no slice but the seat."
    IN_LAB = (
        "in_lab",
        "The profile cannot change now, since the server would restart on its lab seat.",
    )
    NO_SEAT = "no_seat", "The user has no seat in the lab now."
    TOO_MANY_SLICES = "too_many_slices", "The user already has as many slices as one user may."
    NO_CREDITS = "no_credits", "The student has too few credits left."
    QUOTA_ENDED = "quota_ended", "The course's last quota period is over."
    NO_TEAM = "no_team", "The option `team_pays` was given, and the user is in no team there."
    NO_BUDGET = "no_budget", "The course's budget or fund has too little left."
    NO_CARDS = "no_cards", "The pool has no cards."
    NOTHING_FREE = "nothing_free", "No such slice is free now. The option `wait` joins the line."
    WAITING = "waiting", "Nothing is free, and the user now has a place in the line."
    START_FAILED = "start_failed", "The server did not start."
    NO_ROOM = "no_room", "The pool cannot hold the lab, or the server's pod fits beside no card."

    # Given by the spawner, on the hub's pages and routes.
    NO_CARD = "no_card", "No card came within `place_timeout`."
    LEASE_ENDED = "lease_ended", "The lease ended before its server started."
    SERVICE_AWAY = (
        "service_away",
        "The service is unavailable, and the profile is not one that is free for all.",
    )
    BAD_OPTIONS = "bad_options", "While the service is unavailable: an option is malformed."
    BAD_SIZE = (
        "bad_size",
        "While the service is unavailable: the profile does not offer that CPU or RAM.",
    )

    # Leases and cards.
    NO_SUCH_LEASE = "no_such_lease", "There is no such lease."
    NOT_RUNNING = "not_running", "The lease has no running server."
    NOT_IN_LINE = "not_in_line", "The lease is not a place in the line."
    NEEDS_RESTART = "needs_restart", "The server cannot make this change while it runs."
    WOULD_END = "would_end", "Giving the GPU back would end processes. Send `may_end` to allow it."
    TOO_SMALL = "too_small", "The server's processes hold more VRAM than the new slice has."
    CARD_LEAVING = "card_leaving", "The cluster is taking the card back, so its drain must go on."
    NO_SUCH_CARD = "no_such_card", "There is no such card, or it is no longer held."

    # Courses and credits.
    NO_SUCH_COURSE = "no_such_course", "There is no such course."
    NO_SUCH_FUND = "no_such_fund", "There is no such fund."
    EXISTS = "exists", "A course, a fund or a team with this name exists already."
    ARCHIVED = "archived", "The course is archived, so it starts nothing and cannot be changed."
    IN_USE = "in_use", "The course or fund has been used, so it cannot be deleted."
    IN_SETTINGS = "in_settings", "The settings name the course or fund, so it cannot be deleted."
    BAD_COURSE = "bad_course", "A course's settings are wrong."
    BAD_QUOTA = "bad_quota", "The edit would change a quota period that has ended."
    NO_QUOTA = "no_quota", "The course has no quota, so a grant would have no effect."
    GRANT_LIMIT = "grant_limit", "The grant would take an assistant past the course's limit."
    NO_SUCH_TEAM = "no_such_team", "The course has no such team."
    IN_A_TEAM = "in_a_team", "The student is in another team of the course."
    NOT_FOUND = "not_found", "The course has no such grant."
    OWN_ROLE = "own_role", "Instructors cannot change their own role."
    FROM_HUB = "from_hub", "The member is enrolled through a hub group, and must be removed there."
    NO_SUCH_PERSON = "no_such_person", "Nothing is held on anyone with this login."
    PERSON_BUSY = "person_busy", "The person has a server, or a seat in a lab that is under way."
    NO_SUCH_GROUP = "no_such_group", "The hub has no such group."
    EMPTY_GROUP = "empty_group", "The hub's group has no members."
    WHICH_COLUMN = "which_column", "The class list's login column is unclear. Give `login_column`."
    NO_SUCH_PLATFORM_COURSE = "no_such_platform_course", "No launch has come from such a course."
    CANNOT_SYNCHRONISE = (
        "cannot_synchronise",
        "The course is not linked to a learning platform that can be asked for its members.",
    )
    PLATFORM_FAILED = "platform_failed", "The learning platform did not give the course's members."
    CLASS_CHANGED = "class_changed", "The class has changed since the preview."

    # Labs.
    NO_SUCH_LAB = "no_such_lab", "There is no such lab."
    NO_STUDENTS = "no_students", "The course or the section has no students."
    BAD_TIME = "bad_time", "A start, an end or a length is not allowed."
    BAD_DATES = "bad_dates", "A weekly lab's last day or skipped days are wrong."
    CLASH = "clash", "All of the lab's students have another lab at that time."
    TOO_LATE = "too_late", "The field cannot change once the lab's warm-up, or the lab, has begun."
    NOT_STARTED = "not_started", "The lab has not started, so it can be cancelled but not ended."
    STARTED = "started", "The lab has started, so it can be ended but not cancelled."
    ENDED = "ended", "The lab has ended."
    CANCELLED = "cancelled", "The lab was cancelled."
