"""Sanitizers, Valgrind and GDB work in a slice, and the slice holds under them."""

import platform
from pathlib import Path

import pytest

from tests.library.host import Build, Host
from tests.support import needs

SANITIZERS = ["address", "address -static-libasan", "thread", "undefined", "leak"]
OWN_DEFAULTS = "__asan_default_options"
FOUND = "AddressSanitizer: heap-buffer-overflow"


@pytest.fixture
def host(tmp_path, builds):
    """The plain library, and no sanitizer's options but the student's."""
    plain = builds()
    # Older sanitizers cannot place their shadow memory among a new kernel's random addresses.
    fixed_addresses = [needs.program("setarch"), platform.machine(), "-R"]
    with Host(tmp_path, Build(plain.library, plain.program, prefix=fixed_addresses)) as made:
        made.outside = {k: v for k, v in made.outside.items() if not k.endswith("SAN_OPTIONS")}
        yield made


def sanitized(host, sanitizer="address", *extra):
    name = f"child-{sanitizer.replace(' ', '')}-{len(extra)}"
    return host.build.program("child", *f"-fsanitize={sanitizer}".split(), *extra, output=name)


@pytest.mark.parametrize("sanitizer", SANITIZERS)
def test_a_sanitized_program_runs_in_its_slice(host, sanitizer):
    program = sanitized(host, sanitizer)
    assert host.run(host.slice(), program, "libc.so.6") == "1024 loaded\n"
    assert host.run(host.slice(0, card_uuid=None), program, "libc.so.6") == "error-100 loaded\n"


@pytest.mark.parametrize(
    ("before", "status"),
    [([], 1), (["ASAN_OPTIONS=exitcode=7"], 7), (["-u", "ASAN_OPTIONS", "-u", "LD_PRELOAD"], 1)],
)
def test_address_sanitizer_finds_a_bug_whatever_its_options(host, before, status):
    done = host.attempt(host.slice(), Path("env"), *before, sanitized(host), "overflow")
    assert (done.returncode, FOUND in done.stderr) == (status, True), done.stderr


def test_options_from_the_admin_and_from_the_program_are_kept(host):
    source = host.folder / "defaults.c"
    source.write_text(f'const char *{OWN_DEFAULTS}(void) {{ return "exitcode=9"; }}')
    host.outside["ASAN_OPTIONS"] = "print_summary=0"
    done = host.attempt(host.slice(), sanitized(host, "address", source), "overflow")
    assert (done.returncode, FOUND in done.stderr, "SUMMARY" in done.stderr) == (9, True, False)


def test_valgrind_finds_the_programs_bug_and_none_of_ours(host):
    valgrind = [Path(needs.program("valgrind")), "--quiet", "--error-exitcode=5"]
    child = host.build.program("child")
    assert host.run(host.slice(), *valgrind, child, "libc.so.6") == "1024 loaded\n"
    done = host.attempt(host.slice(), *valgrind, child, "overflow")
    assert (done.returncode, "Invalid write of size 1" in done.stderr) == (5, True)


def test_gdb_stops_in_a_program_that_stays_in_its_slice(host):
    steps = ["unset environment LD_PRELOAD", "break main", "run libc.so.6", "continue"]
    gdb = [Path(needs.program("gdb")), "-batch", "-nx", *(f"-ex={step}" for step in steps)]
    seen = host.attempt(host.slice(), *gdb, host.build.program("child")).stdout
    assert "Breakpoint 1, main" in seen
    assert "1024 loaded\n" in seen
