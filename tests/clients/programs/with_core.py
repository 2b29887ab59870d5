import json

from cuda.core import Device

PIECE = 64 * 2**20

device = Device()
device.set_current()
stream = device.create_stream()


def fill():
    held, refusal = [], None
    try:
        while len(held) < 64:
            held.append(device.allocate(PIECE, stream=stream))
    except Exception as error:  # Its class is private.
        refusal = str(error)
    for buffer in held:
        buffer.close()
    stream.sync()
    return {"taken": PIECE * len(held), "refusal": refusal}


print(json.dumps([fill(), fill()]))
