"""Every check passes on a sound machine, and is seen to fail on one that is not."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from fracspawner.diagnose.doctor import CHECKS
from fracspawner.diagnose.doctor.outcome import Check, Outcome
from fracspawner.diagnose.doctor.rig import Rig
from fracspawner.diagnose.doctor.summary import summary
from fracspawner.diagnose.worker import Hung, Worker
from fracspawner.simulator import Card
from tests.clients.host import Host, run
from tests.clients.toolkit import with_runtime
from tests.diagnose.commands import HERE, ON_THE_CLOCK, check, examine, with_fault

ON_SLICES = [
    *("machine.library", "machine.context", "size", "ceiling", "route", "variables"),
    *("processes", "framework.runtime", "framework.cupy", "demand.driver", "parking.driver"),
]
# tests/frameworks runs these. Those on demand are judged by the same code as `*.driver`.
WITH_REAL_FRAMEWORKS = {
    f"framework.{name}"
    for name in ("torch", "torch-expandable", "torch-async", "jax", "tensorflow")
} | {each.name for each in CHECKS if re.match(r"(demand|parking)\.torch", each.name)}

UNTESTED = "self_test_of_parking_passes"

# The check, the card, the fault, and what the doctor says.
BAD_MACHINES = [
    ("machine.driver", Card(cuda_version=11080), None, "CUDA 11.8, not 12"),
    ("machine.nvml", Card(), "no_nvml", "NVML does not show this card"),
    ("machine.card", Card(mig=True), None, "MIG"),
    ("machine.card", Card(virtualization=2), None, "vGPU"),
    ("machine.card", Card(integrated=True), None, "integrated"),
    ("machine.mode", Card(), "exclusive_mode", "nvidia-smi -c DEFAULT"),
    ("machine.context", Card(context_mib=400), None, "takes 400 MiB"),
    ("driver.lookups", Card(), "private_entry_points", "no export's address"),
    ("driver.granules", Card(), "large_granules", "takes 8.0 MiB"),
    ("driver.reset", Card(), "reset_frees_nothing", "128 MiB of linear memory is left"),
    ("driver.unseen", Card(), "large_modules", "took 128 MiB"),
    ("driver.stack", Card(), "fixed_stack", "saves nothing"),
    ("driver.events", Card(), "events_leave_out_neighbours", "1.00 times as long"),
    ("driver.turns", Card(slice_us=200_000), None, "too little"),
    ("driver.wait", Card(slice_us=50_000), None, "over 100 ms for seven"),
    ("driver.switches", Card(switch_us=2000), None, "too little"),
    ("driver.capture", Card(), "queries_break_captures", "cuEventQuery"),
    ("driver.pids", Card(pids="host"), None, "is not among"),
    ("driver.pids", Card(process_memory=False), None, "not its memory"),
    ("driver.samples", Card(), "no_samples", "was not named"),
    ("driver.uuids", Card(), "other_uuids", "GPU-other"),
    ("parking.driver", Card(checkpoints="lose_contents"), UNTESTED, "a buffer changed"),
    ("parking.driver", Card(checkpoints="keep_memory"), UNTESTED, "only 0 MiB left the card"),
]
BAD_LIBRARIES = [
    ("ceiling.linear", Card(), "library_hides_the_card", "works with no slice.*NO_DEVICE"),
    ("ceiling.pool", Card(), "library_lacks_pools", "works with no slice.*NOT_SUPPORTED"),
    ("ceiling.linear", Card(), "library_refuses_with_another_error", "INVALID_VALUE"),
    ("ceiling.linear", Card(), "library_crashes", "works with no slice.*exit status 139"),
    ("ceiling.linear", Card(), "library_never_refunds", "refused at 0 MiB"),
    ("size.nvml", Card(), "library_hides_nvml", "none in one"),
]
CANNOT_TELL = [
    ("ceiling.pool", Card(pools=False), None, "NOT_SUPPORTED"),
    ("ceiling.imported", Card(), "no_ipc", "fails with no slice too"),
    ("ceiling.linear", Card(vram_mib=700), None, "needs 1,636 MiB free"),
    ("ceiling.holes", Card(), "no_nvml", "NVML does not show"),
    ("driver.samples", Card(pids="host"), None, "see driver.pids"),
    ("parking.driver", Card(persistence=False), None, "cannot park. Parking needs persistence"),
]


def equipped(host):
    """The host's environment, with stand-ins for the CUDA runtime, CuPy and nvidia-smi."""
    environment, programs = with_runtime(host), host.folder / "bin"
    programs.mkdir()
    script = (HERE / "stand_ins/nvidia_smi.py").read_text()
    (programs / "nvidia-smi").write_text(f"#!{sys.executable}\n{script}")
    (programs / "nvidia-smi").chmod(0o755)
    return environment | {
        "PYTHONPATH": f"{HERE / 'stand_ins'}:{environment['PYTHONPATH']}",
        "PATH": f"{programs}:{host.outside['PATH']}",
    }


def other_than(verdict, outcomes):
    return {name: each["detail"] for name, each in outcomes.items() if each["verdict"] != verdict}


