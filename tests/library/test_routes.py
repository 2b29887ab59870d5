"""Every way to reach the driver ends at our hooks, and nothing else notices them."""

import os
import re
import sys
from pathlib import Path

import pytest

from fracspawner.slice import LIBRARY_NAME
from tests.library.building import real_driver, run, toolkit
from tests.library.declarations import base_name, hooks

ROUTES = "constructor linked by_default by_next by_name by_link by_path by_lookup per_thread"
FLAGS = {
    "lazy": os.RTLD_LAZY,
    "global": os.RTLD_NOW | os.RTLD_GLOBAL,
    "deep": os.RTLD_NOW | os.RTLD_DEEPBIND,
    "deep-lazy": os.RTLD_LAZY | os.RTLD_DEEPBIND,
}
PYTHON = Path(sys.executable)


@pytest.mark.parametrize("flags", FLAGS)
def test_a_plugin_meets_the_ceiling_by_every_route(host, flags):
    plugin = host.build.program("plugin", "-shared", "-fPIC")
    command = [host.build.program("loads", linked=False), plugin, FLAGS[flags]]
    driver = host.machine.folder / "libcuda.so.1"
    for route in ROUTES.split():
        assert host.run(None, *command, route, DRIVER=driver) == "0\n", route
        assert host.run(host.slice(), *command, route, DRIVER=driver) == "2\n", route


def call_lazy_stubs(host, own, *calls, **variables):
    stubs = host.build.program("lazy_stubs", "-shared", "-fPIC", linked=False)
    command = [host.build.program("loads", linked=False), stubs, os.RTLD_LAZY]
    return host.run(own, *command, *calls, **variables).split()


@pytest.mark.parametrize(
    "first", ["init", "memory_mib", "look_up", "look_up_v2", "synchronize", "nvml_count"]
)
def test_a_library_whose_own_stubs_load_the_driver_gets_the_slice(host, first):
    """Whichever call comes first answers as it does outside a slice, but for the card's size."""
    calls = [first, "init", "memory_mib"]
    bare = call_lazy_stubs(host, None, *calls)
    assert bare[1:] == ["0", "15360"]
    assert call_lazy_stubs(host, host.slice(), *calls) == [bare[0], "0", "1024"]


def test_lazy_stubs_find_no_card_in_a_cpu_profile_or_without_a_driver(host):
    assert call_lazy_stubs(host, host.slice(0, card_uuid=None), "look_up", "init") == ["0", "100"]
    assert call_lazy_stubs(host, host.slice(), "init", LD_LIBRARY_PATH="") == ["100"]


def test_asking_for_a_symbol_does_not_load_the_driver(host):
    code = """if True:
        import ctypes
        names = ["cuInit", "cuGetProcAddress_v2", "nvmlDeviceGetCount_v2"]
        print([name for name in names if hasattr(ctypes.CDLL(None), name)])
        print([line for line in open("/proc/self/maps") if "libcuda" in line or "-ml." in line])"""
    assert host.run(host.slice(), PYTHON, "-c", code) == "[]\n[]\n"


def test_a_driver_that_only_a_path_finds_is_guarded(host):
    code = (
        "import sys; from fracspawner.agent.driver import Driver\n"
        "print(Driver(sys.argv[1]).open().memory()[1] >> 20)"
    )
    driver = host.machine.folder / "libcuda.so"
    assert host.run(host.slice(), PYTHON, "-c", code, driver, LD_LIBRARY_PATH="") == "1024\n"


@pytest.mark.parametrize("driver", [True, False], ids=["driver", "no-driver"])
@pytest.mark.parametrize("order", ["first second", "ours first second", "first ours second"])
def test_the_loader_answers_others_as_it_would_without_us(host, order, driver):
    def library(mark, name):
        flags = ("-shared", "-fPIC", f"-DMARK={mark}")
        return host.build.program("bystander", *flags, linked=False, output=name)

    (library(3, "libnear.so").parent / "far").mkdir(exist_ok=True)
    library(4, "far/libfar.so")
    program = host.build.program("bystander", "-Wl,-rpath,$ORIGIN/far", linked=False)
    own = host.slice()
    paths = {"first": library(1, "libone.so"), "second": library(2, "libtwo.so")}
    hidden = {} if driver else {"LD_LIBRARY_PATH": ""}
    expected = host.run(None, program, LD_PRELOAD=" ".join(map(str, paths.values())), **hidden)
    assert "chain 21\norigin 1\nrunpath 1\n" in expected
    names = order.split() + ["ours"] * ("ours" not in order)
    preload = " ".join(str(paths.get(name, own.library)) for name in names)
    assert host.run(None, program, LD_PRELOAD=preload, **hidden) == expected
    assert own.counters.stat().st_size == 0


