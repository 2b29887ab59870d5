"""`fracspawner demo --amd`, and its tour."""

import json

from fracspawner.demo import proxy
from tests.hub.test_demo import demo, start_server
from tests.support import rocm
from tests.support.hub import TOOLS, use_cached_proxy
from tests.support.kernel import Kernel


def test_the_tour_meets_the_ceiling_on_a_simulated_amd_card(tmp_path, monkeypatch):
    use_cached_proxy()
    proxy.command(default_cache=TOOLS)
    (cache := tmp_path / "cache").mkdir()
    for installed in (*TOOLS.iterdir(), rocm.runtime()):
        if not (cache / installed.name).exists():
            (cache / installed.name).symlink_to(installed)
    monkeypatch.setenv(proxy.CACHE_VARIABLE, str(cache))

    with demo(tmp_path / "demo", "--amd", "--simulate") as running:
        assert "2 x AMD Instinct MI210 (simulated)" in running.printed
        address = start_server(running, "student1", "small")
        [tour] = (tmp_path / "demo/home/student1").glob("*.ipynb")
        cells = [each for each in json.loads(tour.read_text())["cells"] if "outputs" in each]
        kernel_id = running.call("POST", "user/student1/api/kernels")["id"]
        with Kernel(f"{address}api/kernels/{kernel_id}/channels", running.ready["token"]) as kernel:
            printed = {cell["id"]: kernel.run("".join(cell["source"])) for cell in cells}
    assert printed["card"] == "AMD Instinct MI210 (simulated): 2048 MiB, 26 compute units"
    assert printed["ceiling"] in [f"hipErrorOutOfMemory after {mib} MiB" for mib in (1920, 2048)]
    assert printed["units"] == "Compute units 0-25"
