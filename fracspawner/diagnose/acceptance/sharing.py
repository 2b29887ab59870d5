"""PyTorch jobs side by side under the real agent, and what happens when one of them is in trouble.

A job's share is its speed in its slice over its speed alone with no slice, so no meter is trusted.
"""

from __future__ import annotations

import importlib.util
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

from fracspawner.diagnose.acceptance import defaults
from fracspawner.diagnose.acceptance.rig import GIB, START_S, AcceptanceRig, expect_metered
from fracspawner.diagnose.doctor.control import with_no_slice
from fracspawner.diagnose.doctor.outcome import Check, Failed, NotRun, expect
from fracspawner.diagnose.doctor.share import TOLERANCE_POINTS, expect_between
from fracspawner.units import MIB

if TYPE_CHECKING:
    from fracspawner.diagnose.acceptance.agent import RunningAgent, TrialLease

    Incident = Callable[[AcceptanceRig, RunningAgent, TrialLease], str]

_EIGHT = (12.5,) * 8
_WARM_S, _MEASURE_S = 4, 15


def side_by_side(shares: Sequence[float], incident: Incident | None, rig: AcceptanceRig) -> str:
    """Checks each job's share. With an `incident` in the first job, only the others' shares."""
    _needs_agents_packages()
    from fracspawner.diagnose.acceptance.agent import RunningAgent

    if incident and rig.short:
        shares = shares[:2]
    rig.needs_idle_card()
    alone_s = rig.once("the job's speed alone", partial(_step_alone_s, rig))
    with RunningAgent(rig) as agent:
        leases = _start_training(rig, agent, shares)
        time.sleep(rig.seconds(_WARM_S))
        start, first_report = time.monotonic(), len(agent.reports)
        happened = [incident(rig, agent, leases[0])] if incident else []
        time.sleep(max(0, start + rig.seconds(_MEASURE_S) - time.monotonic()))
        end, judged = time.monotonic(), slice(1 if incident else 0, None)
        steps_s = [t.worker.call("loop.step_s_between", start, end) for t in leases[judged]]
        last = agent.await_reports(1)
    got = [100 * alone_s / step_s for step_s in steps_s]
    rig.figures |= {
        "step_alone_s": alone_s,
        "percent_by_speed": got,
        "percent_by_agent": [
            fmean(lease.reading(each).gpu_percent or 0 for each in agent.reports[first_report:])
            for lease in leases[judged]
        ],
        "interference_percent": last.interference_percent,
    }
    for lease in leases[judged]:
        expect_metered(lease.slice)
        expect(lease.reading(last).counted_mib, "a slice's library never reached the agent")
        expect(not lease.slice.usage().refusals, "a job that fits its slice was refused memory")
    for alert in agent.alerts():
        raise Failed(f"an alert: {alert}")
    whose = "its neighbours" if incident else "they"
    listed = "/".join(f"{percent:.1f}" for percent in got)
    caps = "/".join(f"{share:g}" for share in dict.fromkeys(shares))
    said = "; ".join([*happened, f"{whose} had {listed}% under caps of {caps}%, with no alert"])
    for percent, share in sorted(zip(got, shares[judged]), key=lambda p: p[1] - p[0]):
        expect_between(share - TOLERANCE_POINTS, percent, share + TOLERANCE_POINTS, said)
    return said


def runs_out_of_memory(_rig: AcceptanceRig, _agent: RunningAgent, lease: TrialLease) -> str:
    _fill(lease)
    _train_on(lease)
    return "one ran out of memory, and trained on"


def is_killed(rig: AcceptanceRig, agent: RunningAgent, lease: TrialLease) -> str:
    lease.worker.close()
    killed = time.monotonic()
    expect(not lease.slice.usage().used_bytes, "the library still counts a killed job's memory")
    agent.await_report(
        lambda report: not (lease.reading(report).vram_mib or lease.reading(report).counted_mib),
        "see a killed job's memory go",
    )
    rig.figures["gone_after_s"] = gone_s = time.monotonic() - killed
    return f"one was killed, and the agent saw its memory gone after {gone_s:.1f} s"


