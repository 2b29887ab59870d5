"""What a course may add to its servers, and what it may not."""

import pytest

from fracspawner import settings
from fracspawner.backends import datasets
from fracspawner.errors import Refused
from fracspawner.service.courses import catalog

RESERVED = """
    LD_PRELOAD LD_LIBRARY_PATH LD_AUDIT FRACSPAWNER_LEAVE_SLICE FRACSPAWNER_SERVICE_URL
    CUDA_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES NVIDIA_DRIVER_CAPABILITIES CUDA_INJECTION64_PATH
    JUPYTERHUB_API_URL JUPYTERHUB_API_TOKEN JPY_API_TOKEN JUPYTER_CONFIG_PATH http_proxy HTTPS_PROXY
    SSL_CERT_FILE PATH PYTHONPATH PYTHONSTARTUP PYTHONWARNINGS BASH_ENV GIT_SSH_COMMAND HOME
    NB_UID GRANT_SUDO A=B 1ST ROCR_VISIBLE_DEVICES AMD_VISIBLE_DEVICES HSA_CU_MASK HSA_TOOLS_LIB
"""


def load(locations=None, fleet=None, **terms):
    given = {"dataset_locations": locations or {}, "courses": {"dl101": terms}, "fleet": fleet}
    return settings.load(given)


@pytest.mark.parametrize("name", RESERVED.split())
def test_a_course_cannot_set(name):
    with pytest.raises(settings.SettingsError, match=f"courses.dl101.environment.{name}: .*expec"):
        load(environment={name: "x"})


def test_a_course_can_set_what_classes_need():
    names = "HF_HOME OMP_NUM_THREADS PYTHONHASHSEED CUDA_LAUNCH_BLOCKING PYTORCH_CUDA_ALLOC_CONF"
    loaded = load(environment=dict.fromkeys(names.split(), 1))
    assert loaded.courses["dl101"].environment == dict.fromkeys(names.split(), "1")


@pytest.mark.parametrize("value", ["a\nLD_PRELOAD=", "a\rb", "a\0", "a" * 5000], ids=range(4))
def test_a_value_is_one_short_line(value):
    with pytest.raises(settings.SettingsError, match=r"environment\.NOTE"):
        load(environment={"NOTE": value})


@pytest.mark.parametrize(
    "wanted",
    [
        *({"x": source} for source in ("/srv/data", "shared/../x", "shared/a/../..", "shared//x")),
        *({"x": source} for source in ("", "..", "other/x", "theirs", "shared/a\nb")),
        *({name: "shared"} for name in ("..", "a/b")),
    ],
    ids=str,
)
def test_a_dataset_is_inside_a_location_that_its_course_may_use(wanted):
    locations = {"shared": {"path": "/srv/data"}, "theirs": {"path": "/srv/b", "courses": ["bio"]}}
    assert load(locations, datasets={"x": "shared/a b/"}).courses["dl101"].datasets["x"] == (
        "shared/a b"
    )
    with pytest.raises(settings.SettingsError, match=r"courses\.dl101\.datasets"):
        load(locations, datasets=wanted)


@pytest.mark.parametrize(
    "location", [{}, {"path": "data"}, {"path": "/"}, {"path": "/srv/a", "claim": "a"}], ids=str
)
def test_a_location_is_one_folder_or_one_claim(location):
    with pytest.raises(settings.SettingsError, match=r"dataset_locations\.shared"):
        load({"shared": location})


def test_links_are_followed_only_within_the_location(tmp_path):
    root = tmp_path / "data"
    for folder in (root / "v2", tmp_path / "data-private"):
        folder.mkdir(parents=True)
    (root / "latest").symlink_to("v2")
    (root / "out").symlink_to(tmp_path / "data-private")
    (tmp_path / "alias").symlink_to(root)
    loaded = load({"shared": {"path": str(tmp_path / "alias")}, "disk": {"claim": "disk"}})
    sources = {name: f"shared/{name}" for name in ("latest", "out", "typo")}
    sources |= {"all": "shared", "old": "withdrawn/x", "claimed": "disk"}
    found, problems = datasets.find_all(loaded, "dl101", sources)
    assert {each.name: each.path for each in found} == {"all": root, "latest": root / "v2"}
    assert problems == {
        "out": "out is a link that leaves the location shared.",
        "typo": "The location shared has no folder typo.",
        "old": "This course may not use the location withdrawn. An admin can allow it.",
        "claimed": "The location disk is a claim, which needs Kubernetes.",
    }


def test_a_withdrawn_location_takes_no_new_dataset_and_blocks_no_other_edit(make_world):
    world = make_world({"dataset_locations": {"shared": {"path": "/srv/data"}}})
    world.on_course(catalog.edit, {"datasets": {"old": "shared/a"}})
    world.restart({"dataset_locations": {}})
    world.on_course(catalog.edit, {"name": "Deep Learning"})
    with pytest.raises(Refused, match=r"datasets\.new: got the location 'shared'"):
        world.on_course(catalog.edit, {"datasets": {"old": "shared/a", "new": "shared/b"}})