def test_an_h100_among_four_cards_in_a_container_on_an_old_driver(tmp_path):
    card = Card(
        "NVIDIA H100",
        81000,
        context_mib=520,
        multiprocessors=132,
        threads_per_multiprocessor=2048,
        cuda_version=12020,
        pids="host",
    )
    host = Host(tmp_path, Card(), Card(), card, Card())
    names = [each.name for each in CHECKS if each.name not in ON_THE_CLOCK | WITH_REAL_FRAMEWORKS]
    outcomes = examine(equipped(host), "--card", "2", *names)
    assert other_than("pass", outcomes).keys() == {"driver.pids", "driver.samples"}
    assert [bool(each.record().busy_s) for each in host.cards] == [False, False, True, False]
    assert not any(each.record().used_bytes for each in host.cards)


def test_every_check_on_memory_fails_without_the_library(host):
    outcomes = examine(equipped(host), "--without-library", *ON_SLICES)
    assert other_than("fail", outcomes) == {}
    assert all(each["advice"] for each in outcomes.values())


def test_every_check_on_shares_fails_without_the_library(tmp_path):
    def verdict(name):
        environment = Host(tmp_path / name).outside
        return examine(environment, "--without-library", name)[name]["verdict"]

    with ThreadPoolExecutor(3) as pool:
        verdicts = pool.map(verdict, [each.name for each in CHECKS if each.group == "share"])
    assert set(verdicts) == {"fail"}


def test_no_check_is_left_that_has_not_been_seen_to_fail():
    shown = {*ON_SLICES, *WITH_REAL_FRAMEWORKS, "share", *(row[0] for row in BAD_MACHINES)}
    assert [each.name for each in CHECKS if not {each.name, each.group} & shown] == []


@pytest.mark.parametrize(
    ("verdict", "name", "card", "fault", "said"),
    [
        *(("fail", *row) for row in BAD_MACHINES + BAD_LIBRARIES),
        *(("not-run", *row) for row in CANNOT_TELL),
    ],
)
def test_a_fault_is_named(tmp_path, verdict, name, card, fault, said):
    outcome = examine(with_fault(Host(tmp_path, card).outside, fault), name)[name]
    assert outcome["verdict"] == verdict, outcome["detail"]
    assert re.search(said, outcome["detail"])


def test_what_a_framework_holds_beyond_the_books_is_given(host):
    detail = examine(equipped(host), "framework.cupy")["framework.cupy"]["detail"]
    assert "at 1,024 MiB of 1,024 MiB; it holds 0 MiB that the library does not count" in detail


def test_a_broken_framework_is_not_blamed_on_the_slice(host, tmp_path):
    (tmp_path / "torch.py").write_text("raise RuntimeError('no kernel image is available')")
    outcome = examine(host.outside | {"PYTHONPATH": str(tmp_path)}, "framework.torch")
    assert outcome["framework.torch"]["verdict"] == "not-run"
    assert "no kernel image" in outcome["framework.torch"]["detail"]


def test_timings_are_not_judged_on_a_busy_card(host):
    with Worker(host.outside) as neighbour:
        neighbour.call("work.keep_busy", 500_000_000)
        while check(host.outside)["cards"][0]["busy_percent"] < 50:
            pass
        outcome = examine(host.outside, "share.short")["share.short"]
    assert (outcome["verdict"], outcome["detail"][:10]) == ("not-run", "other work")


def test_a_lower_clock_is_not_taken_for_a_lower_share(host):
    outcomes = examine(with_fault(host.outside, "clock_drops_under_a_cap"), "share.long")
    detail = outcomes["share.long"]["detail"]
    assert float(re.search(r"([\d.]+)% of the card", detail)[1]) > 18, detail


def test_after_three_hangs_the_rest_are_not_run():
    def hang(_rig):
        raise Hung("no answer")

    rig = SimpleNamespace(hangs=0, clear=lambda: None)
    verdicts = [Rig.run(rig, Check("a.b", "", hang)).verdict for _ in range(4)]
    assert verdicts == ["fail", "fail", "fail", "not-run"]


def test_the_summary_claims_only_what_ran():
    verdicts = {"machine": "pass", "size": "pass", "share": "not-run", "driver": "fail"}
    text = summary(
        [
            Outcome(each.name, each.claim, verdicts[each.group], "", 0, each.advice)
            for each in CHECKS
            if each.group in verdicts
        ]
    )
    for line in (
        r"This machine +passed all \d+ checks",
        r"The VRAM ceiling +passed 4 of its \d+ checks, and the rest did not run",
        "The compute share +not tested",
        "Frameworks +not tested",
        r"driver +FAILED (\d+) of its \1 checks",
        "Failed: driver.lookups\n  Programs built on the CUDA runtime may miss the library",
    ):
        assert re.search(line, text), text


@pytest.mark.parametrize(
    ("arguments", "variables", "said"),
    [
        (["celing"], {}, "there is no check or group 'celing'"),
        (["--card", "7"], {}, "there is no card '7'. There are 0: Tesla T4"),
        ([], {"CUDA_VISIBLE_DEVICES": ""}, "shows no card"),
    ],
)
def test_what_keeps_it_from_starting_is_said(host, arguments, variables, said):
    done = run(host.outside | variables, "fracspawner", "doctor", *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert said in done.stderr


def test_it_does_not_run_inside_a_slice(host):
    done = run(host.slice(1024)[1], "fracspawner", "doctor")
    assert done.returncode == 1
    assert "inside a slice" in done.stderr
