"""`card_access: dra`, in the states that the test cluster cannot easily be brought to."""

import pytest

from fracspawner.backends.kubernetes.holder import make_holder
from fracspawner.backends.kubernetes.holder_status import card_status
from fracspawner.backends.kubernetes.image import OurImage
from fracspawner.backends.kubernetes.inherited import UserPods
from fracspawner.errors import UserError
from fracspawner.messages.spawner import Place
from fracspawner.settings import load
from tests.pods.samples import START
from tests.pods.test_holders import ASKED, HELD, RUNNING
from tests.pods.test_user_pod import ON_CARD, leased

ON_CLAIM = ON_CARD.model_copy(update={"details": ON_CARD.details | {"claim": "holder-abcde"}})


def settings(**pool):
    pools = {"t4": {"vram": "15GiB", "kubernetes": pool}}
    return load({"pools": pools, "kubernetes": {"card_access": "dra", "claim_template": "any"}})


@pytest.mark.parametrize(("pool", "template"), [({}, "any"), ({"claim_template": "t4"}, "t4")])
def test_a_holder_asks_by_its_pools_template_and_for_no_resource(pool, template):
    spec = make_holder(ASKED, settings(**pool), UserPods(), OurImage("ours"), "")["spec"]
    (entry,), resources = spec["resourceClaims"], spec["containers"][0]["resources"]
    assert entry["resourceClaimTemplateName"] == template
    assert resources["claims"] == [{"name": entry["name"]}]
    assert {*resources["limits"], *resources["requests"]} == {"cpu", "memory"}


@pytest.mark.parametrize("preset", ["dra", "cdi"])
def test_a_slice_shares_its_holders_claim_whatever_the_settings_have_become(preset):
    theirs = {"name": "network", "resourceClaimTemplateName": "network"}
    spec = {"resourceClaims": [theirs], "schedulerName": "user-scheduler"}
    resources = {"limits": {"memory": "1G"}, "claims": [{"name": "network"}]}
    pod = leased(ON_CLAIM, spec, {"resources": resources}, card_access=preset)["spec"]
    ours = {"name": "fracspawner-card"}
    assert pod["resourceClaims"] == [theirs, ours | {"resourceClaimName": "holder-abcde"}]
    assert pod["containers"][0]["resources"] == resources | {"claims": [{"name": "network"}, ours]}
    assert "claims" not in pod["initContainers"][0]["resources"]
    assert not {"schedulerName", "runtimeClassName"} & set(pod)


@pytest.mark.parametrize("place", [None, Place(pool="mig")])
def test_a_pod_with_no_holder_has_no_claim_and_keeps_its_scheduler(place):
    pod = leased(place, {"schedulerName": "user-scheduler"}, card_access="dra")["spec"]
    assert (pod.get("resourceClaims"), pod["schedulerName"]) == (None, "user-scheduler")


def test_a_holder_from_before_the_change_keeps_its_slices_and_is_named_to_new_ones():
    news = card_status(HELD, RUNNING, [], settings(), START + 9999)
    assert not (news.lost or news.unavailable)
    with pytest.raises(UserError, match="delete the pod holder"):
        leased(card_access="dra")


def test_a_cluster_that_drops_claims_is_told_to_be_too_old():
    news = card_status(ASKED, RUNNING, [], settings(), START)
    assert news.unavailable and "needs Kubernetes 1.34" in news.waiting_for
