"""A settings file is read as it was meant, or refused with the key, the value and what was due."""

import json
from datetime import date
from fractions import Fraction
from pathlib import Path

import pytest

from fracspawner.settings import SettingsError, Span, dump, load, read_yaml

EXAMPLE = Path(__file__).parent / "example.yaml"
TEXT = EXAMPLE.read_text("utf-8")
WEEKS = "from: 2027-09-01, to: 2027-09-14"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "settings.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path)

    return read


def test_the_example():
    settings = load(EXAMPLE)
    small, custom = settings.profiles["small"], settings.profiles["custom"]
    assert (small.vram.low, small.compute_bp.low, small.price_micro) == (2048, 2500, 120_000)
    assert (custom.vram, custom.cpu_milli.low) == (Span(1024, 8192, 2048), 500)
    assert settings.profiles["eighth"].vram == Fraction(1, 8)
    assert (settings.autostop.idle_s, settings.autostop.max_runtime_s) == (5400, None)
    assert [(row.amount_micro, row.until) for row in settings.courses["dl101"].quota] == [
        (1_200_000, date(2027, 9, 15)),
        (2_000_000, date(2027, 9, 22)),
        (2_000_000, date(2027, 9, 25)),
    ]


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "{}", "pools:\nautostop:\n"])
def test_an_empty_file_gives_the_defaults(read, content):
    settings = read(content)
    assert settings == load()
    assert (list(settings.pools), list(settings.courses)) == (["local"], ["default"])
    assert list(settings.profiles) == ["cpu", "eighth", "quarter", "half"]


