"""The verdicts of `make test-gpu` on training jobs fail when they should.

The library and the agent are real. The jobs are those of faults/spoilt_jobs.py.
"""

import re

import pytest

from fracspawner.diagnose.worker import Worker
from tests.agent.rig import wait_for
from tests.clients.host import start
from tests.diagnose.commands import ACCEPTANCE, accept, with_fault

NO_LIBRARY = "--without-library"


def judged(host, name, spoilt=None, faults=""):
    environment = with_fault(host.outside, f"no_framework {faults}") | {"SPOILT": spoilt or ""}
    options = [NO_LIBRARY] if spoilt == NO_LIBRARY else []
    return accept(environment, host.folder / "results", f"--part={name}", *options)


@pytest.mark.parametrize(
    ("name", "spoilt", "said"),
    [
        ("programs.graphs", NO_LIBRARY, "billed none of its work"),
        ("programs.graphs", "exits_badly", r"did not exit cleanly \(exit status 139\)"),
        ("programs.graphs", "learns_otherwise", "at step 2 the loss is 1.2, and with no slice 1.1"),
        ("programs.jax", "compiles_slowly", "33.0 s, and 0.7 s with no slice"),
        ("models.mlp.metered", NO_LIBRARY, "billed none of its work"),
        ("models.mlp.metered", "finds_no_card", "works with no slice, but in one"),
        ("agent.50-50", NO_LIBRARY, "billed none of its work"),
        ("agent.30-70", "runs_slowly", "too little: they had"),
        ("agent.50-50", "escapes", "an alert: a slice is stopped .* without the slice library"),
        ("agent.out-of-memory", NO_LIBRARY, "never refused"),
        ("agent.late-code", "loads_late", r"\+39\d MiB: on a full card it would be stopped"),
    ],
)
def test_a_spoilt_job_fails(host, name, spoilt, said):
    outcome = judged(host, name, spoilt, "hides_that_it_is_simulated")[name]
    assert outcome["verdict"] == "fail" and re.search(said, outcome["detail"]), outcome


def test_losses_are_compared_only_on_a_real_card(host):
    name = "programs.graphs"
    on_simulator = judged(host, name, "learns_otherwise")[name]["detail"]
    assert on_simulator.endswith("losses are meaningless on the simulator, and were not compared")
    on_card = judged(host, name, faults="hides_that_it_is_simulated")[name]["detail"]
    assert on_card.endswith("the loss fell from 2.3000 to 0.4000, as with no slice")


def test_a_model_is_judged_by_the_profiler_and_by_nvml(host):
    report = judged(host, "models.mlp", "loads_much_code")
    billed, memory = report["models.mlp.billed"], report["models.mlp.memory"]
    assert billed["verdict"] == memory["verdict"] == "fail"
    assert re.fullmatch(r"a step is billed 2\S+ ms, and the profiler sees 10 ms", billed["detail"])
    assert re.fullmatch(r"NVML less the library's count is \+60\d MiB", memory["detail"])


def test_a_stranger_on_the_card_is_an_alert(host):
    environment = with_fault(host.outside, "no_framework")
    options = "--short", "--part=agent.killed", f"--results={host.folder / 'results'}"
    with start(environment, ACCEPTANCE, *options) as process, Worker(host.outside) as stranger:
        wait_for(lambda: len(host.cards[0].record().used_bytes) > 2)
        stranger.call("memory.fill", "linear", 2**28, 2**28)
        said, _ = process.communicate()
    assert re.search(r"FAIL +agent.killed +an alert: 356 MiB is held outside any slice", said), said
    assert process.returncode == 1
