import pytest

from tests.labs.classroom import Classroom, dl101


@pytest.fixture
def make_room(tmp_path):
    """Makes a `Classroom` with these courses, by default one of four students, on one card."""
    made = []

    def make(given=None, *, card_count=1, url=None, **courses):
        given = {"courses": courses or {"dl101": dl101()}, **(given or {})}
        made.append(Classroom(tmp_path / str(len(made)), given, card_count=card_count, url=url))
        return made[-1]

    yield make
    for room in made:
        room.close()


@pytest.fixture
def room(make_room):
    return make_room()
