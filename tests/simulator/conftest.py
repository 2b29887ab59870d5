import pytest

from tests.simulator.bench import Bench


@pytest.fixture
def make(tmp_path):
    made = []
    yield lambda *cards: made.append(Bench(tmp_path / str(len(made)), *cards)) or made[-1]
    for job in (job for bench in made for job in bench.jobs):
        job.end()


@pytest.fixture
def bench(make):
    return make()
