"""What `fracspawner check` says on machines with no hub."""

import json
import os
import signal
import socket
import subprocess
from datetime import datetime

import pytest

from fracspawner.diagnose.check import timing
from fracspawner.diagnose.probes import load
from fracspawner.diagnose.worker import Worker
from fracspawner.simulator import Card
from fracspawner.units import MIB
from tests.clients.host import TIMEOUT_S, Host, run, start
from tests.diagnose.commands import check, facts, with_fault
from tests.support import needs
from tests.support.hub import wait_for

JOB_S = timing.ITERATIONS * timing.KERNELS / 1e9
HOLDER = """
#include <stdio.h>
int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), setuid(unsigned);
int main(void) {
    void *context;
    printf("%d\\n", cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || setuid(54321));
    fflush(stdout);
    return getchar() < 0;
}
"""


def compiled(source, path, *options):
    command = [needs.program("cc"), "-o", path, "-xc", "-", "-xnone", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def test_a_whole_card_is_named_and_timed_ten_times(host):
    done = run(host.outside, "fracspawner", "check")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("A whole Tesla T4 (simulated), with nobody else on it now\n")
    for words in ("(15,616 MiB)", "in 10 runs: a spread of", "no fracspawner hub", "is simulated"):
        assert words in done.stdout
    assert host.cards[0].record().busy_s >= 10 * JOB_S


def test_with_no_runs_it_puts_nothing_on_the_card(host):
    assert check(host.outside)["timing"] is None
    assert host.cards[0].record().busy_s == 0


@pytest.mark.parametrize(
    ("card", "kind"), [(Card(mig=True), "mig"), (Card(virtualization=2), "vgpu")]
)
def test_a_part_of_a_card(tmp_path, card, kind):
    report = check(Host(tmp_path, card).outside, "--runs", "2")
    assert report["kind"] == kind
    assert report["timing"]["min_s"] >= JOB_S


def test_a_passed_through_card_is_whole(tmp_path):
    assert check(Host(tmp_path, Card(virtualization=1)).outside)["kind"] == "whole_card"


def test_a_slice_gives_its_shares_and_the_whole_card(host):
    report = check(host.slice(2048, compute_bp=2500)[1], "--runs", "3")
    assert report["kind"] == "slice"
    assert facts(report)["Card"] == "Tesla T4 (simulated), 15.25 GiB (15,616 MiB)"
    assert facts(report)["Your memory"] == "2 GiB, of which 0 MiB is in use"
    assert facts(report)["Your share"] == "25% of the card's time, and never more"
    assert sum(each["seconds"] for each in report["timing"]["runs"]) > 3 * 2 * JOB_S


def test_a_slice_that_cannot_be_left_is_not_taken_for_the_card(host):
    """In a pod /etc/ld.so.preload names the library. Here another name keeps it loaded."""
    made, inside = host.slice(2048)
    (made.folder / "kept.so").symlink_to(made.library)
    found = facts(check(inside | {"LD_PRELOAD": str(made.folder / "kept.so")}))
    assert found["Card"] == "Tesla T4 (simulated)"
    assert found["Its load now"] == "0% busy"
    assert found["Your memory"].startswith("2 GiB")


def test_a_full_slice_says_why_it_cannot_be_timed(host):
    inside = host.slice(1024)[1]
    with Worker(inside) as notebook:
        notebook.call("memory.fill", "linear", 2 * MIB, 1024 * MIB)
        report = check(inside, "--runs", "2")
    assert facts(report)["Your memory"] == "1 GiB, of which 1 GiB is in use"
    assert "no room for one more process" in report["timing"]["summary"]


def test_a_cpu_profile(host):
    report = check(host.slice(0, card=None)[1], "--runs", "2")
    assert (report["kind"], report["timing"]) == ("cpu_profile", None)


def test_a_broken_slice(host):
    made, inside = host.slice(1024)
    (made.folder / "limits").unlink()
    report = check(inside)
    assert report["kind"] == "unknown"
    assert "Your slice is broken" in report["notes"][0]


def test_cards_that_a_variable_hides(host):
    report = check(host.outside | {"CUDA_VISIBLE_DEVICES": ""})
    assert report["kind"] == "no_gpu"
    assert "CUDA_VISIBLE_DEVICES" in report["notes"][0]


@pytest.mark.parametrize(
    ("pids", "kind"),
    [("translated", "whole_card"), ("hidden", "unexplained_load"), ("host", "unexplained_load")],
)
def test_a_neighbour_that_cannot_be_seen_is_still_noticed(tmp_path, pids, kind):
    host = Host(tmp_path, Card("NVIDIA H100", 81000, context_mib=520, pids=pids))
    with Worker(host.outside) as neighbour:
        neighbour.call("card.open_card")
        assert check(host.outside)["kind"] == kind


def test_a_hosts_pid_is_not_taken_for_the_process_that_has_it_here():
    with Worker() as innocent:
        innocent.call("card.in_slice")
        assert load.owner_of(innocent.pid, computes=True) == ("unseen", None)


def test_another_user_is_counted_and_not_named(host, tmp_path):
    needs.root()
    program = compiled(
        HOLDER,
        tmp_path / "secret-project",
        host.machine.folder / "libcuda.so.1",
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program], env=host.outside, **pipes) as other:
        assert other.stdout.readline() == b"0\n"
        report = check(host.outside)
    assert report["kind"] == "shared_card"
    assert facts(report)["Seen on it"] == "1 process of 1 other user"
    assert not any(word in json.dumps(report) for word in ("54321", "secret"))


