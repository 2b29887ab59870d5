"""What the library exports and needs, built here and built for images."""

import re
import sys
from pathlib import Path

import pytest

from fracspawner.slice import LIBRARY_NAME, built_library
from fracspawner.slice.folder import LIBRARY_NAMES
from tests.library.building import NATIVE, PROGRAMS, run, toolkit, with_zig
from tests.library.declarations import hip_table, hooks
from tests.library.host import Build, Host
from tests.library.test_children import ENV, WAYS_TO_START
from tests.support import needs

IN_BOTH = {"dlopen", "dlsym", "fracspawner_slice", "fracspawner_problem", *WAYS_TO_START}
LIBC = re.compile(r"lib(c|dl|pthread)\.so\.\d|ld-linux.*")
ARM_LIBC = Path("/usr/aarch64-linux-gnu")


def check_surface(library):
    rows = [line.split() for line in run("readelf", "--dyn-syms", "-W", library).splitlines()]
    defined = {row[7] for row in rows if len(row) > 7 and row[4] != "LOCAL" and row[6].isdigit()}
    if library.name == LIBRARY_NAME:
        assert defined == {*hooks(), "nvmlInternalGetExportTable", *IN_BOTH}
    else:
        assert defined == {*hip_table(), "ioctl", *IN_BOTH}
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", library))
    assert "libc.so.6" in needed
    assert all(map(LIBC.fullmatch, needed)), needed


def test_it_exports_only_its_hooks_and_links_only_libc():
    check_surface(built_library())


def portable(folder, machine):
    settings = [f"OUT={folder}", f"ARCH={machine}", f"PYTHON={sys.executable}", "CFLAGS=-Werror"]
    run("make", "-C", NATIVE, "portable", *settings, env=with_zig())
    for library in (folder / name for name in LIBRARY_NAMES.values()):
        check_surface(library)
        versions = re.findall(r"GLIBC_2\.(\d+)", run("readelf", "-V", library))
        assert max(map(int, versions)) <= 28
    return folder / LIBRARY_NAME


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_build_for_images_holds_the_ceiling_and_keeps_children(tmp_path, machine):
    library, prefix = portable(tmp_path, machine), []
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", f"{machine}-linux-gnu.2.28"]
    flags = ["-O1", "-D_GNU_SOURCE", "-isystem", toolkit() / "include"]
    driver = tmp_path / "sim/libcuda.so.1"
    settings = [f"OUT={tmp_path}", f"CC={' '.join(zig)}", "LDFLAGS=-Wl,--no-gc-sections"]
    run("make", "-C", NATIVE / "sim", driver, "CFLAGS=-O1", *settings, env=with_zig())
    shared = ["-shared", "-fPIC"]
    programs = {"loads": [], "starts": [], "plugin": [*shared, driver], "emulated": shared}
    programs["arguments"] = []
    awkward = [PROGRAMS / "arguments.c", "-DDRIVER", *shared, "-o", tmp_path / driver.name]
    run(*zig, *flags, *awkward, env=with_zig())
    for name, extra in programs.items():
        run(*zig, *flags, PROGRAMS / f"{name}.c", *extra, "-o", tmp_path / name, env=with_zig())
    if machine != run("uname", "-m").strip():
        if machine != "aarch64" or not ARM_LIBC.is_dir():
            needs.missing(f"glibc for {machine} (Debian's libc6-arm64-cross)")
        prefix = [needs.program("qemu-aarch64"), "-L", ARM_LIBC]
    with Host(tmp_path, Build(library, None)) as host:
        (host.machine.folder / driver.name).write_bytes(driver.read_bytes())
        preload = f"LD_PRELOAD={host.slice().library}"
        emulated = [*prefix, "-E", f"{preload}:{tmp_path / 'emulated'}"]
        command = emulated if prefix else [needs.program("env"), preload]
        command = [Path(command[0]), *command[1:]]
        plugin = [tmp_path / "loads", tmp_path / "plugin", 2, "linked", "by_name", "by_next"]
        assert host.run(None, *command, *plugin) == "2\n2\n2\n"
        # The children are this machine's programs, which only warn of another machine's library.
        # QEMU before version 8 has no execveat.
        for way in sorted(set(WAYS_TO_START) - ({"execveat"} if prefix else set())):
            child = host.attempt(None, *command, tmp_path / "starts", way, ENV, "--")
            assert preload in child.stdout.split(), (way, child.stderr)
        # The wrappers of an on-demand slice are partly in each machine's assembly.
        preload = f"LD_PRELOAD={host.slice(on_demand=True).library}"
        command = [Path(command[0]), *command[1:-1], preload, tmp_path / "arguments"]
        assert host.run(None, *command, LD_LIBRARY_PATH=tmp_path) == f"{LIBRARY_NAME} 1\n" * 3