def loads_code_when_full(rig: AcceptanceRig, agent: RunningAgent, lease: TrialLease) -> str:
    _fill(lease)
    refused = lease.worker.call("training.load_code", timeout_s=START_S)
    if (held_mib := lease.reading(agent.await_reports(4)).vram_mib) is None:
        raise NotRun("the agent cannot tell whose memory is whose here: see driver.pids")
    over_mib = held_mib - lease.slice.limits.vram_mib
    rig.figures |= {"over_ceiling_mib": over_mib, "refused": refused}
    said = f"one loaded code in a full slice, and held its ceiling {over_mib:+} MiB"
    # The service lets it be while the card has room, which a card under test nearly always has.
    expect(over_mib <= defaults.OVERRUN_MARGIN_MIB, f"{said}: on a full card it would be stopped")
    _train_on(lease)
    return f"{said}, with {', '.join(refused) or 'nothing'} refused"


def _needs_agents_packages() -> None:
    if sys.version_info < (3, 11):
        raise NotRun("the agent needs Python 3.11 or newer")
    if not importlib.util.find_spec("pydantic"):
        raise NotRun("the agent lacks a package: pip install pydantic")


def _job(rig: AcceptanceRig) -> tuple[str, str, int]:
    return "training.build", "wide_mlp", 2048 * rig.scale


def _step_alone_s(rig: AcceptanceRig) -> float:
    """Timed once the card is warm, as it is when the jobs share it."""
    with rig.bare() as worker, with_no_slice():
        worker.call(*_job(rig), timeout_s=START_S)
        return fmean(worker.call("training.step_times", rig.seconds(_WARM_S), rig.seconds(5)))


def _start_training(
    rig: AcceptanceRig, agent: RunningAgent, shares: Sequence[float]
) -> list[TrialLease]:
    room = GIB if rig.scale == 1 else 2 * GIB
    rig.needs_free(len(shares) * (room + rig.charged_context_mib * MIB))
    agent.await_reports(1)
    leases = [agent.admit(share, room) for share in shares]
    agent.await_reports(2)
    for probe in (_job(rig), ("training.keep_training",)):
        for lease in leases:
            lease.worker.start(*probe)
        for lease in leases:
            lease.worker.result(START_S)
    return leases


def _fill(lease: TrialLease) -> None:
    lease.worker.call("loop.stop")
    refused = lease.worker.call("training.fill", lease.slice.ceiling)
    expect(refused, "a job took more than its whole slice, and was never refused")
    expect(lease.slice.usage().refusals, "a job ran out of memory, but not at its ceiling")


def _train_on(lease: TrialLease) -> None:
    lease.worker.call("training.release")
    lease.worker.call("training.keep_training")


_SHARES = "Slices on a full card do not get what they were promised. See measures.switching too."
_HARM = "One student's trouble can reach the others, or raise an alert that is not true."
CHECKS = [
    Check(f"agent.{name}", claim, partial(side_by_side, shares, None), _SHARES)
    for name, shares, claim in (
        ("50-50", (50, 50), "Two jobs get half of the card each."),
        ("30-70", (30, 70), "Two jobs get 30% and 70% of the card."),
        ("eight", _EIGHT, "Eight jobs get 12.5% of the card each."),
    )
] + [
    Check(f"agent.{name}", claim, partial(side_by_side, _EIGHT, incident), _HARM)
    for name, incident, claim in (
        ("out-of-memory", runs_out_of_memory, "A job that runs out of memory harms no other."),
        ("killed", is_killed, "A job that is killed harms no other, and its memory comes back."),
        ("late-code", loads_code_when_full, "A full slice that loads code is not stopped."),
    )
]
