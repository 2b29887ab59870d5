"""The stand-ins in this folder have the names that the doctor's probes use, and nothing else.

The real frameworks cannot start on the simulator. These show that the checks pass and fail when
they should, and say nothing about the frameworks.
"""

from fracspawner.agent.driver import OUT_OF_MEMORY, Driver, DriverError

gpu = Driver().open()


class Refused(Exception):
    pass


class Block:
    def __init__(self, size):
        self.size, self.pointer = size, None
        try:
            self.pointer = gpu.allocate(size)
        except DriverError as error:
            if error.code == OUT_OF_MEMORY:
                raise Refused("RESOURCE_EXHAUSTED") from None
            raise

    def __del__(self):
        if self.pointer:
            gpu.free(self.pointer)

    def sum(self):
        return self.size

    def get(self):
        return self

    block_until_ready = get


def block(size, **_):
    return Block(size)
