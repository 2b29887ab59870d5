"""The pods of AMD cards, of several cards, and of devices that have no VRAM."""

import asyncio
import json

import pytest

from fracspawner.backends.base import CardOrder
from fracspawner.backends.kubernetes.api import Pods
from fracspawner.backends.kubernetes.fleet import KubernetesFleet
from fracspawner.backends.kubernetes.holder import holder_name, make_holder
from fracspawner.backends.kubernetes.image import OurImage
from fracspawner.backends.kubernetes.inherited import UserPods
from fracspawner.backends.kubernetes.pod import add_lease
from fracspawner.backends.kubernetes.pod_watch import is_over_pools_quota
from fracspawner.container.entry import CARD_ADVICE_VARIABLE
from fracspawner.errors import UserError
from fracspawner.messages.spawner import LeaseGrant, OtherCard, Place
from fracspawner.settings import load
from tests.pods.test_fleet import Api
from tests.pods.test_user_pod import ON_CARD, mounts, variables

POOLS = {
    "t4": {"vram": "15GiB"},
    "mi210": {"vendor": "amd", "vram": "64GiB", "kubernetes": {"card_access": "dra"}},
    "tpu": {"places": 2, "kubernetes": {"resource": "google.com/tpu", "count": 4}},
    "whole": {"places": 2, "kubernetes": {"resource": "nvidia.com/gpu", "count": 2}},
}
AMD_UUID = "GPU-00000000000000ab"
ON_AMD = Place(
    pool="mi210",
    vendor="amd",
    card_uuid=AMD_UUID,
    compute_units="26-51",
    details=ON_CARD.details | {"claim": "first"},
)


def settings(card_access="runtime-class"):
    return load({"pools": POOLS, "kubernetes": {"card_access": card_access, "image": "ours"}})


def leased(place, vram_mib=2048, **options):
    grant = LeaseGrant(
        lease_id="a" * 32, state="starting", profile="p", vram_mib=vram_mib, place=place
    )
    given = {"metadata": {"name": "jupyter-s"}, "spec": {"containers": [{"name": "notebook"}]}}
    return add_lease(given, grant, settings(**options), OurImage("ours"), "hub", 8888)


def with_second(place, **details):
    other = OtherCard(card_id="c2", card_uuid="GPU-2", details={"holder": "second", **details})
    return place.model_copy(update={"other_cards": [other]})


def taints(spec):
    return [toleration["key"] for toleration in spec["tolerations"]]


def test_an_amd_holder_has_a_claim_and_nothing_of_nvidias():
    order = CardOrder("c1", "mi210", "key", vendor="amd")
    spec = make_holder(order, settings(), UserPods(), OurImage("ours"), "")["spec"]
    assert variables(spec["containers"][0])["FRACSPAWNER_VENDOR"] == "amd"
    assert spec["resourceClaims"] and taints(spec) == ["amd.com/gpu"]
    assert "nvidia" not in json.dumps(spec)


def test_an_amd_slice_has_its_card_its_mask_and_the_limits_for_the_hip_library():
    spec = leased(ON_AMD)["spec"]
    (init,), (notebook,) = spec["initContainers"], spec["containers"]
    limits, given = json.loads(variables(init)["FRACSPAWNER_LIMITS"]), variables(notebook)
    assert (limits["vendor"], limits["compute_units"]) == ("amd", "26-51")
    assert (given["ROCR_VISIBLE_DEVICES"], given["HSA_CU_MASK"]) == (AMD_UUID, "0:26-51")
    assert given["NVIDIA_VISIBLE_DEVICES"] == "void" and "TF_GPU_ALLOCATOR" not in given
    assert [claim["resourceClaimName"] for claim in spec["resourceClaims"]] == ["first"]
    assert "runtimeClassName" not in spec


def test_an_nvidia_slices_limits_have_no_key_that_an_earlier_image_would_refuse():
    (init,) = leased(ON_CARD)["spec"]["initContainers"]
    keys = json.loads(variables(init)["FRACSPAWNER_LIMITS"]).keys()
    assert keys == {"card_uuid", "vram_mib", "lease_id", "agent_address"}


@pytest.mark.parametrize(
    ("preset", "request_text"),
    [
        ("default-runtime", '"{},{}"'),
        ("cdi", '/gpu={},k8s.device-plugin.nvidia.com/gpu={}"'),
        ("nri", '/gpu={},k8s.device-plugin.nvidia.com/gpu={}"'),
        ("volume-mounts", 'devices/{1}"'),
    ],
)
def test_each_way_of_giving_several_cards(preset, request_text):
    place = with_second(ON_CARD)
    pod = leased(place, card_access=preset)
    (notebook,) = pod["spec"]["containers"]
    assert variables(notebook)["CUDA_VISIBLE_DEVICES"] == ",".join(place.card_uuids)
    notebook["env"] = [each for each in notebook["env"] if each["name"] != "CUDA_VISIBLE_DEVICES"]
    assert request_text.format(*place.card_uuids) in json.dumps(pod)
    assert "/etc/ld.so.preload" not in mounts(pod)


def test_several_amd_cards_are_a_claim_each():
    spec = leased(with_second(ON_AMD, claim="second"))["spec"]
    assert [claim["resourceClaimName"] for claim in spec["resourceClaims"]] == ["first", "second"]
    assert len({claim["name"] for claim in spec["containers"][0]["resources"]["claims"]}) == 2
    assert variables(spec["containers"][0])["ROCR_VISIBLE_DEVICES"] == f"{AMD_UUID},GPU-2"
    with pytest.raises(UserError, match="delete the pod second"):
        leased(with_second(ON_AMD))


def test_a_server_is_deleted_with_any_of_its_holders():
    api, order = Api(), CardOrder("c2", "t4", "key")
    fleet = KubernetesFleet(settings(), "/", Pods(api, "default"))
    asyncio.run(fleet.sync([order]))
    api.pods["jupyter-s"] = leased(with_second(ON_CARD, holder=holder_name(order)))
    api.pods["jupyter-s"]["metadata"]["uid"] = "2"
    asyncio.run(fleet.sync([]))
    assert not api.pods


def test_another_device_is_requested_by_its_count_with_no_library_and_no_check():
    pod = leased(Place(pool="tpu"), vram_mib=0)
    spec, (notebook,) = pod["spec"], pod["spec"]["containers"]
    assert list(notebook["resources"].values()) == [{"google.com/tpu": "4"}] * 2
    assert taints(spec) == ["google.com/tpu"] and "runtimeClassName" not in spec
    assert variables(notebook)["NVIDIA_VISIBLE_DEVICES"] == "void", "a CUDA image asks for all"
    assert CARD_ADVICE_VARIABLE not in variables(notebook)
    assert "/etc/ld.so.preload" not in mounts(pod) and "/dev/shm" in mounts(pod)


def test_nvidia_cards_with_no_ceiling_are_named_by_their_plugin():
    spec = leased(Place(pool="whole"), vram_mib=0)["spec"]
    assert "NVIDIA_VISIBLE_DEVICES" not in variables(spec["containers"][0])
    assert spec["runtimeClassName"] == "nvidia"


@pytest.mark.parametrize(("over", "moves_on"), [("google.com/tpu", True), ("memory", False)])
def test_a_start_moves_on_from_a_quota_on_its_pools_resource_alone(over, moves_on):
    refusal = f'pods "s" is forbidden: exceeded quota: q, requested: requests.{over}=4, used: ...'
    assert is_over_pools_quota(refusal, settings().pools["tpu"]) == moves_on
