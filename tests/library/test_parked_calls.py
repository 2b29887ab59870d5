"""What destructors and CPU code ask of CUDA neither wakes a parked process nor fails in it."""

import signal

import pytest

from tests.library.on_demand import UNAVAILABLE, OnDemand

READ, KEPT = "gpu.read(block, 4)", "b'kept'"
UNTIMED, INTERPROCESS = 2, 4
SPARES = 4096
NEW_EVENT = f"driver.create('cuEventCreate', {UNTIMED})"


def wake(kernel):
    kernel.begin(READ)
    kernel.link.grant("wakes")
    assert kernel.result() == KEPT


def refuse(kernel, after=0):
    ask = kernel.link.until("wakes", where=lambda gate: gate.ask > after).ask
    kernel.link.say(f"no {ask} No credits.")
    assert kernel.said() == "fracspawner: No credits."
    return ask


def assert_never_asked_again(on_demand, kernel, parked):
    assert on_demand.slice.usage().gate_by_pid == {kernel.pid: "parked"}
    assert kernel.link.until("parked").ask == parked.ask
    assert on_demand.card.record().blocked_calls == 0


def test_events_are_made_recorded_and_awaited_with_no_wake_and_work_after_one(on_demand):
    kernel = on_demand.attached()
    kernel.run("stream = gpu.stream(); old = driver.create('cuEventCreate', 0)")
    parked = kernel.link.park()
    for cell in (
        "events = [driver.create('cuEventCreate', flags) for flags in (0, 1, 2, 3, 0, 0)]",
        "driver.call('cuEventRecord', old, stream)",
        "driver.call('cuEventRecord_ptsz', events[0], None)",
        "driver.call('cuEventRecordWithFlags', events[1], stream, 0)",
        "driver.call('cuEventRecordWithFlags_ptsz', events[2], stream, 0)",
        "driver.call('cuCtxRecordEvent', gpu.context, events[4])",
        "driver.call('cuStreamWaitEvent', stream, old, 0)",
        "driver.call('cuStreamWaitEvent_ptsz', None, events[0], 0)",
        "driver.call('cuCtxWaitEvent', gpu.context, old)",
        "for event in events: driver.call('cuEventQuery', event)",
        "driver.call('cuStreamDestroy_v2', stream)",
    ):
        assert kernel.run(cell) == "None", cell
    assert kernel.run("len({event.value for event in events})") == "6"
    assert_never_asked_again(on_demand, kernel, parked)
    wake(kernel)
    timed = "[cuda.cuEventElapsedTime(ctypes.c_buffer(4), old, event) for event in events]"
    # Two were made untimed, and the last was never recorded.
    assert kernel.run(timed) == "[0, 0, 400, 400, 0, 400]"
    assert kernel.run("{cuda.cuEventDestroy_v2(event) for event in events}") == "{0}"


def test_a_destroyed_spare_is_used_again_and_those_left_are_freed_at_the_wake(each_host):
    with OnDemand(each_host) as on_demand:
        kernel = on_demand.attached()
        for _cycle in range(2):
            parked = kernel.link.park()
            loop = (
                f"for _ in range({SPARES + 1}): event = {NEW_EVENT}; "
                "driver.call('cuEventRecord', event, None); driver.call('cuEventDestroy', event)"
            )
            assert kernel.run(loop) == "None"
            assert_never_asked_again(on_demand, kernel, parked)
            wake(kernel)
            assert kernel.run("cuda.cuEventQuery(event)") == "400"


def test_each_context_has_spares_of_its_own(on_demand):
    kernel = on_demand.attached()
    kernel.run("second = driver.create('cuCtxCreate_v2', 0, 0)")
    kernel.link.park()
    kernel.run(f"theirs = {NEW_EVENT}; driver.create('cuCtxPopCurrent_v2'); ours = {NEW_EVENT}")
    wake(kernel)
    assert kernel.run("[cuda.cuEventRecord(each, None) for each in (ours, theirs)]") == "[0, 400]"


