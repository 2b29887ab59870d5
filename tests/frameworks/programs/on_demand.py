"""A notebook's first cells with any framework, and data that it keeps on the card.

Only copies touch the data, so its values are real on the simulator too.
"""

import importlib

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


def forget():
    del kept["array"]


def clear_jax_backends():
    importlib.import_module("jax.extend.backend").clear_backends()
