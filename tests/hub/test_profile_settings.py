"""A profile's variables, first page and traits reach its servers, and no others."""

from tests.hub.classroom import inside
from tests.support.hub import Hub

OWN = {
    "environment": {"THREADS": 2, "LD_PRELOAD": "libm.so.6"},
    "default_url": "/rstudio",
    "spawner": {"notebook_dir": "/srv/{username}"},
}
SETTINGS = {
    "pools": {"t4": {"max_cards": 1}},
    "profiles": {"plain": {}, "free": OWN, "small": {"vram": "2GiB", **OWN}},
}
CONFIG = """
c.Spawner.environment["THREADS"] = "1"
c.Spawner.default_url = "/lab"
"""
NAMES = ("THREADS", "JUPYTERHUB_DEFAULT_URL", "JUPYTERHUB_ROOT_DIR")


def test_with_a_slice_without_one_and_while_the_service_is_unavailable(tmp_path):
    with Hub(tmp_path, SETTINGS, config=CONFIG, light=True) as hub:

        def variables_in(profile):
            hub.start("student1", profile=profile)
            variables = inside(hub, "student1")["env"]
            hub.stop("student1")
            return variables

        own = ["2", "/rstudio", "/srv/student1"]
        small = variables_in("small")
        assert list(map(small.get, NAMES)) == own
        theirs, ours = small["LD_PRELOAD"].split(":")
        assert (theirs, ours.startswith(str(hub.run_dir))) == ("libm.so.6", True)
        assert list(map(variables_in("plain").get, NAMES)) == ["1", "/lab", None]

        (hub.folder / "state/settings.json").unlink()  # A service that is started again exits.
        hub.service_process().kill()
        assert list(map(variables_in("free").get, NAMES)) == own
        assert "the service is unavailable" in hub.log()
