"""A rehearsal of the parts of `make test-gpu` that need a framework, with the real one.

tests/diagnose runs the other parts, and shows that the verdicts can fail.
"""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.host import ROOT, Host
from tests.diagnose.commands import ACCEPTANCE
from tests.library.building import from_pip
from tests.support import needs

NVCC_PACKAGES = (
    *("nvidia-cuda-nvcc==13.0.88", "nvidia-nvvm==13.0.88", "nvidia-cuda-crt==13.0.88"),
    *("nvidia-cuda-runtime==13.0.96", "nvidia-cuda-cccl==13.0.85"),
)
# It finds what it is told to, since the real one needs a card.
SANITIZER = """#!/bin/sh
shift 2
test "$2" = overflow && echo "$FINDS"
exec "$@"
"""


def rehearse(framework, folder, *arguments, **variables):
    """The checks by name. A loaded machine gets more time than a part has."""
    environment = framework.environment(Host(folder).outside) | variables
    options = "--short", "--json", "--budget=1h", f"--results={folder / 'results'}"
    command = [framework.python, "-m", ACCEPTANCE, *options, *arguments]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout, done.stderr
    assert "The card is simulated" in (folder / "results/report.txt").read_text()
    return {each["name"]: each for each in json.loads(done.stdout)["checks"]}


def with_nvcc_and_sanitizer(folder):
    """A PATH with NVIDIA's compiler, installed on first use, and the stand-in sanitizer."""
    needs.program("g++")
    toolkit = from_pip(*NVCC_PACKAGES) / "nvidia/cu13"
    folder.mkdir()
    # The wheel has the runtime only under its versioned name, which the linker does not look for.
    (folder / "libcudart.so").symlink_to(toolkit / "lib/libcudart.so.13")
    nvcc = f'#!/bin/sh\nexec "{toolkit}/bin/nvcc" -L"{folder}" -L"{toolkit}/lib" "$@"\n'
    for name, script in (("nvcc", nvcc), ("compute-sanitizer", SANITIZER)):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def passed(check):
    assert check["verdict"] == "pass", f"{check['detail']}\n{check['output']}"
    return check["detail"]


def reached_its_timings(check, said):
    """Their verdict is not asserted, since a loaded machine can spoil a rehearsal's timings."""
    assert re.search(said, check["detail"]), f"{check['detail']}\n{check['output']}"


@pytest.fixture(scope="module")
def checks(pytorch, tmp_path_factory):
    """Each lane has a card of its own."""
    lanes = [
        ["--part=agent"],
        ["--part=programs.dataloader", "--part=programs.graphs", "--part=programs.compile"],
        ["--part=models"],
    ]
    folders = [tmp_path_factory.mktemp("lane") for _ in lanes]
    with ThreadPoolExecutor(len(lanes)) as pool:
        reports = pool.map(lambda folder, lane: rehearse(pytorch, folder, *lane), folders, lanes)
    return {name: check for report in reports for name, check in report.items()}


@pytest.mark.parametrize("program", ["dataloader", "graphs", "compile"])
def test_a_pytorch_program_runs_under_a_cap(checks, program):
    assert "losses are meaningless on the simulator" in passed(checks[f"programs.{program}"])


@pytest.mark.parametrize("model", ["mlp", "resnet50", "gpt2"])
def test_a_pytorch_model_is_measured(checks, model):
    reached_its_timings(checks[f"models.{model}.metered"], "with the meter")
    reached_its_timings(checks[f"models.{model}.capped"], "under a cap of 25%")
    assert checks[f"models.{model}.billed"]["detail"].startswith("the profiler saw no kernel")
    passed(checks[f"models.{model}.memory"])
    figures = checks[f"models.{model}.metered"]["figures"]
    assert 0 < figures["billed_s"] / figures["capped_s"] < 0.5


@pytest.mark.parametrize(
    ("name", "jobs", "said"),
    [
        ("50-50", 2, "caps of 50%"),
        ("30-70", 2, "caps of 30/70%"),
        ("eight", 8, "caps of 12.5%"),
        ("out-of-memory", 1, "one ran out of memory, and trained on"),
        ("killed", 1, "the agent saw its memory gone"),
        ("late-code", 1, "one loaded code in a full slice"),
    ],
)
def test_pytorch_jobs_run_side_by_side(checks, name, jobs, said):
    check = checks[f"agent.{name}"]
    assert re.search(f"{said}.*with no alert", check["detail"]), check
    shares = check["figures"]["percent_by_agent"]
    assert len(shares) == jobs and all(shares), check


def test_a_jax_convnet_runs_under_a_cap(jax, tmp_path):
    check = rehearse(jax, tmp_path, "--part=programs.jax")["programs.jax"]
    assert "the first jit took" in passed(check)


@pytest.mark.parametrize(
    ("options", "finds", "nvcc_says", "sanitizer_says"),
    [
        ([], "Invalid __global__ write", "pass: it saw the slice", "pass: no error"),
        ([], "nothing", "pass: it saw the slice", "fail: it missed a write"),
        (["--without-library"], "", "fail: it saw 15,360 MiB", "fail: it saw 15,360 MiB"),
    ],
    ids=["sound", "blind-sanitizer", "no-library"],
)
def test_a_cuda_program_on_pytorchs_runtime(
    pytorch, tmp_path, options, finds, nvcc_says, sanitizer_says
):
    parts = "--part=programs.nvcc", "--part=programs.sanitizer"
    path = with_nvcc_and_sanitizer(tmp_path / "bin")
    report = rehearse(pytorch, tmp_path, *parts, *options, PATH=path, FINDS=finds)
    nvcc, sanitizer = (f"{each['verdict']}: {each['detail']}" for each in report.values())
    assert nvcc.startswith(nvcc_says) and sanitizer.startswith(sanitizer_says), report
