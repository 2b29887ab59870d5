""" "Run in the background": a copy of a notebook, executed as a job of a real server."""

import json

import nbformat
import pytest
from nbformat import v4

from fracspawner import procfs
from tests.support.hub import ok, wait_for

JOBS = "api/fracspawner/jobs"


def write_notebook(path, *cells, kernel="python3"):
    stale = [v4.new_output("stream", text="stale")]
    notebook = v4.new_notebook(cells=[v4.new_code_cell(cell, outputs=stale) for cell in cells])
    notebook.metadata.kernelspec = {"name": kernel, "display_name": kernel}
    path.parent.mkdir(exist_ok=True)
    nbformat.write(notebook, path)


def submit(server, path, **body):
    return ok(server.request("POST", JOBS, json={"notebook": path, **body}))


def once_over(server, job):
    def look():
        return [each for each in server.view()["jobs"] if each["id"] == job["id"] and each["ended"]]

    return wait_for(look, "the job's end")[0]


def outputs(server, job):
    cells = ok(server.request("GET", f"api/contents/{job['output']}"))["content"]["cells"]
    return ["".join(out.get("text") or out["ename"] for out in cell["outputs"]) for cell in cells]


def test_a_copy_runs_with_its_own_kernel_and_keeps_its_outputs_up_to_an_error(server):
    spec = server.home / ".local/share/jupyter/kernels/course/kernel.json"
    spec.parent.mkdir(parents=True)
    argv = ["python", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "Course", "env": {"KIND": "own"}}))
    path = server.home / "week 2/träin.ipynb"
    first = "import os; print(os.environ['KIND'], os.path.basename(os.getcwd()))"
    write_notebook(path, first, "1 / 0", "print('never')", kernel="course")
    original = path.read_bytes()
    taken = [path.with_name(f"träin.job-{number}.ipynb") for number in range(1, 30)]
    for each in taken:
        each.write_text("mine")

    job = submit(server, "week 2/träin.ipynb", id="first-try")
    assert submit(server, "week 2/träin.ipynb", id="first-try")["number"] == job["number"]

    job = once_over(server, job)
    assert (job["id"], job["state"], job["exit_status"]) == ("first-try", "failed", 1)
    assert job["message"] == "A cell failed with ZeroDivisionError: division by zero"
    assert job["output"] == f"week 2/träin.job-{job['number']}-2.ipynb"
    assert outputs(server, job) == ["own week 2\n", "ZeroDivisionError", ""]
    assert path.read_bytes() == original
    assert {each.read_text() for each in taken} == {"mine"}
    assert [each["name"] for each in ok(server.request("GET", JOBS))].count("träin.ipynb") == 1


def test_cancelling_ends_the_kernel_and_the_next_runs_the_notebook_as_it_was_submitted(server):
    path, pid_file = server.home / "long.ipynb", server.home / "kernel.pid"
    sleep = "import os, time; open('kernel.pid', 'w').write(str(os.getpid())); time.sleep(600)"
    write_notebook(path, "print('begun')", sleep)
    long = submit(server, "long.ipynb")
    write_notebook(path, "print('second')")
    second = submit(server, "long.ipynb")
    write_notebook(path, "print('edited later')")
    kernel_pid = int(wait_for(lambda: pid_file.exists() and pid_file.read_text(), "the kernel"))
    assert [job["state"] for job in ok(server.request("GET", JOBS))[-2:]] == ["running", "queued"]

    for _ in range(2):
        assert ok(server.request("DELETE", f"{JOBS}/{long['id']}"))["state"] == "cancelled"

    assert (kernel := procfs.stat(kernel_pid)) is None or kernel.has_ended
    assert outputs(server, long) == ["begun\n", ""]
    assert once_over(server, second)["state"] == "done"
    assert outputs(server, second) == ["second\n"]


def test_a_kernel_that_the_server_lacks_is_named(server):
    write_notebook(server.home / "other.ipynb", "1", kernel="fortran")
    job = once_over(server, submit(server, "other.ipynb"))
    assert job["state"] == "failed"
    assert "no kernel named fortran" in job["message"]


@pytest.mark.parametrize(
    "body",
    [
        {},
        *({"notebook": bad} for bad in [7, "missing.ipynb", "text.ipynb", "a\0.ipynb", "good"]),
        {"notebook": "../outside.ipynb"},
        *({"notebook": "good.ipynb", "id": bad} for bad in ["", "a/b", 7, "x" * 65]),
    ],
)
def test_bad_input_makes_no_job(server, body):
    (server.home / "text.ipynb").write_text("[1, 2]")
    write_notebook(server.home / "good.ipynb", "1")
    write_notebook(server.home.parent / "outside.ipynb", "1")
    before = len(ok(server.request("GET", JOBS)))
    response = server.request("POST", JOBS, json=body)
    assert response.status_code == 409
    assert response.json()["reason"] == ("bad_id" if "id" in body else "no_notebook")
    assert len(ok(server.request("GET", JOBS))) == before


def test_cancelling_what_is_no_job_is_refused(server):
    assert server.request("DELETE", f"{JOBS}/nothing").json()["reason"] == "no_such_job"
