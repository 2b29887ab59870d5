"""A hub whose spawner always picks the same port."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.hub.classroom import inside
from tests.support.hub import Hub, StartError

CONFIG = """
    import jupyterhub.spawner

    port = jupyterhub.spawner.random_port()
    jupyterhub.spawner.random_port = lambda: port
    open("port", "w").write(str(port))
    c.Spawner.cmd = ["sh", "-c", 'sleep 1; exec "$@"', "sh", *c.Spawner.cmd]
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ports")
    with Hub(folder, {"profiles": {"cpu": {}}}, config=CONFIG, light=True) as hub:
        yield hub


def test_servers_that_start_together_each_get_a_port(hub):
    users = ["student1", "student2", "student3"]
    for user in users:
        hub.token_of(user)
    with ThreadPoolExecutor(len(users)) as pool:
        list(pool.map(lambda user: hub.start(user, profile="cpu"), users))
    assert [inside(hub, user)["env"]["JUPYTERHUB_USER"] for user in users] == users
    hub.stop_all()


def test_another_program_on_the_port_is_not_taken_for_the_server(hub):
    class Answers(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", int((hub.folder / "port").read_text())), Answers) as stranger:
        threading.Thread(target=stranger.serve_forever, daemon=True).start()
        try:
            with pytest.raises(StartError, match="exited with status"):
                hub.start("student4", profile="cpu")
        finally:
            stranger.shutdown()
