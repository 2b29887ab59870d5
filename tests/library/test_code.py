"""Memory that the driver takes for code, and what the library asks the driver about a kernel."""

import pytest

from fracspawner.simulator import Card
from fracspawner.units import MIB
from tests.library.host import Host


@pytest.mark.parametrize("compute_bp", [None, 9000], ids=["unmetered", "metered"])
@pytest.mark.parametrize(
    ("scenario", "refusals"),
    [("stacks", 12), ("failed_launch", 0), ("full_slice", 5), ("larger_than_the_room", 2)],
)
def test_code_is_refused_rather_than_let_past_the_ceiling(
    each_host, scenario, refusals, compute_bp
):
    own = each_host.slice(compute_bp=compute_bp)
    each_host.run(own, "code", scenario)
    assert own.usage().refusals == refusals


def test_a_neighbours_memory_is_not_taken_for_the_size_of_a_module(host):
    host.start(host.slice(4096), "code", "restless_neighbour")
    own = host.slice()
    host.run(own, "code", "many_loads")
    assert own.usage().refusals == 0


def test_the_refusal_of_code_gives_the_size_that_was_seen(host):
    own = host.slice()
    host.run(own, "code", "larger_than_the_room")
    assert own.usage().last_refusal.size_bytes == 16 * MIB


@pytest.mark.parametrize("cuda_version", [12080, 13050])
@pytest.mark.parametrize("scenario", ["by_function", "by_kernel"])
def test_a_kernels_arguments_are_read_under_either_handle(tmp_path, builds, scenario, cuda_version):
    """If they were not, the long launches would pass for short ones between gaps."""
    with Host(tmp_path, builds(), Card(cuda_version=cuda_version)) as host:
        own = host.slice(timed=True)
        host.run(own, "code", scenario)
        assert own.usage().gpu_s > 0.8 * host.card.record().busy_s


@pytest.mark.parametrize(
    ("cuda_version", "scenario", "variables", "provokes_errors"),
    [
        (13050, "by_function", {}, False),
        (12080, "by_function", {}, True),
        (12080, "by_kernel", {"NV_SANITIZER_INJECTION_PORT_BASE": "49152"}, False),
    ],
)
def test_no_error_is_provoked_under_the_sanitizer_or_where_the_driver_can_count(
    tmp_path, builds, cuda_version, scenario, variables, provokes_errors
):
    with Host(tmp_path, builds(), Card(cuda_version=cuda_version)) as host:
        host.run(host.slice(timed=True), "code", scenario, **variables)
        assert bool(host.card.record().failed_kernel_queries) == provokes_errors
