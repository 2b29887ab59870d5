"""A notebook's first cells with any framework, and data that it keeps on the card.

Only copies touch the data, so its values are real on the simulator too.
"""

import importlib
import threading

import numpy

DATA = numpy.random.default_rng(0).random(2**18, dtype="float32")
kept = {}


def load(framework):
    """Imports it, and says whether it finds a card by a way that needs no context."""
    module = kept["module"] = importlib.import_module(framework)
    if framework == "torch":
        return module.cuda.is_available() and module.cuda.device_count() == 1
    if framework == "tensorflow":
        return len(module.config.list_physical_devices("GPU")) == 1
    return None


def _to_card():
    module = kept["module"]
    if module.__name__ == "torch":
        return module.from_numpy(DATA).cuda()
    if module.__name__ == "jax":
        return module.device_put(DATA, module.devices("gpu")[0]).block_until_ready()
    with module.device("/GPU:0"):
        return module.identity(DATA)


def _from_card(array):
    """By way of a copy on the card, since JAX keeps what it has once read."""
    module = kept["module"]
    if module.__name__ == "torch":
        return array.cpu().numpy()
    if module.__name__ == "jax":
        return numpy.asarray(module.device_put(array, may_alias=False))
    return module.identity(array).numpy()


def put():
    """As a cell does, it survives an error or an interrupt, also one that comes with the error."""
    try:
        try:
            kept["array"] = _to_card()
        except Exception as error:
            return f"{type(error).__name__}: {error}"
    except KeyboardInterrupt:
        return "interrupted"
    return "done"


def is_intact():
    return bool(numpy.array_equal(_from_card(kept["array"]), DATA))


def train():
    return importlib.import_module("with_pytorch").train()


def keep_tensors_whose_freeing_takes_events():
    torch = kept["module"]
    stream = torch.cuda.Stream()
    kept["tensors"] = [torch.empty(1024, device="cuda") for _ in range(500)]
    for tensor in kept["tensors"]:
        tensor.record_stream(stream)
    for _ in range(20):
        pinned = torch.zeros(1024).pin_memory()
        kept["tensors"] += [pinned, pinned.to("cuda", non_blocking=True)]
    torch.cuda.synchronize()


def free_those_tensors():
    """Some in a thread that has never used the card, as a garbage collection may."""
    del kept["tensors"][::3]
    thread = threading.Thread(target=kept["tensors"].clear)
    thread.start()
    thread.join()


def train_on_the_cpu():
    torch = kept["module"]
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(4)).backward()
    optimizer.step()


def clear_jax_backends():
    importlib.import_module("jax.extend.backend").clear_backends()
