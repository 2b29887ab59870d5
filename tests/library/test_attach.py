"""In an on-demand slice, the first context waits for the agent."""

import signal

from fracspawner.units import MIB
from tests.library.host import Host, until
from tests.library.on_demand import UNAVAILABLE, OnDemand

OPEN = "(gpu := driver.open()).memory()[1] // MIB"
BEHIND_OUR_BACK = """
look_up = ctypes.CDLL("libc.so.6").dlvsym
look_up.restype = ctypes.c_void_p
version = b"GLIBC_2.2.5" if os.uname().machine == "x86_64" else b"GLIBC_2.17"
words = [ctypes.c_void_p] * 3
look_up = ctypes.CFUNCTYPE(*words)(look_up(None, b"dlsym", version))
retain = look_up(cuda._handle, b"cuDevicePrimaryCtxRetain")
context = ctypes.c_void_p()
ctypes.CFUNCTYPE(ctypes.c_int, *words[1:])(retain)(ctypes.byref(context), None)
driver.call("cuCtxSetCurrent", context)
"""
NVML_CARD = """
nvml, card, uuid = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_buffer(96)
nvml.nvmlInit_v2()
nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(card))
nvml.nvmlDeviceGetUUID(card, uuid, 96)
"""


def test_the_card_is_seen_with_no_lease_and_a_context_waits_for_one(on_demand):
    kernel, usage = on_demand.initialised(), on_demand.slice.usage
    assert kernel.run("[each.vram_mib for each in driver.devices()]") == "[1024]"
    assert (usage().gate_by_pid, usage().limit_bytes) == ({kernel.pid: "none"}, None)
    kernel.begin(OPEN)
    ask = kernel.link.until("wants").ask
    kernel.link.say(f"go {ask - 1}", f"go {ask + 1}", "go", "size 0 0", "size 5 10001")
    assert kernel.link.states() == {"wants"}
    assert usage().gate_by_pid == {kernel.pid: "wants"}
    assert (usage().limit_bytes, on_demand.card.record().used_bytes) == (None, {})
    kernel.link.say("size 2048 0", f"go {ask}")
    assert kernel.result() == "2048"
    kernel.link.until("holds")
    assert kernel.run("gpu.close()") == "None"
    kernel.link.until("none")
    kernel.begin(OPEN)
    assert kernel.link.until("wants").ask > ask
    kernel.process.kill()
    until(lambda: usage().gate_by_pid == {})


def test_it_holds_until_its_last_context_closes(on_demand):
    kernel = on_demand.attached()
    kernel.run("other = driver.create('cuCtxCreate_v2', 0, 0); gpu.close()")
    assert on_demand.slice.usage().gate_by_pid == {kernel.pid: "holds"}
    kernel.run("driver.call('cuCtxDestroy_v2', other)")
    assert on_demand.slice.usage().gate_by_pid == {kernel.pid: "none"}


def test_a_context_that_does_not_fit_gives_the_slice_back(on_demand):
    kernel = on_demand.initialised()
    kernel.link.say("size 1 0")
    kernel.begin(OPEN)
    kernel.link.grant()
    assert kernel.result() == "error 2"
    assert on_demand.slice.usage().gate_by_pid == {kernel.pid: "none"}


def test_after_a_private_context_the_first_allocation_waits(on_demand):
    kernel = on_demand.initialised()
    assert kernel.run(BEHIND_OUR_BACK) == "None"
    kernel.begin("bool(driver.create('cuMemAlloc_v2', ctypes.c_size_t(MIB)))")
    kernel.link.grant()
    assert kernel.result() == "True"
    assert on_demand.slice.usage().gate_by_pid == {kernel.pid: "holds"}


def test_a_new_size_is_every_processs_ceiling_and_share(on_demand):
    first, second = on_demand.attached(), on_demand.attached()
    assert second.run("gpu.allocate(1024 * MIB)") == "error 2"
    first.link.say("size 4096 1000")
    until(lambda: on_demand.slice.usage().limit_bytes == 4096 * MIB)
    assert second.run("bool(gpu.allocate(1024 * MIB)), gpu.memory()[1] // MIB") == "(True, 4096)"
    assert on_demand.slice.usage().held_s == 0
    second.run("[gpu.time(30_000_000) for _ in range(4)]")
    assert on_demand.slice.usage().held_s > 0


