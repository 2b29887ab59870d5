__version__ = "0"


def default_backend():
    return "gpu"
