from contextlib import closing

import pytest
from sqlalchemy import make_url

from fracspawner.cli import main
from fracspawner.store.database import URL_VARIABLE, Unavailable
from fracspawner.store.known_databases import KnownDatabases
from tests.store.contents import contents
from tests.support.world import HOUR, World


@pytest.fixture
def command(monkeypatch, capsys):
    def run(name, file, url):
        with monkeypatch.context() as patch:
            patch.setenv(URL_VARIABLE, url)
            return main([name, str(file)]), capsys.readouterr().err

    return run


@pytest.mark.parametrize("into", ["sqlite", "postgresql"])
def test_a_live_database_is_backed_up_and_restored(
    make_world, database_url, command, tmp_path, postgres, into
):
    world, file = make_world(), tmp_path / "backup"
    world.run("student1", HOUR)
    running = world.start("student2")
    assert command("backup", file, database_url) == (0, "")
    assert file.stat().st_mode & 0o077 == 0
    url = f"sqlite:///{tmp_path}/new/books" if into == "sqlite" else postgres.new_database()
    assert command("restore", file, url) == (0, "")
    assert contents(url) == contents(database_url)

    restored = World(tmp_path, url=url, now="2025-09-10T12:00")
    restored.release(running)
    assert [restored.balance(name).spent for name in ("student1", "student2")] == [0.12, 0]
    assert restored.lease(restored.run("student3", HOUR)).charged == 0.12
    restored.close()


def test_nothing_is_overwritten(make_world, database_url, command, tmp_path):
    world, file = make_world(), tmp_path / "backup"
    command("backup", file, database_url)
    world.run("student1", HOUR)
    before = (file.read_bytes(), contents(database_url))
    assert "exists; name a new file" in command("backup", file, database_url)[1]
    assert "another service is using" in command("restore", file, database_url)[1]
    world.close()
    assert "is not empty" in command("restore", file, database_url)[1]
    assert (file.read_bytes(), contents(database_url)) == before


def test_after_a_move_the_wrong_database_is_refused(command, tmp_path, postgres, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, new, file = f"sqlite:///{tmp_path}/books", postgres.new_database(), tmp_path / "backup"
    settings = {"service": {"state_dir": "fracspawner-state"}}

    def spent_on(url, hours=0):
        with closing(World(tmp_path, settings, url=url)) as world:
            for _ in range(hours):
                world.run("student1", HOUR)
            return world.balance("student1").spent

    assert spent_on(old, hours=1) == 0.12
    assert command("backup", file, old) == (0, "")
    for empty in (new, f"sqlite:///{tmp_path}/misspelt"):
        with pytest.raises(Unavailable, match=r"the data is in .*books, and .* is empty"):
            spent_on(empty)
    assert command("restore", file, new) == (0, "")
    assert spent_on(new, hours=1) == 0.24

    file.unlink()
    with pytest.raises(Unavailable, match="/books is older"):
        spent_on(old)
    assert "the data is in" in command("backup", file, old)[1]
    assert command("backup", file, new) == (0, "")
    (tmp_path / "books").unlink()
    assert command("restore", file, old) == (0, "")
    assert spent_on(old) == 0.24


def test_a_restored_database_is_old_once_the_service_has_gone_on_without_it(
    command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    live, trial = f"sqlite:///{tmp_path}/live", f"sqlite:///{tmp_path}/trial"
    settings = {"service": {"state_dir": "fracspawner-state"}}
    World(tmp_path, settings, url=live).close()
    assert command("backup", "first", live) == command("restore", "first", trial) == (0, "")
    assert command("backup", "second", live) == command("backup", "third", trial) == (0, "")
    World(tmp_path, settings, url=live).close()
    with pytest.raises(Unavailable, match="trial is older"):
        World(tmp_path, settings, url=trial)


@pytest.mark.parametrize(
    ("url", "same"),
    [
        ("postgresql://another@127.0.0.1:5432/books", True),
        ("postgresql:///books?host=localhost&port=5432", True),
        ("postgresql:///books?host=db", False),
        ("postgresql:///books?port=5433", False),
    ],
)
def test_a_database_is_known_however_its_url_is_written(tmp_path, url, same):
    KnownDatabases(tmp_path, make_url("postgresql://localhost/books")).set_in_use()
    assert (KnownDatabases(tmp_path, make_url(url)).in_use_instead() is None) == same


def test_the_state_folder_can_be_moved_and_moved_back(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    here.mkdir()
    for folder, other in ((here, there), (there, here), (here, there)):
        with closing(World(folder)) as world:
            world.run("student1", HOUR)
            spent = world.balance("student1").spent
        folder.rename(other)
    assert spent == 0.36


def test_the_log_of_a_database_that_was_moved_aside_is_kept(command, tmp_path):
    url, file, log = f"sqlite:///{tmp_path}/books", tmp_path / "backup", tmp_path / "books-wal"
    world = World(tmp_path, url=url)
    assert command("backup", file, url) == (0, "")
    world.close()
    (tmp_path / "books").rename(tmp_path / "old")
    log.write_bytes(b"last writes")
    status, error = command("restore", file, url)
    assert status == 1 and "books-wal holds the old database's last writes" in error
    assert log.read_bytes() == b"last writes"


@pytest.mark.parametrize(
    ("data", "says"),
    [(None, "there is no database at"), (b"", "holds no data"), (b"text" * 99, "not a database")],
)
def test_what_is_no_backup_is_refused(database_url, command, tmp_path, data, says):
    file = tmp_path / "backup"
    if data is not None:
        file.write_bytes(data)
    status, error = command("restore", file, database_url)
    assert status == 1 and says in error
    assert contents(database_url) == {}


def test_a_failed_backup_leaves_no_file(database_url, command, tmp_path):
    assert command("backup", tmp_path / "backup", database_url)[0] == 1
    assert not list(tmp_path.iterdir())


def test_restore_without_settings_refuses_a_folder_that_no_hub_uses(tmp_path, monkeypatch, capsys):
    url, file = f"sqlite:///{tmp_path}/live.sqlite", str(tmp_path / "backup")
    World(tmp_path, url=url).close()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(URL_VARIABLE, url)
    assert main(["backup", file]) == 0
    monkeypatch.delenv(URL_VARIABLE)
    (hub := tmp_path / "hub").mkdir()
    monkeypatch.chdir(hub)

    assert main(["restore", file]) != 0
    assert "give --settings" in capsys.readouterr().err and not list(hub.iterdir())
    (hub / "jupyterhub_config.py").touch()
    (hub / "fracspawner.yaml").write_text("service: {state_dir: elsewhere}")
    assert main(["restore", file]) != 0
    assert "give --settings fracspawner.yaml" in capsys.readouterr().err
    (hub / "fracspawner.yaml").unlink()
    assert main(["restore", file]) != 0
    (hub / "fracspawner-state").mkdir()
    assert main(["restore", file]) == 0
    assert (hub / "fracspawner-state" / "fracspawner.sqlite").exists()
