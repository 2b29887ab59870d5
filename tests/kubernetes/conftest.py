"""One cluster and one hub for all these tests, taken apart when the last has run."""

from contextlib import suppress

import pytest

from tests.kubernetes.cluster import whole
from tests.kubernetes.cluster.tools import until
from tests.kubernetes.hub import Hub


@pytest.fixture(scope="package")
def cluster():
    with whole.running_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="package")
def hub(cluster):
    return Hub(cluster)


@pytest.fixture
def empty_hub(hub):
    """With no server before the test, and none after it."""
    hub.stop_all()
    yield hub
    hub.stop_all()

    def leases_secrets():
        names = (secret["metadata"]["name"] for secret in hub.control.get("secrets")["items"])
        return [name for name in names if name.startswith("fracspawner-lease-")]

    until("the leases' Secrets to go", lambda: not leases_secrets())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (hub := getattr(item, "funcargs", {}).get("hub")):
        with suppress(AssertionError):
            report.sections.append(("pods", hub.control.kubectl("get", "pods", "-o", "wide")))
            lines = [line for line in hub.log().splitlines() if "] 20" not in line]
            report.sections.append(("the hub's log", "\n".join(lines[-60:])))
    return report