def test_another_sharing_layer_is_not_called_a_whole_card(host, tmp_path):
    source = "int cuMemAlloc_v2(void *pointer, unsigned long size) { return 2; }"
    layer = compiled(source, tmp_path / "libsharing.so", "-shared", "-fPIC")
    report = check(host.outside | {"LD_PRELOAD": str(layer)})
    assert report["kind"] == "slice"
    assert "divided by libsharing.so" in report["notes"][0]


def test_a_missing_reading_is_not_an_idle_card(host):
    assert check(with_fault(host.outside, "no_nvml"))["kind"] == "unknown"
    host.cards[0].fail_nvml()
    assert check(host.outside)["kind"] == "unknown"


def test_a_hub_that_is_away_costs_only_its_own_facts(host):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api/"
        hub = {"FRACSPAWNER_SERVICE_URL": url, "FRACSPAWNER_LEASE_ID": "a"}
        report = check(host.slice(1024)[1] | hub)
    assert report["kind"] == "slice"
    assert "The hub did not say" in report["notes"][0]
    assert facts(report)["Stops"] == "not known"


def test_runs_are_spread_out_and_show_a_slower_card(host):
    with start(host.outside, "fracspawner", "check", "--json", "--over=6s", "--runs=2") as process:
        process.stderr.readline()
        host.cards[0].throttle(5)
        report = json.loads(process.communicate(timeout=TIMEOUT_S)[0])
    first, second = report["timing"]["runs"]
    apart = datetime.fromisoformat(second["at"]) - datetime.fromisoformat(first["at"])
    assert apart.total_seconds() >= 1
    assert second["seconds"] >= 19 * JOB_S
    assert report["timing"]["spread_percent"] > 10


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_long_timing_holds_nothing_between_runs_and_keeps_them_when_ended(host, how):
    with start(host.outside, "fracspawner", "check", "--json", "--over", "24h") as process:
        process.stderr.readline()
        try:
            wait_for(lambda: not host.cards[0].record().used_bytes, "the card to be left")
        finally:
            os.kill(process.pid, how)
        report = json.loads(process.communicate(timeout=TIMEOUT_S)[0])
    assert len(report["timing"]["runs"]) == 1


@pytest.mark.parametrize("command", [["check"], ["doctor", "--list"], ["doctor", "machine"]])
def test_a_reader_that_has_had_enough_gets_no_traceback(host, command):
    with start(host.outside, "fracspawner", *command) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--over", "soon"], "--over 'soon'"),
        (["--over", "1h", "--runs", "1"], "at least two runs"),
        (["--runs", "-1"], "from 0 to 10,000"),
    ],
)
def test_bad_options(host, arguments, said):
    done = run(host.outside, "fracspawner", "check", *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert said in done.stderr
