"""From login to auto-stop, with real JupyterLab servers and NVIDIA's own bindings."""

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.browser import card, log_in, start_server, wait_for_lab
from tests.support.hub import Hub, StartError, running, wait_for

GIB = 2**30
SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 2}},
    "profiles": {
        "cpu": {"name": "CPU only"},
        "small": {"name": "Small", "vram": "2GiB", "compute": 25},
        "large": {"name": "Large", "vram": "4GiB", "compute": 25},
        "dear": {"vram": "2GiB", "price": 720},
        "brief": {"vram": "2GiB", "autostop": {"idle": "20s", "notice": "5s"}},
    },
    "admission": {"min_runtime": "5s"},
    "autostop": {"grace": "20s"},
    "courses": {"dl101": {"everyone": True, "quota": [{"amount": 1.2, "until": "2999-01-01"}]}},
}
OPEN_CARD = """
from cuda.bindings import driver as cu
cu.cuInit(0)
cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(0)[1])
print(cu.cuDeviceGetCount()[1], cu.cuMemGetInfo()[2])
"""
# Detached as by `nohup ... &`. On SIGTERM it takes longer than Jupyter gives a kernel.
TRAIN = '''
import subprocess, sys
job = """
import os, pathlib, signal, time
os.setsid()
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(6), open("checkpoint", "w"), os._exit(0)))
pathlib.Path("job.pid").write_text(str(os.getpid()))
time.sleep(600)
"""
subprocess.run(["sh", "-c", 'nohup "$@" >/dev/null 2>&1 &', "sh", sys.executable, "-c", job])
'''


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("path"), SETTINGS) as hub:
        yield hub


def allocate(kernel, gib):
    return kernel.run(f"print(cu.cuMemAlloc({int(gib * GIB)})[0].name)")


def test_a_student_picks_a_slice_and_works_in_it(hub, browser):
    with log_in(browser, hub, "student1") as page:
        expect(card(page, "small")).to_contain_text("8 free")
        shown = card(page, "small").inner_text()
        assert all(part in shown for part in ("2 GiB", "25%", "0.20", "6 h", "(simulated)"))
        expect(card(page, "cpu")).to_contain_text("Free")
        start_server(page, "small")
        wait_for_lab(page)
        expect(page.locator(".jp-Notebook")).to_be_visible()
        hub.start("student2", profile="small")
        assert hub.lease("student1")["card"] == hub.lease("student2")["card"]

        with (
            hub.kernel("student1") as first,
            hub.kernel("student1") as second,
            hub.kernel("student2") as neighbour,
        ):
            for kernel in (first, second, neighbour):
                assert kernel.run(OPEN_CARD) == f"1 {2 * GIB}"
            assert allocate(first, 1) == "CUDA_SUCCESS"
            assert allocate(second, 1) == "CUDA_ERROR_OUT_OF_MEMORY"
            assert allocate(second, 0.25) == "CUDA_SUCCESS"
            assert allocate(neighbour, 1.5) == "CUDA_SUCCESS"
        expect(page.locator(".fs-Status-vram")).to_contain_text("1.")
        expect(page.locator(".fs-Status-credits")).to_contain_text("1.")
        expect(page.locator(".fs-Status-time")).to_contain_text("5 h")

        wait_for(
            lambda: hub.lease("student1")["refusals"], "the out-of-memory error to be reported"
        )
        page.goto(f"{hub.url}hub/home")
        hub.stop_all()
        assert not any(card.record().used_bytes.total() > GIB for card in hub.machine.cards)
        page.goto(f"{hub.url}hub/spawn")
        expect(page.locator(".frac-suggestion")).to_contain_text("ran out of memory in 2 GiB")
        page.get_by_role("button", name="Choose 4 GiB").click()
        expect(card(page, "large").get_by_role("radio")).to_be_checked()


def test_when_credits_run_out_the_server_stops_and_the_cpu_profile_has_no_card(hub, browser):
    hub.start("student3", profile="dear")
    lease = hub.wait_for_lease("student3", "ended")
    assert (lease["end_reason"], lease["charged"]) == ("credits", 1.2)
    assert hub.account("student3")["balances"]["dl101"]["remaining"] == 0
    hub.wait_until_stopped("student3")
    with pytest.raises(StartError, match="credits"):
        hub.start("student3", profile="small")

    with log_in(browser, hub, "student3") as page:
        expect(page.locator("#frac-last-run")).to_contain_text("credits")
        expect(page.locator("#frac-last-run")).to_contain_text("ran 6 s")
        expect(card(page, "small").get_by_role("radio")).to_be_disabled()
    hub.start("student3", profile="cpu")
    with hub.kernel("student3") as kernel:
        kernel.run("import os; del os.environ['CUDA_VISIBLE_DEVICES']")
        found = kernel.run("from cuda.bindings import driver as cu; print(cu.cuInit(0)[0].name)")
    assert found == "CUDA_ERROR_NO_DEVICE"
    hub.stop("student3")


def test_an_idle_server_is_stopped_and_its_detached_job_gets_time_for_a_checkpoint(hub, browser):
    home = hub.home("student4")
    hub.start("student4", profile="brief")
    with hub.kernel("student4") as kernel:
        kernel.run(TRAIN)
    pid = home / "job.pid"
    job = psutil.Process(int(wait_for(lambda: pid.exists() and pid.read_text())))

    assert hub.wait_for_lease("student4", "ended", 240)["end_reason"] == "idle"
    assert not running(job)
    assert (home / "checkpoint").exists()
    assert sum(card["leased_mib"] for card in hub.cards()) == 0
    with log_in(browser, hub, "student4") as page:
        expect(page.locator("#frac-last-run")).to_contain_text("idle")
