"""`make test-gpu`: its budget, its results and its report, and the parts that need no framework.

tests/frameworks/test_acceptance.py has the parts that need one.
"""

import json
import re
import signal
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from fracspawner.diagnose import doctor
from fracspawner.diagnose.acceptance import defaults, models, parts
from fracspawner.diagnose.acceptance.supervisor import Options, Supervisor
from fracspawner.diagnose.doctor.outcome import Failed, NotRun
from fracspawner.rules.contention import SWITCHING
from fracspawner.settings.hub import Settings
from fracspawner.simulator import Card
from tests.agent.rig import wait_for
from tests.clients.host import Host, run, start
from tests.diagnose.commands import ACCEPTANCE, accept, with_fault


def verdicts(report):
    return {name: each["verdict"] for name, each in report.items()}


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


def test_the_parts_hold_every_check_of_the_doctor_once():
    names = [each.name for each in parts.CHECKS]
    assert len(set(names)) == len(names)
    assert set(doctor.CHECKS) < set(parts.CHECKS)
    assert {each.group for each in parts.CHECKS} == {g for t in parts.TOPICS.values() for g in t}


@pytest.mark.parametrize(
    ("named", "for_the_doctor", "wanted"),
    [
        (["agent"], [], r"agent\..*"),
        (["models.gpt2", "programs.jax"], [], r"models\.gpt2\..*|programs\.jax"),
        (["doctor-time"], [], r"(share|driver)\..*"),
        ([], ["size"], r"(size|overhead)\..*"),
        (["doctor", "measures"], ["share.long"], r"share\.long|measures\..*"),
    ],
)
def test_what_is_chosen(named, for_the_doctor, wanted):
    chosen = [each.name for part in parts.select(named, for_the_doctor) for each in part.checks]
    assert chosen == [each.name for each in parts.CHECKS if re.fullmatch(wanted, each.name)]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--part=modles"], "there is no part or check 'modles'. The parts are doctor-memory, "),
        (["celing"], "there is no check or group 'celing'"),
        (["--part=share", "size"], "no check in common"),
        (["--card=7"], "there is no card '7'. There are 0: Tesla T4"),
        (["--budget=5"], "expected a duration with its unit"),
        (["--report"], "there are no results in"),
        (["--results=/dev/null/results"], "Not a directory"),
    ],
)
def test_what_keeps_it_from_starting_is_said(host, results, arguments, said):
    done = run(host.outside, ACCEPTANCE, f"--results={results}", *arguments)
    assert done.returncode and not done.stdout
    assert said in done.stderr and "Traceback" not in done.stderr


def test_runs_add_up_and_each_gives_its_own_status(host, results):
    def status(fault, *arguments):
        environment = with_fault(host.outside, fault)
        return run(environment, ACCEPTANCE, f"--results={results}", *arguments).returncode

    assert status("exclusive_mode", "--part=machine.mode") == 1
    with (results / "results.jsonl").open("a") as file:
        file.write('{"outcome": {"name": "cut sh')
    assert status(None, "--part=machine.nvml") == 0
    assert status("no_compute_mode", "--part=machine.mode") == 0
    assert status(None, "--report") == 1
    report = (results / "report.txt").read_text()
    assert re.search(r"^pass +machine.nvml", report, re.MULTILINE)
    assert re.search(r"^FAIL +machine.mode", report, re.MULTILINE), "a not-run hid a failure"
    assert status(None, "--part=machine.mode") == 0
    assert status(None, "--report") == 0


def test_results_from_another_card_are_left_out(tmp_path, results):
    accept(Host(tmp_path / "a", Card("NVIDIA A10")).outside, results, "--part=machine.mode")
    report = accept(Host(tmp_path / "b").outside, results, "--part=machine.nvml")
    assert verdicts(report) == {"machine.nvml": "pass"}
    assert "another card, driver or mode: 1." in (results / "report.txt").read_text()


def test_a_crash_costs_one_check(host, results):
    report = accept(with_fault(host.outside, "nvml_crashes"), results, "--part=machine")
    assert "Aborted" in report.pop("machine.mode")["detail"]
    assert list(verdicts(report).values()) == ["pass"] * 5


def supervised(monkeypatch, environment, names, check_limit_s, budget_s):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("fracspawner.diagnose.acceptance.supervisor._GRACE_S", 5)
    monkeypatch.setattr("fracspawner.diagnose.acceptance.supervisor._CLEAN_UP_S", 0.1)
    (part,) = parts.select(names)
    with closing(Supervisor(Options(None, True, True, budget_s))) as supervisor:
        ran = supervisor.run(replace(part, check_limit_s=check_limit_s))
        return [(each.outcome.verdict, each.outcome.detail) for each in ran]


@pytest.mark.parametrize(
    ("fault", "names", "said"),
    [
        ("launches_hang", ["machine.driver", "machine.nvml"], "did not end within 1 s"),
        ("nvml_hangs", ["machine.mode", "size.cuda"], "did not answer within 6 s"),
    ],
)
def test_a_hang_costs_one_check(host, monkeypatch, fault, names, said):
    first, second = supervised(monkeypatch, with_fault(host.outside, fault), names, 1, 300)
    assert first[0] == "fail" and said in first[1]
    assert second[0] == "pass" or "did not end within 1 s" in second[1]
    assert not host.cards[0].record().used_bytes


def test_a_part_ends_with_its_budget_and_says_what_is_left(host, results):
    environment = with_fault(host.outside, "launches_hang")
    report = accept(environment, results, "--part=machine", "--budget=3s")
    assert len(report) == 6
    for name, each in report.items():
        assert each["verdict"] == "not-run" and each["detail"].endswith(f"PART={name}")
    assert not host.cards[0].record().used_bytes


