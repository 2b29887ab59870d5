"""A course's starter files, pulled from a real git repository."""

import json
import subprocess

import pytest

from fracspawner.server.materials import VARIABLE, MaterialsError, pull
from fracspawner.settings import Materials
from tests.server.rig import Server
from tests.support import needs
from tests.support.hub import wait_for


def publish(repo, **files):
    git = [needs.program("git"), "-c", "user.name=instructor", "-c", "user.email=i@example.org"]
    repo.mkdir(exist_ok=True)
    for name, text in files.items():
        (repo / name).write_text(text)
    for command in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Publish"]):
        subprocess.run([*git, *command], cwd=repo, check=True)


@pytest.fixture
def repo(tmp_path):
    publish(tmp_path / "dl101.git", week1="exercise\n")
    (tmp_path / "home").mkdir()
    return tmp_path / "dl101.git"


def test_a_server_starts_with_the_files_and_a_later_pull_keeps_edits(tmp_path, repo):
    description = Materials(repo=f"file://{repo}").model_dump_json()
    patient = ["--FracspawnerApp.materials_wait=120"]
    with Server(tmp_path, {VARIABLE: description}, arguments=patient) as server:
        assert (server.home / "dl101/week1").read_text() == "exercise\n"
        assert server.view()["problems"] == []
    (server.home / "dl101/week1").write_text("my answer\n")
    publish(repo, week1="corrected exercise\n", week2="more\n")
    folder = pull(description, server.home)
    assert (folder / "week1").read_text() == "my answer\n"
    assert (folder / "week2").read_text() == "more\n"


def test_a_server_starts_without_them_and_says_why(tmp_path):
    description = json.dumps({"repo": f"file://me:hunter2@{tmp_path}/gone"})
    with Server(tmp_path, {VARIABLE: description}) as server:
        [problem] = wait_for(lambda: server.view()["problems"], "the problem")
        assert f"file://{tmp_path}/gone cannot be read" in problem
        assert "hunter2" not in server.log()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"branch": "autumn"}, "has no branch autumn"),
        ({"folder": "../elsewhere"}, "not inside your home"),
        ({"folder": "."}, "not inside your home"),
        ({"folder": "mine"}, "mine is in the way"),
        ({"repo": "--help"}, "--help cannot be read"),
        ({"repo": None}, "not JSON with a repo"),
    ],
)
def test_bad_materials_change_nothing(tmp_path, repo, change, complaint):
    home = tmp_path / "home"
    (home / "mine").mkdir()
    with pytest.raises(MaterialsError, match=complaint):
        pull(json.dumps({"repo": f"file://{repo}"} | change), home)
    assert list(home.rglob("*")) == [home / "mine"]
    assert not (tmp_path / "elsewhere").exists()


def test_the_branch_and_folder_can_be_chosen(tmp_path, repo):
    description = json.dumps({"repo": f"file://{repo}", "branch": "main", "folder": "a/b c"})
    assert (pull(description, tmp_path / "home") / "week1").exists()
    assert (tmp_path / "home/a/b c/.git").is_dir()
