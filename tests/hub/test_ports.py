"""Servers that start together, on a hub whose spawner always picks the same port."""

from concurrent.futures import ThreadPoolExecutor

from tests.hub.classroom import inside
from tests.support.hub import Hub

CONFIG = """
    import jupyterhub.spawner

    port = jupyterhub.spawner.random_port()
    jupyterhub.spawner.random_port = lambda: port
    c.Spawner.cmd = ["sh", "-c", 'sleep 1; exec "$@"', "sh", *c.Spawner.cmd]
"""


def test_each_gets_a_port_of_its_own(tmp_path):
    users = ["student1", "student2", "student3"]
    with Hub(tmp_path, {"profiles": {"cpu": {}}}, config=CONFIG, light=True) as hub:
        for user in users:
            hub.token_of(user)
        with ThreadPoolExecutor(len(users)) as pool:
            list(pool.map(lambda user: hub.start(user, profile="cpu"), users))
        assert [inside(hub, user)["env"]["JUPYTERHUB_USER"] for user in users] == users
