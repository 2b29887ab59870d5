"""Whichever framework runs out of memory, the slice sees it and the student gets the same help."""

import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from fracspawner import simulator
from tests.frameworks.layering import python_with_both
from tests.lab.driving import (
    button,
    execute,
    open_notebook,
    run_cell,
    toast,
    working,
    write_notebook,
)
from tests.support.browser import chromium
from tests.support.hub import Hub

# Each defines `take(mib)`, which gives an array of that size on the GPU, and its `OutOfMemory`.
OPENINGS = {
    "pytorch": """
import torch
OutOfMemory = torch.OutOfMemoryError
def take(mib):
    return torch.empty(mib << 18, device="cuda")
""",
    "jax": """
import jax
assert jax.default_backend() == "gpu"
OutOfMemory = jax.errors.JaxRuntimeError
def take(mib):
    return jax.numpy.zeros(mib << 18).block_until_ready()
""",
    "tensorflow": """
import tensorflow as tf
tf.config.set_soft_device_placement(False)
OutOfMemory = tf.errors.ResourceExhaustedError
def take(mib):
    with tf.device("GPU:0"):
        return tf.ones([mib << 18])
""",
}
FITS = "held = [take(64) for _ in range(28)]"
FILLS = "held = [take(64) for _ in range(32)]"
TOO_LARGE = "take(3072)"
RECOVERS = f"""
try:
    {FILLS}
except OutOfMemory:
    print("refused")
take(1792)
print("recovered")
"""
SETTINGS = {
    "profiles": {
        "small": {"name": "Small", "vram": "2GiB"},
        "large": {"name": "Large", "vram": "4GiB"},
    },
    "courses": {"dl101": {"students": ["student1"]}},
}


@pytest.fixture(params=OPENINGS)
def framework(request):
    return request.getfixturevalue(request.param)


def run_in_2_gib(framework, folder, code):
    machine = simulator.create(folder)
    command = [sys.executable, "-m", "fracspawner", "run", "--vram=2GiB", "--report", "--"]
    command += [framework.python, "-c", OPENINGS[framework.name] + code]
    variables = framework.environment(machine.environment(os.environ))
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def test_seven_eighths_of_the_slice_fit_with_no_refusal(framework, tmp_path):
    done = run_in_2_gib(framework, tmp_path, FITS)
    assert done.returncode == 0, done.stderr[-3000:]
    assert re.search(r"Refusals +0\n", done.stderr)


def test_the_report_has_the_refusals_and_the_size_that_was_asked_for(framework, tmp_path):
    done = run_in_2_gib(framework, tmp_path, RECOVERS + TOO_LARGE)
    assert done.stdout.split() == ["refused", "recovered"], done.stderr[-3000:]
    assert done.returncode == 1
    # Each tries once more after freeing what it can, and PyTorch frees its cache only then.
    assert re.search(r"Refusals +[2-5], the last for 3 GiB\n", done.stderr), done.stderr[-300:]


def test_lab_names_who_ran_out_and_advises_a_larger_slice(framework, tmp_path):
    opening = OPENINGS[framework.name]
    scripts = {"fills.py": opening + FILLS, "too_large.py": opening + TOO_LARGE}
    python = python_with_both(framework, tmp_path / "python")
    config = f"c.Spawner.environment |= {framework.environment({})!r}"
    advice = r"\. Use smaller batches or a larger slice\."
    with (
        Hub(tmp_path / "hub", SETTINGS, config=config, python=python) as hub,
        chromium() as browser,
        working(browser, hub, "student1", files=scripts, profile="small") as page,
    ):
        execute(page, "terminal:create-new")
        page.locator(".jp-Terminal:visible .xterm-screen").click()
        for script, size in (("fills.py", "64 MiB"), ("too_large.py", "3 GiB")):
            page.keyboard.type(f"python {script}\n")
            told = rf"in Terminal 1: {size} more did not fit in your 2 GiB{advice}"
            expect(toast(page, re.compile(told))).to_be_visible()

        write_notebook(hub.home("student1") / "a.ipynb", opening, TOO_LARGE, FILLS)
        open_notebook(page, "a.ipynb")
        run_cell(page, 0)
        run_cell(page, 1)
        told = rf"in a\.ipynb: 3 GiB more did not fit in your 2 GiB{advice}"
        expect(toast(page, re.compile(told))).to_be_visible()
        run_cell(page, 2)
        told = r"a\.ipynb holds [\d.]+ GiB of your 2 GiB\. .* or a larger slice\."
        expect(toast(page, re.compile(told))).to_be_visible()
        button(page.locator(".Toastify"), "Change slice…").last.click()
        expect(page.locator(".jp-Dialog").get_by_role("radio", name="Large")).to_be_visible()

        hub.stop("student1")
        page.goto(f"{hub.url}hub/spawn")
        expect(page.locator("body")).to_contain_text("ran out of memory in 2 GiB. Try Large")
