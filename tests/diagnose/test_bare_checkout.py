"""`make test-gpu`, with a compiler, make and a Python that has no package at all."""

import re
import shutil
import subprocess
import venv

import pytest

from fracspawner.diagnose.acceptance.parts import CHECKS
from tests.clients.host import ROOT
from tests.diagnose.commands import ON_THE_CLOCK
from tests.support import needs

PROGRAMS = ("make", "cc", "as", "ld", "sh", "find", "mkdir", "mv", "uname")
NEED_A_FRAMEWORK = (
    *("programs.", "models.", "agent."),
    *("demand.torch", "parking.torch", "parking.cycles", "parking.dataloader"),
)
LIMIT_S = 600


@pytest.mark.timeout(LIMIT_S + 60)
def test_make_test_gpu(host, tmp_path):
    checkout, programs = tmp_path / "checkout", tmp_path / "python/bin"
    built = shutil.ignore_patterns("_native", "__pycache__", "build", "node_modules")
    for folder in ("fracspawner", "native", "benchmarks"):
        shutil.copytree(ROOT / folder, checkout / folder, ignore=built)
    shutil.copy(ROOT / "Makefile", checkout)
    venv.create(programs.parent, symlinks=True)
    for name in PROGRAMS:
        (programs / name).symlink_to(needs.program(name))

    done = subprocess.run(
        ["make", "test-gpu", "ARGS=--short --budget=1h"],
        cwd=checkout,
        env=host.machine.environment({"PATH": str(programs)}),
        capture_output=True,
        text=True,
        timeout=LIMIT_S,
    )

    said = done.stdout + done.stderr
    rows = re.findall(r"^(pass|FAIL|not-run) +(\S+) +(.*)", done.stdout, re.MULTILINE)
    assert [name for _, name, _ in rows] == [each.name for each in CHECKS], said
    for verdict, name, detail in rows:
        if name.startswith("framework.") or name == "size.nvidia-smi":
            assert verdict == "not-run", detail
        elif name.startswith(NEED_A_FRAMEWORK):
            assert verdict == "not-run" and "install" in detail, detail
        elif name not in ON_THE_CLOCK:
            assert verdict == "pass", f"{name}: {detail}"
    shares = re.findall(r"([\d.]+)% of the card under a cap of 25%", done.stdout)
    assert len(shares) == 6 and all(float(percent) < 40 for percent in shares), said
    assert "The card is simulated" in done.stdout
    assert "on a simulated card" in done.stdout and "bare driver" in done.stdout, said
    report = (checkout / "build/test-gpu/report.txt").read_text()
    assert all(detail in report for _, _, detail in rows)
    assert "The card is simulated" in report and "bare driver" in report
    assert "Traceback" not in said
    assert bool(done.returncode) == any(verdict == "FAIL" for verdict, _, _ in rows), said
