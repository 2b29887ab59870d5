import os
import signal

import pytest

from fracspawner.diagnose.worker import ProbeError, Unavailable, Worker, without_slice


def test_a_probe_that_raises_leaves_the_worker_usable():
    with Worker() as worker:
        with pytest.raises(ProbeError, match="KeyError: 'no such way'"):
            worker.call("memory.fill", "no such way", 1, 1)
        assert worker.call("card.in_slice") is False


def test_a_worker_that_hangs_is_killed():
    with Worker() as worker:
        worker.signal(signal.SIGSTOP)
        with pytest.raises(ProbeError, match=r"card\.in_slice did not answer"):
            worker.call("card.in_slice", timeout_s=0.2)
        assert not os.path.exists(f"/proc/{worker.pid}")


def test_a_crash_is_named():
    with Worker() as worker:
        worker.call("card.in_slice")
        worker.signal(signal.SIGSEGV)
        with pytest.raises(ProbeError, match="Segmentation fault"):
            worker.call("card.in_slice")


def test_files_in_the_working_folder_are_not_imported(tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit('the student has a json.py')")
    monkeypatch.chdir(tmp_path)
    with Worker() as worker:
        assert worker.call("card.in_slice") is False


def test_what_a_framework_prints_is_not_taken_for_a_reply(tmp_path):
    (tmp_path / "cupy.py").write_text("print('hello', flush=True)\nimport cupy_backends_absent")
    with (
        Worker(os.environ | {"PYTHONPATH": str(tmp_path)}) as worker,
        pytest.raises(Unavailable, match=r"cupy cannot be imported: .*cupy_backends_absent"),
    ):
        worker.call("frameworks.cupy", 1, 1)


def test_leaving_a_slice_keeps_other_preloads():
    preload = "/a/libtcmalloc.so /b/libfracspawner.so:/c/libfracspawner.so"
    assert without_slice({"LD_PRELOAD": preload})["LD_PRELOAD"] == "/a/libtcmalloc.so"
