"""The tests of `test_data.py` on PostgreSQL, where they are too slow for the quick suite."""

import pytest

from tests.releases.test_data import *  # noqa: F403


@pytest.fixture(scope="module", params=["postgresql in place", "postgresql restored"])
def way(request):
    return request.param
