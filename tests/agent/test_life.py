"""The agent's process: its start, its troubles and its end."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from unittest.mock import Mock

import psutil
import pynvml
import pytest

from fracspawner import simulator
from fracspawner.agent import nvml, sampler
from fracspawner.simulator import Card
from tests.agent.rig import Rig, reading, wait_for

HOLDER = {"FRACSPAWNER_ORPHAN_S": "1", "FRACSPAWNER_PARENT_PID": ""}


def agent(*arguments, env):
    command = [sys.executable, "-m", "fracspawner.agent", *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


def test_only_whole_cards_are_listed(tmp_path):
    cards = [Card(), Card(mig=True), Card(virtualization=2), Card(integrated=True), Card()]
    machine = simulator.create(tmp_path, cards)
    machine.cards[4].lose()
    done = agent("--list", env=machine.environment(os.environ))
    assert [(card["uuid"], card["vram_mib"]) for card in json.loads(done.stdout)] == [
        (machine.cards[0].uuid, 15360)
    ]
    for word in ("MIG", "vGPU", "integrated", "lost"):
        assert word in done.stderr


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("CARD_KEY", "", "FRACSPAWNER_CARD_KEY is not set"),
        ("ORPHAN_S", "soon", "must be a whole number"),
        ("AGENT_LISTEN", "127.0.0.1", "unix:/path or tcp:IP:PORT"),
        ("AGENT_LISTEN", "unix:{}/missing/agent.sock", "cannot listen at"),
    ],
)
def test_a_bad_environment_is_named(tmp_path, name, value, said):
    values = {"SERVICE_URL": "unused", "CARD_ID": "c", "CARD_KEY": "k", "AGENT_LISTEN": "unused"}
    values[name] = value.format(tmp_path)
    done = agent(env=os.environ | {f"FRACSPAWNER_{key}": each for key, each in values.items()})
    assert done.returncode == 1
    assert said in done.stderr and "Traceback" not in done.stderr


def test_the_first_report_has_the_card_and_a_measured_context():
    with Rig(Card(model="NVIDIA A10", vram_mib=22528, context_mib=250)) as rig:
        first = rig.reports[0]
        assert (first.card.model, first.card.simulated) == ("NVIDIA A10 (simulated)", True)
        assert (first.card.vram_mib, first.context_mib, first.outside_mib) == (22528, 250, None)
        assert not rig.card.record().used_bytes, "the probe rests on a card with no work"


def test_an_nvml_error_is_reported_as_unknown_until_it_clears(rig):
    lease = rig.lease()
    line = rig.connect(lease)
    rig.card.fail_nvml()
    report = rig.until(lambda r: r.error)
    assert "Unknown Error" in report.error and not report.lost
    unknown = report.used_mib, report.outside_mib, report.busy_percent, report.throttled
    assert {*unknown, reading(report, lease).vram_mib} == {None}
    line.say("busy", 1, 2, 1)
    assert line.hear("overlap") == [1, 0]
    rig.card.fail_nvml(0)
    rig.until(lambda r: r.error is None and r.used_mib is not None)


def test_a_card_is_served_without_a_reading_that_is_optional(rig):
    lease = rig.lease()
    rig.job(lease)
    rig.card.throttle(50)
    first = len(rig.reports)
    for call, is_unknown in {
        "nvmlDeviceGetUtilizationRates": lambda r: r.busy_percent is None,
        "nvmlDeviceGetCurrentClocksThrottleReasons": lambda r: r.throttled is None,
        "nvmlDeviceGetComputeRunningProcesses": lambda r: reading(r, lease).vram_mib is None,
        "nvmlDeviceGetGraphicsRunningProcesses": None,
        "nvmlDeviceGetProcessUtilization": None,
        "nvmlDeviceGetClockInfo": None,
        "nvmlDeviceGetMaxClockInfo": None,
    }.items():
        rig.card.fail_nvml(calls=call)
        wait_for(lambda call=call: f"{call} failed" in rig.log())
        rig.until(is_unknown or (lambda r: reading(r, lease).vram_mib == 100))
    assert {(r.error, r.used_mib is None) for r in rig.reports[first:]} == {(None, False)}

    rig.card.fail_nvml(pynvml.NVML_ERROR_RESET_REQUIRED, "nvmlDeviceGetUtilizationRates")
    assert not rig.until(lambda r: r.error).lost
    rig.card.fail_nvml(pynvml.NVML_ERROR_GPU_IS_LOST, "nvmlDeviceGetUtilizationRates")
    rig.until(lambda r: r.lost)


@pytest.mark.parametrize(
    ("code", "percent", "failures"),
    [
        (pynvml.NVML_SUCCESS, {}, 0),
        (pynvml.NVML_ERROR_NOT_FOUND, {}, 0),
        (pynvml.NVML_ERROR_INSUFFICIENT_SIZE, None, 0),
        (pynvml.NVML_ERROR_UNKNOWN, None, 1),
    ],
)
def test_a_list_of_samples_that_is_empty_or_has_grown_is_no_error(
    tmp_path, code, percent, failures
):
    machine = simulator.create(tmp_path)
    machine.cards[0].fail_nvml(code, "nvmlDeviceGetProcessUtilization")
    script = """if True:
        from fracspawner.agent.nvml import ServedCard, Session
        sample = ServedCard(Session(), None).sample()
        print(sample.process_percent, len(sample.failures))"""
    env = machine.environment(os.environ)
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed == f"{percent} {failures}\n"


def test_a_lost_card_is_reported_and_the_agent_goes_when_told(rig):
    rig.card.lose()
    assert "lost" in rig.until(lambda r: r.lost).error
    rig.orders.exit = True
    assert rig.agent.wait(60) == 0
    assert not (rig.folder / "agent.sock").exists()


def test_an_nvml_that_hangs_is_an_error_and_is_not_asked_twice(monkeypatch):
    release, calls = threading.Event(), []

    def hang(_session, uuid):
        calls.append(uuid)
        release.wait()
        raise nvml.CardError("at last")

    async def ask():
        reader = sampler.Sampler("GPU-1")
        for _ in range(2):
            with pytest.raises(nvml.CardError, match="has not answered"):
                await reader.sample()
        release.set()
        monkeypatch.setattr(sampler, "TIMEOUT_S", 60)
        with pytest.raises(nvml.CardError, match="at last"):
            await reader.sample()

    monkeypatch.setattr(nvml, "ServedCard", hang)
    monkeypatch.setattr(nvml, "Session", Mock)
    monkeypatch.setattr(sampler, "TIMEOUT_S", 0.05)
    asyncio.run(ask())
    assert calls == ["GPU-1"]


def test_a_card_is_served_without_its_probe():
    with Rig(Card(vram_mib=50)) as rig:
        assert (rig.reports[0].error, rig.reports[0].context_mib) == (None, None)
        assert "the probe failed" in rig.log() and "OUT_OF_MEMORY" in rig.log()


def test_the_probe_is_nobodys_activity_and_dies_with_the_agent(rig):
    busy, idle = rig.lease(), rig.lease()
    job = rig.job(busy)
    job.ask("[gpu.time(50_000_000) for _ in range(10)]")
    wait_for(lambda: set(rig.card.record().delivered_s) - {job.pid})
    (probe,) = psutil.Process(rig.agent.pid).children()
    report = rig.until(lambda r: r.used_mib == 160 and r.outside_mib is not None)
    assert (report.outside_mib, reading(report, idle).gpu_idle_s) == (0, None)
    rig.until(lambda r: reading(r, busy).gpu_idle_s > 3)
    rig.stop_agent()
    wait_for(lambda: probe.pid not in rig.card.record().used_bytes)


def test_the_last_orders_stand_while_the_service_is_away(rig):
    lease = rig.lease()
    rig.away = True
    rig.sync()
    rig.connect(lease)
    rig.away = False
    wait_for(lambda: "works again" in rig.log())
    assert rig.log().count("reaching the service failed") == 1


def test_on_one_machine_it_exits_at_once(rig):
    rig.connect(rig.lease())
    rig.agent.terminate()
    assert rig.agent.wait(60) == 0


def test_it_does_not_outlive_the_service(tmp_path):
    variables = {"SERVICE_URL": "unused", "CARD_ID": "c", "CARD_KEY": "k", "PARENT_PID": "9999999"}
    variables["AGENT_LISTEN"] = "tcp:127.0.0.1:0"
    machine = simulator.create(tmp_path)
    env = machine.environment(os.environ) | {f"FRACSPAWNER_{k}": v for k, v in variables.items()}
    assert agent(env=env).returncode == 0


def test_a_holder_that_is_told_to_go_waits_for_its_slices():
    with Rig(tcp=True, variables=HOLDER) as rig:
        rig.lease()
        rig.agent.send_signal(signal.SIGTERM)
        rig.until(lambda r: r.leaving)
        assert rig.sync().leaving
        rig.orders.slices.clear()
        assert rig.agent.wait(60) == 0


def test_a_holder_that_nobody_answers_goes_once_its_slices_have():
    with Rig(tcp=True, variables=HOLDER) as rig:
        job = rig.job(rig.lease(), library=False)
        rig.sync()
        rig.away = True
        rig.sync()
        rig.sync()
        job.end()
        assert rig.agent.wait(60) == 0