def test_an_interrupted_run_leaves_its_report_and_no_process(host, results, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    environment = with_fault(host.outside, "launches_hang") | {"TMPDIR": str(temporary)}
    chosen = "--part=machine.nvml", "--part=driver.unseen"
    with start(environment, ACCEPTANCE, f"--results={results}", *chosen) as process:
        wait_for(lambda: (results / "report.txt").exists() and host.cards[0].record().used_bytes)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 130
    assert not [each for each in children if each.is_running()]
    assert not list(temporary.iterdir())
    assert "pass     machine.nvml" in (results / "report.txt").read_text()


def test_no_secret_is_written(host, results):
    secrets = {"HUB_TOKEN": "f00dfeedcafe", "HOME": "/home/lovelace"}
    environment = with_fault(host.outside, "launches_tell_secrets") | secrets
    report = accept(environment, results, "--part=machine.driver")
    assert report["machine.driver"]["output"] == "$HUB_TOKEN https://example.org ~/thesis"
    written = json.dumps(report) + "".join(each.read_text() for each in results.iterdir())
    assert not re.search("f00dfeedcafe|hunter2|lovelace", written)


def test_the_measures_find_what_the_card_was_made_with(tmp_path, results):
    made = Card(
        context_mib=520,
        multiprocessors=132,
        slice_us=5000,
        switch_us=1500,
        unlisted_mib=20,
        event_call_ns=8000,
    )
    host = Host(tmp_path, made)
    report = accept(
        host.outside,
        results,
        "--part=measures.switching",
        "--part=measures.reserve",
        "--part=measures.calls",
    )
    assert set(verdicts(report).values()) == {"fail"}
    figures = report["measures.switching"]["figures"]
    assert figures["slice_us"] == pytest.approx(5000, rel=0.3)
    assert figures["switch_us"] == pytest.approx(1500, rel=0.5)
    assert report["measures.calls"]["figures"]["event_call_ns"] > 6000  # A busy host only adds.
    text = (results / "report.txt").read_text()
    assert "admission.reserve: at least 660 MiB. The default is 640 MiB." in text
    assert "context_mib=500, multiprocessors=132," in text


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("measures.tiny-kernels", ["--without-library"], "2.0 µs: 0% for"),
        ("overhead.calls", [], "the benchmark failed"),
    ],
)
def test_a_fault_is_named(host, results, name, options, said):
    environment = host.outside | {"CC": "false"}
    outcome = accept(environment, results, f"--part={name}", *options)[name]
    assert outcome["verdict"] == "fail" and said in outcome["detail"], outcome


SOUND = models.Measurement("2", 16, [(0.1, 0.1002, 0.1005)], 0.4, 0.099, 0.098, 200, 1500, 1500)
LIGHT = {"profiled_s": 0.01, "billed_s": 0.01}


@pytest.mark.parametrize(
    ("judge", "changes", "raised"),
    [
        (models.metered, {}, None),
        (models.metered, {"rounds_s": [(0.1, 0.1, 0.102)]}, Failed),
        (models.metered, {"rounds_s": [(0.1, 0.1009, 0.102)]}, NotRun),
        (models.metered, {"rounds_s": [(0.1, 0.105, 0.1)]}, NotRun),
        (models.metered, {"rounds_s": [(0.1, 0.105, 0.12)]}, Failed),
        (models.metered, {"rounds_s": [(0.1, 0.1, 0.1), (0.1, 0.1, 0.2), (0.2, 0.1, 0.1)]}, None),
        (models.capped, {}, None),
        (models.capped, {"capped_s": 0.35}, Failed),
        (models.capped, {"capped_s": 0.46}, Failed),
        (models.capped, LIGHT | {"capped_s": 0.105}, None),
        (models.capped, LIGHT | {"capped_s": 0.13}, Failed),
        (models.capped, {"profiled_s": 0.04, "capped_s": 0.16}, None),
        (models.capped, {"profiled_s": 0.04, "billed_s": 0.014, "capped_s": 0.1}, Failed),
        (models.billed, {}, None),
        (models.billed, {"profiled_s": 0.038, "billed_s": 0.014}, Failed),
        (models.billed, {"profiled_s": 0.08}, Failed),
        (models.billed, {"profiled_s": None}, NotRun),
        (models.memory, {}, None),
        (models.memory, {"unseen_mib": 600}, Failed),
        (models.memory, {"unseen_mib": -100}, Failed),
        (models.memory, {"unseen_mib": None}, NotRun),
    ],
)
def test_how_a_model_is_judged(judge, changes, raised):
    found = replace(SOUND, **changes)
    if raised is None:
        assert re.search(r"\d", judge(found))
    else:
        with pytest.raises(raised):
            judge(found)


def test_the_defaults_that_it_judges_are_the_real_ones():
    real = Settings()
    assert real.sharing.overrun_margin_mib == defaults.OVERRUN_MARGIN_MIB
    assert real.sharing.alert_slowdown == defaults.ALERT_SLOWDOWN_PERCENT
    assert real.admission.slices_per_card == defaults.SLICES_PER_CARD
    assert SWITCHING == defaults.SWITCHING
    assert all(real.reserve_mib(mib) == defaults.reserve_mib(mib) for mib in range(0, 1200, 8))


def test_a_card_with_no_pools_gets_advice(tmp_path, results):
    report = accept(Host(tmp_path, Card(pools=False)).outside, results, "--part=machine.card")
    assert "TF_GPU_ALLOCATOR=bfc" in report["machine.card"]["detail"]
