"""The recipe of docs/jobs.md, read from that page, with real nbgrader, agent and library."""

import csv
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbformat
from nbformat import v4

from fracspawner.messages.agent import GateOrder
from tests.agent.rig import Rig
from tests.hub.environments import packages
from tests.server.commands import Shell
from tests.server.rig import Service

RECIPE = (Path(__file__).parents[2] / "docs/jobs.md").read_text().partition("with nbgrader\n")[2]
ANSWER = """
from fracspawner.gpu.cuda import Driver
def on_gpu(data):
    ### BEGIN SOLUTION
    gpu = Driver().open()
    gpu.write(buffer := gpu.allocate(len(data)), data)
    return gpu.read(buffer, len(data))
    ### END SOLUTION
"""


def write_assignment(path, answer):
    def cell(source, name, **kind):
        marks = {"grade": False, "solution": False, "locked": False, "schema_version": 3}
        return v4.new_code_cell(source, metadata={"nbgrader": marks | kind | {"grade_id": name}})

    check = cell("assert on_gpu(b'tensor') == b'tensor'", "check", grade=True, points=2)
    notebook = v4.new_notebook(cells=[cell(answer, "answer", solution=True), check])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "", "language": "python"}
    path.parent.mkdir(parents=True)
    nbformat.write(notebook, path)


def test_no_marks_are_lost_to_a_refusal_or_to_a_wait_in_the_line(tmp_path):
    # In a folder that is no Jupyter prefix, so that nbgrader's extensions are not loaded anywhere.
    installed = packages("nbgrader", "rapidfuzz", "nbgrader==0.9.*")
    for name, code in re.findall(r"`(\w+\.py)`[^\n]*:\n\n```python\n(.*?)```", RECIPE, re.DOTALL):
        (tmp_path / name).write_text(code)
    _, *submit = shlex.split(re.search(r"```sh\n(.*)\n", RECIPE)[1])
    write_assignment(tmp_path / "source/ps1/gpu.ipynb", ANSWER)
    write_assignment(tmp_path / "submitted/ada/ps1/gpu.ipynb", ANSWER)

    with Rig() as rig, Service() as service:
        lease = rig.lease(gate=GateOrder(state="refused", message="You have no credits."))
        shell = Shell(tmp_path, rig.environment(lease) | service.environment)
        shell.environment["HOME"] = str(tmp_path)
        shell.environment["PYTHONPATH"] += f":{installed}"
        folders = [installed / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        shell.environment["PATH"] = ":".join(map(str, folders))
        generate = [installed / "bin/nbgrader", "generate_assignment", "ps1"]
        subprocess.run(generate, cwd=tmp_path, env=shell.environment, check=True)
        try:
            shell.output(*submit)
            shell.wait_for_states("failed")
            assert "for student 'ada'" in (tmp_path / "job-1.log").read_text()
            assert not (tmp_path / "grades.csv").exists()

            wrong = ANSWER.replace("return", "_ =")
            write_assignment(tmp_path / "submitted/bob/ps1/gpu.ipynb", wrong)
            lease.gate = GateOrder(state="waiting", message="You are number 3 in the line.")
            rig.sync()
            shell.output(*submit)
            shell.wait_for_states("failed", "waiting")
            lease.gate = GateOrder(state="attached")
            shell.wait_for_states("failed", "done")
        finally:
            shell.signal_all()

    # Had a cell waited, with its time limit running, this would be in its output.
    assert "number 3" in (tmp_path / "job-2.log").read_text()
    assert "number 3" not in (tmp_path / "autograded/ada/ps1/gpu.ipynb").read_text()
    with (tmp_path / "grades.csv").open() as file:
        scores = {row["student_id"]: float(row["score"]) for row in csv.DictReader(file)}
    assert scores == {"ada": 2, "bob": 0}