def test_the_wait_is_explained_and_a_refusal_can_be_tried_again(on_demand):
    kernel = on_demand.initialised()
    kernel.begin(OPEN)
    ask = kernel.link.until("wants").ask
    kernel.link.say(f"wait {ask} -", f"wait {ask} About 50 s.")
    assert kernel.said() == "fracspawner: About 50 s."
    kernel.link.say(f"wait {ask} About 50 s.", f"wait {ask} About 49 s.")
    kernel.link.states(2)
    kernel.link.say(f"no {ask} You have no credits.")
    assert (kernel.said(), kernel.result()) == ("fracspawner: You have no credits.", UNAVAILABLE)
    kernel.link.until("none")
    kernel.begin(OPEN)
    kernel.link.grant()
    assert kernel.result() == "1024"


def test_an_interrupt_ends_the_wait(on_demand):
    kernel = on_demand.initialised()
    kernel.begin(OPEN)
    ask = kernel.link.until("wants").ask
    kernel.process.send_signal(signal.SIGINT)
    assert kernel.result() == "interrupted"
    kernel.link.until("none")
    kernel.link.say(f"go {ask}")
    kernel.begin(OPEN)
    kernel.link.grant()
    assert kernel.result() == "1024"


def test_a_call_that_holds_the_interpreter_lets_its_sentence_be_passed_on(on_demand):
    """As ipykernel does, a Python thread reads what is written to descriptor 2."""
    kernel = on_demand.initialised()
    kernel.run("reader, writer = os.pipe(); outside = os.dup(2); os.dup2(writer, 2)")
    kernel.run("threading.Thread(target=lambda: os.write(outside, os.read(reader, 99))).start()")
    context = "ctypes.byref(ctypes.c_void_p())"
    kernel.begin(f"ctypes.PyDLL('libcuda.so.1').cuDevicePrimaryCtxRetain({context}, 0)")
    ask = kernel.link.until("wants").ask
    kernel.link.say(f"wait {ask} You are next.")
    assert kernel.said() == "fracspawner: You are next."
    kernel.link.say(f"go {ask}")
    assert kernel.result() == "0"


def test_threads_share_one_wait_through_the_agents_restart(on_demand):
    kernel = on_demand.initialised()
    kernel.run("from concurrent.futures import ThreadPoolExecutor as Pool")
    kernel.begin("len(list(Pool(4).map(lambda _: driver.open(), range(4))))")
    ask = kernel.link.until("wants").ask
    kernel.link.close()
    link = on_demand.accept()
    assert next(link.gates())[:2] == ("wants", ask)
    link.say(f"go {ask}")
    assert kernel.result() == "4"


def test_a_child_forked_before_cuda_attaches_by_itself_and_a_later_one_is_refused(on_demand):
    kernel = on_demand.start()
    kernel.begin(NVML_CARD)
    on_demand.connect(kernel).result()
    kernel.begin("os.wait()[1] if os.fork() else os._exit(not Driver().open())")
    on_demand.connect(kernel).link.grant()
    assert kernel.result() == "0"
    kernel = on_demand.initialised()
    retain = "cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)"
    assert kernel.run(f"os.wait()[1] >> 8 if os.fork() else os._exit({retain})") == "3"
    assert kernel.link.states() == {"none"}


def test_cuda_and_nvml_follow_a_server_that_has_moved(tmp_path, builds):
    with Host(tmp_path, builds(), count=2) as host, OnDemand(host) as on_demand:
        uuid, (address, server) = host.machine.cards[1].uuid, on_demand.listen()
        for cell, card in (
            (NVML_CARD, "uuid.value.decode()"),
            ("d = Driver()", "d.devices()[0].uuid"),
        ):
            kernel = on_demand.start()
            kernel.begin(cell)
            on_demand.accept().answer_where("moved GPU-1 nowhere", f"moved {uuid} {address}")
            link = on_demand.accept(server)
            link.answer_where("here")
            assert (kernel.result(), kernel.run(card)) == ("None", repr(uuid))
        kernel.begin("d.open().allocate(MIB) and None")
        link.grant()
        assert kernel.result() == "None"
        assert [list(card.record().used_bytes) for card in host.machine.cards] == [[], [kernel.pid]]


def test_with_no_answer_to_where_it_keeps_its_card(on_demand):
    kernel = on_demand.start()
    assert kernel.run("Driver().devices()[0].uuid") == repr(on_demand.card.uuid)
