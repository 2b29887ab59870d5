"""The API reference lists `Reason`, so every refusal must take its reason from there."""

import ast
from pathlib import Path

import fracspawner
from fracspawner.messages.reasons import Reason

PACKAGE = Path(fracspawner.__file__).parent
HUB_SIDE = ("service", "store", "rules", "spawner", "backends")
RELEASED = """
    bad_course bad_dates bad_key bad_option bad_options bad_quota bad_request bad_size bad_time
    cancelled clash class_changed empty_group ended exam exists forbidden forbidden_profile
    from_hub hub_away in_lab internal_server_error lab_only lease_ended method_not_allowed
    no_budget no_card no_cards no_credits no_quota no_room no_seat no_students no_such_card
    no_such_course no_such_fund no_such_group no_such_lab no_such_lease no_such_route no_token
    not_enrolled not_found not_in_line not_running not_started nothing_free own_role quota_ended
    service_away start_failed started too_large too_late too_many_requests too_many_slices
    unavailable unknown_profile waiting which_column which_course
"""


def test_no_refusal_has_a_reason_that_is_not_listed():
    calls = [
        (path.name, node)
        for folder in HUB_SIDE
        for path in (PACKAGE / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Refused"
    ]
    assert calls
    assert [(name, c.lineno) for name, c in calls if isinstance(c.args[0], ast.Constant)] == []


def test_released_reasons_keep_their_values():
    assert set(RELEASED.split()) <= {reason.value for reason in Reason}
