"""What our containers take from the hub's own pod."""

import asyncio
from unittest.mock import AsyncMock

import pytest

from fracspawner.backends.kubernetes import image


def our_container(names, annotations=None):
    containers = [{"name": n, "image": f"{n}:1", "imagePullPolicy": "Always"} for n in names]
    hub = {"metadata": {"annotations": annotations}, "spec": {"containers": containers}}
    found = asyncio.run(image.find(AsyncMock(**{"get.return_value": hub}), None))
    return found.container("agent", "fracspawner.agent")


def test_the_image_is_the_hubs_and_not_a_meshs_proxy():
    assert our_container(["istio-proxy", "hub"])["image"] == "hub:1"
    assert our_container(["jupyterhub", "logs"])["image"] == "jupyterhub:1"


@pytest.mark.parametrize(("policy", "uid"), [("restricted-v2", None), ("anyuid", 65534)])
def test_openshifts_restricted_policy_picks_the_user_id(policy, uid):
    context = our_container(["hub"], {"openshift.io/scc": policy})["securityContext"]
    assert (context.get("runAsUser"), context["runAsNonRoot"]) == (uid, True)
