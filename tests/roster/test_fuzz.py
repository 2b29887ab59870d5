"""Any bytes give a class list, a question or a sentence. FUZZ_ROUNDS=50000 searches for longer."""

import dataclasses
import json
import os
import random
from collections import Counter

import pytest

from fracspawner.errors import UserError
from fracspawner.roster import Options, Question, compare, read
from tests.roster.files import SAMPLES, pack, sample_rows, unpack, workbook

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1500))
TEXTS = [path.read_bytes() for path in sorted(SAMPLES.iterdir())]
BOOK = unpack(workbook(Class=sample_rows("canvas.csv"), Numbers=[["Username"], [412], [1.5]]))
PIECES = [
    *",;|\t\n\r\"' <>@#=-.\\\x00\x0b\x1c\x85\xa0\u2028\ufeff\u0301\ud800İß²٣＠＜",
    *("\n", ",", "\r\n", '""', '="', " and ", ", and ", "sep=;\n", "mailto:", "- ", "1. "),
    *("Username", "Email", "SIS Login ID", "Section", "Groups", "Name", "Role", "id", "Total"),
    *("student1", "Student One", "s2@example.edu", "<s3@example.edu>", "9.37", "1E+11", "x" * 300),
]
OPTIONS = {
    "login_column": [1, 2, 4, -1, "Email", "", "²"],
    "section_column": [1, 3, "Section"],
    "ignore_sections": [True],
    "drop_domain": [True],
    "lowercase": [False],
    "every_cell": [True],
    "heading_line": [0, 1, 2, -1],
}


def mutate(chance, data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 5)):
        at, source = chance.randint(0, len(data)), chance.randint(0, len(data))
        piece = chance.choice(PIECES).encode(errors="surrogatepass")
        new = chance.choice([b"", piece, piece, chance.randbytes(1), data[source : source + 40]])
        data[at : at + chance.choice([0, 0, 1, 8, 60])] = new
    return bytes(data)


def noise(chance):
    start = chance.choice([b"", b"", b"\xff\xfe", b"\xef\xbb\xbf", b"PK\x03\x04"])
    return start + chance.randbytes(chance.randrange(40))


def soup(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(25)))


def damaged_export(chance):
    return mutate(chance, chance.choice(TEXTS))


def damaged_workbook(chance):
    if chance.random() < 0.3:
        return mutate(chance, pack(BOOK))
    name = chance.choice([name for name in BOOK if not name.startswith("docProps")])
    return pack({**BOOK, name: mutate(chance, BOOK[name])})


def outcome(data, options):
    try:
        result = read(data, options)
    except UserError as error:
        assert str(error).endswith(".") and len(str(error)) < 3000
        return "refused"
    json.dumps(dataclasses.asdict(result), ensure_ascii=False).encode()
    if isinstance(result, Question):
        assert result.candidates
        return "asked"
    assert len(set(result.logins)) == len(result.logins) > 0
    for login in result.logins:
        assert 0 < len(login) <= 255 and login.isprintable() and not set(login) & set(' /,<>"')
    assert compare({s.login: s.sections for s in result.students}, result).empty
    return "read"


@pytest.mark.parametrize(
    ("make", "rounds"),
    [(noise, ROUNDS), (soup, ROUNDS), (damaged_export, ROUNDS), (damaged_workbook, ROUNDS // 8)],
)
def test_any_input_gives_a_list_or_a_clear_error(make, rounds):
    outcomes = Counter()
    for seed in range(rounds):
        chance = random.Random(seed)
        data = make(chance)
        chosen = {name: chance.choice(v) for name, v in OPTIONS.items() if chance.random() < 0.1}
        try:
            outcomes[outcome(data, Options(**chosen))] += 1
        except Exception as error:
            error.add_note(f"seed {seed}: {data!r} with {chosen}")
            raise
    assert outcomes["read"] and outcomes["refused"]