SAVINGS = {
    "a BOM and CRLF": lambda: TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda: TEXT.encode("utf-16"),
    "document marks": lambda: f"---\n{TEXT}...\n",
    "a capital Never": lambda: TEXT.replace("never", "Never"),
    "off": lambda: TEXT.replace("never", "off"),
    "false": lambda: TEXT.replace("never", "false"),
    "json with escapes": lambda: json.dumps(read_yaml(EXAMPLE)),
    "json with tabs": lambda: json.dumps(read_yaml(EXAMPLE), indent="\t"),
    "json in utf-16": lambda: json.dumps(read_yaml(EXAMPLE)).encode("utf-16"),
    "dumped": lambda: json.dumps(dump(load(EXAMPLE))),
    "dumped with defaults": lambda: load(EXAMPLE).model_dump_json(),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_any_way_of_saving_gives_the_same_settings(read, saving):
    assert read(SAVINGS[saving]()) == load(EXAMPLE)


def test_logins_stay_as_they_were_written(read):
    logins = ["00412", "412", "no", "on", "0x1f", "1_000", "1:30", "1e5", "2027-09-15", "="]
    settings = read(f"courses: {{101: {{students: [{', '.join(logins)}]}}}}")
    assert settings.courses["101"].students == logins


def test_merged_keys_can_be_overridden(read):
    profiles = read(
        "profiles:\n  a: &a {vram: 1GiB, price: 1}\n  b: &b {<<: *a, price: 2}\n  c: {<<: *b}"
    ).profiles
    assert (profiles["c"].vram.low, profiles["c"].price_micro) == (1024, 2_000_000)


def test_weekly_credits_that_carry_over(read):
    settings = read(f"courses: {{c: {{quota: {{weekly: 1.5, {WEEKS}, carry_over: true}}}}}}")
    rows = [(row.amount_micro, row.until.day, row.reset) for row in settings.courses["c"].quota]
    assert rows == [(1_500_000, 7, False), (3_000_000, 14, True)]


def test_an_autostop_override_changes_only_the_keys_that_it_sets(read):
    settings = read("autostop: {notice: 1m}\nprofiles: {p: {autostop: {idle: never}}}")
    merged = settings.autostop.overridden_by(None, settings.profiles["p"].autostop)
    assert (merged.idle_s, merged.notice_s, merged.max_runtime_s) == (None, 60, 8 * 3600)


@pytest.mark.parametrize(
    ("key", "value", "got", "expected"),
    [
        ("profiles.p.vram", "2", "2", "a size with its unit"),
        ("profiles.p.vram", "9/8", "'9/8'", "a fraction of a card"),
        ("profiles.p.vram", "{min: 2G}", "{'min': '2G'}", "one value, or a range"),
        ("profiles.p.vram", "0GiB", "'0GiB'", "more than zero"),
        ("profiles.p.compute", "0.25", "0.25", "a percentage"),
        ("profiles.p.price", "-1", "-1", "a number of credits"),
        ("profiles.p.price", ".nan", "nan", "a number of credits"),
        ("profiles.p.burst", "maybe", "'maybe'", "a valid boolean"),
        ("autostop.idle", "30", "30", "a duration with its unit, such as 90m or 1h30m, or never"),
        ("autostop.idle", "", "None", "a duration"),
        ("autostop.notice", "1:30", "'1:30'", "a duration"),
        ("admission", "8", "8", "keys and values"),
        ("admission.slices_per_card", "0", "0", "greater than or equal to 1"),
        ("admission.slices_per_card", "true", "True", "a number"),
        ("pools.t4.max_cards", "false", "False", "a number"),
        ("service.reconcile_every", "0s", "'0s'", "at least 1s"),
        ("kubernetes.holder_ram", "1MiB", "'1MiB'", "at least 128MiB"),
        ("service.state_dir", "[a]", "['a']", "a path"),
        ("fleet", "cloud", "'cloud'", "'local', 'kubernetes' or 'docker'"),
        ("courses.c.students", "student1", "'student1'", "a list"),
        ("courses.c.department", "1.10", "1.1", "text, in quotes"),
        ("courses.c.time_zone", "../CET", "'../CET'", "a time zone"),
        ("courses.c.profiles", "[large]", "'large'", "one of cpu, eighth"),
        ("courses.c.fund", "science", "'science'", "one that is defined"),
    ],
)
def test_a_wrong_value(read, key, value, got, expected):
    lines = [f"{' ' * depth}{part}:" for depth, part in enumerate(key.split("."))]
    with pytest.raises(SettingsError) as refusal:
        read("\n".join(lines) + f" {value}")
    assert "settings.yaml" in str(refusal.value)
    assert f"{key}: got {got}; expected {expected}" in str(refusal.value)


def quota(text):
    return f"courses: {{c: {{quota: {text}}}}}"


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(20)
)
REFUSALS = [
    ("profile: {}", "profile: unknown key; did you mean profiles?"),
    ("profiles: {p: {VRAM: 2GiB}}", "profiles.p.VRAM: unknown key; did you mean vram?"),
    ("profiles: {p: {vram_mib: 2048}}", "p.vram_mib: unknown key; did you mean vram?"),
    ("profiles: {p: {autostop: {idel: 5m}}}", "autostop.idel: unknown key; did you mean idle?"),
    ("funds: {f: {amount: 1, zzz: 1}}", "funds.f.zzz: unknown key; expected one of amount"),
    ("funds: {f: {}}", "funds.f.amount: this key is required"),
    (quota("[{amount: 1, untill: 2027-09-15}]"), "0.untill: unknown key; did you mean until?"),
    (quota(f"{{weekly: 1, {WEEKS}, carryover: true}}"), "did you mean carry_over?"),
    (quota(f"[{{weekly: 1, {WEEKS}, reset: true}}]"), "one of weekly, from, to, carry_over"),
    (quota(f"{{weakly: 1, {WEEKS}}}"), "weakly: unknown key; did you mean weekly?"),
    (quota("[{amount: 1, from: 2027-09-01}]"), "from: this key goes only with weekly"),
    (quota("[{amount: 1, until: 15/09/2027}]"), "got '15/09/2027'; expected a date such as"),
    (quota("[{amount: 1, until: 20270915}]"), "got 20270915; expected a date such as"),
    (quota("{weekly: 1, from: 2027-09-14, to: 2027-09-01}"), "expected `to` after `from`"),
    (quota("[&row {amount: 1, until: 2027-09-15}, *row]"), "end dates must rise"),
    ("autostop: {idle: 0}", "write `never` for none"),
    ("profiles: {p: {compute: 25}}", "also needs vram"),
    ("profiles: {p: {pool: a100, vram: 1G}}", "p.pool: got 'a100'; expected one of local"),
    ("pools: {t4: {vram: 2G}}\nprofiles: {p: {vram: 2G}}", "got 2 GiB; expected at most 1.5 GiB"),
    (
        "pools: {t4: {ram: 8G}}\nprofiles: {p: {vram: 2G, ram: {min: 1G, max: 9G}}}",
        "profiles.p.ram: got 9 GiB; expected at most 8 GiB",
    ),
    (
        "pools: {t4: {cpu: 3.5}}\nprofiles: {p: {dedicated: true, cpu: 4}}",
        "profiles.p.cpu: got 4; expected at most 3.5",
    ),
    ("courses: {DL 101: {}}", "got 'DL 101'; expected up to 63 letters"),
    ("\n".join(f"key{n}: 1" for n in range(25)), "and 5 more"),
    ("pools: {}\nprices: {}\npools: {}", "the key 'pools' is given twice (line 3)"),
    ('{"prices": {}, "prices": {}}', "the key 'prices' is given twice"),
    ("autostop:\n\tidle: 5m", "(line 2). Indent with spaces"),
    ("autostop:\n  idle:\xa05m\n  notice: 1m", "no-break spaces"),
    ('// one pool\n{\n"pools": {}}', "A comment starts with #"),
    ("pools: [t4\nprices: {}", "flow sequence (line 1)"),
    ("- pools", "expected keys such as pools and profiles"),
    ("fleet: !!python/name:os.getcwd", "could not determine a constructor"),
    ("fleet: !!int many", "'many' is not a usable int (line 1)"),
    ('fleet: "\\U99999999"', "is not valid YAML"),
    (f"fleet: {'9' * 5000}", "is not a usable int"),
    ("courses: {c: {name: Café}}".encode("cp1252"), "save it as UTF-8"),
    ("[" * 5000, "nested too deeply"),
    (ALIASES, "over 1,000,000 values"),
    ("pools: &pools {t4: *pools}", "counting its aliases"),
]


@pytest.mark.parametrize(("content", "message"), REFUSALS, ids=[case[1] for case in REFUSALS])
def test_a_refusal_names_its_cause(read, content, message):
    with pytest.raises(SettingsError) as refusal:
        read(content)
    assert message in str(refusal.value)


def test_merges_of_merges_do_not_multiply(tmp_path):
    (tmp_path / "merges.yaml").write_text(MERGES)
    assert read_yaml(tmp_path / "merges.yaml")["a20"] == {"x": 1}


def test_a_syntax_error_does_not_print_the_database_password(read):
    with pytest.raises(SettingsError, match="line 2") as refusal:
        read("service:\n  database_url: postgresql://u:hunter2@db: x")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("path", "message"),
    [("absent.yaml", "No such file"), (".", "Is a directory"), ("/dev/zero", "larger than")],
)
def test_a_path_that_is_no_settings_file(tmp_path, path, message):
    with pytest.raises(SettingsError, match=message):
        load(tmp_path / path)