def test_a_driver_that_lacks_every_optional_call_is_still_guarded(host):
    driver = host.build.program("sparse_driver", "-shared", "-fPIC", linked=False)
    (host.folder / "libcuda.so.1").symlink_to(driver)
    code = """if True:
        import ctypes as c
        cuda, out, size = c.CDLL("libcuda.so.1"), c.byref(c.c_void_p()), c.c_size_t(600 << 20)
        print(cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(out, 0), hasattr(cuda, "cuMemCreate"))
        print(cuda.cuMemAlloc_v2(out, size), cuda.cuMemAlloc_v2(out, size))
        print({cuda.cuLaunchKernel(*[None] * 11) for _ in range(500)}, cuda.cuCtxSynchronize())"""
    own = host.slice(compute_bp=2500)
    output = host.run(own, PYTHON, "-c", code, LD_LIBRARY_PATH=host.folder)
    assert output == "0 0 False\n0 2\n{0} 0\n"


@pytest.mark.parametrize("driver", ["nvidia", "simulated"])
def test_every_guarded_call_is_ours_at_every_version_and_flag(host, driver):
    names = sorted({base_name(name) for name in hooks() if name.startswith("cu")})
    command = [host.build.program("lookups", linked=False), *names, "cuDeviceGet", "cuAbsent"]
    variables = {"LD_LIBRARY_PATH": real_driver()} if driver == "nvidia" else {}
    bare = [line.split() for line in host.run(None, *command, **variables).splitlines()]
    guarded = [line.split() for line in host.run(host.slice(), *command, **variables).splitlines()]
    expected = [
        [*row[:5], LIBRARY_NAME if row[0] in names and row[5] != "-" else row[5], row[6]]
        for row in bare
    ]
    assert guarded == expected
    assert len({row[6] for row in guarded if row[5] == LIBRARY_NAME}) > 200


@pytest.mark.parametrize("form", ["static", "shared"])
def test_nvidias_runtime_is_given_our_hooks(host, form):
    folder = toolkit() / "lib"
    runtime = {"static": "libcudart_static.a", "shared": "libcudart.so.13"}[form]
    link = (folder / runtime, f"-Wl,-rpath,{folder}", "-lrt")
    program = host.build.program("runtime", *link, linked=False, output=form)
    witness = host.build.program("witness", "-shared", "-fPIC", linked=False)
    own = host.slice(0, card_uuid=None)
    preload = f"{witness} {own.library}"
    output = host.run(own, program, LD_PRELOAD=preload, LD_LIBRARY_PATH=real_driver())
    *rows, result = output.splitlines()
    given = dict(row.split() for row in rows)
    bases = {base_name(name) for name in hooks()}
    ours = {name for name, file in given.items() if file == LIBRARY_NAME}
    assert ours == {name for name in given if base_name(name) in bases}
    assert {"cuInit", "cuMemAlloc_v2", "cuLaunchKernel_ptsz", "cuDevicePrimaryCtxReset"} <= ours
    assert result == "100"


def test_no_hook_is_missing_from_nvidias_driver_but_the_newest():
    symbols = run("nm", "-D", "--defined-only", real_driver() / "libcuda.so.1").split()
    absent = {base_name(name) for name in hooks() - set(symbols) if name.startswith("cu")}
    assert absent == {"cuFabricCpyBatchAsync", "cuStreamBeginRecaptureToGraph"}


def test_on_demand_every_entry_point_of_nvidias_driver_has_a_gate(host):
    symbols = run("nm", "-D", "--defined-only", real_driver() / "libcuda.so.1").split()
    names = sorted({name.partition("@")[0] for name in symbols if re.match("cu[A-Z]", name)})
    assert len(names) > 600
    code = """if True:
        import ctypes as c, sys
        cuda, text, info = c.CDLL("libcuda.so.1"), c.c_char_p(), (c.c_char_p * 4)()
        def file_of(address):
            c.CDLL(None).dladdr(address, info)
            return info[0].rpartition(b"/")[2].decode()
        files = {file_of(getattr(cuda, name)) for name in sys.argv[1:]}
        for name in sys.argv[1:]:
            cuda.cuGetProcAddress_v2(name.encode(), c.byref(found := c.c_void_p()), 13000, 0, None)
            files.add(file_of(found) if found else "-")
        print(*sorted(files), cuda.cuGetErrorName(2, c.byref(text)), text.value.decode())"""
    for on_demand, files in (True, LIBRARY_NAME), (False, f"libcuda.so.1 {LIBRARY_NAME}"):
        own = host.slice(on_demand=on_demand)
        output = host.run(own, PYTHON, "-c", code, *names, LD_LIBRARY_PATH=real_driver())
        assert output == f"- {files} 0 CUDA_ERROR_OUT_OF_MEMORY\n"