@pytest.mark.parametrize(
    "cell",
    [f"driver.call('cuEventQuery', {NEW_EVENT})", "driver.call('cuMemHostUnregister', pinned)"],
    ids=["no-spare-left", "unregister"],
)
def test_a_destructors_call_that_needs_the_driver_outlasts_a_refusal_and_an_interrupt(
    on_demand, cell
):
    kernel = on_demand.attached()
    kernel.run("import signal; signal.signal(signal.SIGINT, lambda *_: None)")
    kernel.run("pinned = ctypes.c_buffer(4096)")
    pin = "driver.call('cuMemHostRegister_v2', pinned, ctypes.c_size_t(4096), 0)"
    assert kernel.run(pin) == "None"
    kernel.link.park()
    assert kernel.run(f"len({{{NEW_EVENT}.value for _ in range({SPARES})}})") == str(SPARES)
    kernel.begin(cell)
    ask = refuse(kernel)
    assert "goes on waiting" in kernel.said()
    ask = kernel.link.until("wakes", where=lambda gate: gate.ask > ask).ask
    kernel.process.send_signal(signal.SIGINT)
    assert "goes on waiting" in kernel.said()
    assert kernel.is_waiting()
    kernel.link.say(f"go {kernel.link.until('wakes', where=lambda gate: gate.ask > ask).ask}")
    assert (kernel.result(), kernel.run(READ)) == ("None", KEPT)


def test_an_event_for_another_process_needs_a_wake_and_can_be_refused(on_demand):
    kernel = on_demand.attached()
    kernel.link.park()
    kernel.begin(f"driver.create('cuEventCreate', {UNTIMED | INTERPROCESS})")
    refuse(kernel)
    assert kernel.result() == UNAVAILABLE


def test_destructors_succeed_after_the_driver_has_lost_the_process(on_demand):
    kernel = on_demand.attached()
    kernel.link.park()
    outsider = on_demand.start(inside=False)
    outsider.run("gpu = Driver().open(); gpu.allocate(gpu.memory()[0] - 8 * MIB)")
    kernel.begin(READ)
    kernel.link.grant("wakes")
    assert kernel.result() == "error 709"
    loop = f"for _ in range({SPARES + 9}): driver.call('cuEventRecord', {NEW_EVENT}, None)"
    assert kernel.run(loop) == "None"


def test_no_form_of_asking_about_a_capture_wakes_it(on_demand):
    kernel = on_demand.attached()
    kernel.run(
        "def status(function):\n"
        "    answer = ctypes.c_int(7)\n"
        "    return function(None, ctypes.byref(answer), *[None] * 5), answer.value\n"
        "def look_up(name, version, flags):\n"
        "    found = ctypes.c_void_p()\n"
        "    arguments = ctypes.byref(found), version, ctypes.c_uint64(flags), None\n"
        "    driver.call('cuGetProcAddress_v2', name.encode(), *arguments)\n"
        "    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 7)(found.value)"
    )
    parked = kernel.link.park()
    names = "cuStreamIsCapturing", "cuStreamGetCaptureInfo"
    for name in *names, f"{names[1]}_v2", f"{names[1]}_v3":
        for twin in "", "_ptsz":
            assert kernel.run(f"status(cuda.{name}{twin})") == "(0, 0)"
    for name in names:
        for version in 10010, 11030, 12030, 13000:
            for flags in 1, 2:
                assert kernel.run(f"status(look_up({name!r}, {version}, {flags}))") == "(0, 0)"
    assert_never_asked_again(on_demand, kernel, parked)


def test_the_card_is_described_as_it_was_before_with_no_wake(on_demand):
    kernel = on_demand.attached()
    cells = [
        "driver.devices()",
        "[driver.integer('cuDeviceGetAttribute', each, 0) for each in range(1, 140)]",
        "driver.integer('cuDeviceGetAttribute', 9999, 0)",
        "driver.integer('cuDeviceGetAttribute', 16, 1)",
        "cuda.cuThreadExchangeStreamCaptureMode(ctypes.byref(ctypes.c_int(0)))",
    ]
    before = [kernel.run(cell) for cell in cells]
    assert "Tesla T4" in before[0]
    parked = kernel.link.park()
    assert [kernel.run(cell) for cell in cells] == before
    assert_never_asked_again(on_demand, kernel, parked)
