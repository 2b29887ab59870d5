import json
import os

from nvitop import Device

from fracspawner.agent.driver import Driver

Driver().open().allocate(256 * 2**20)
cards = [
    {
        "uuid": device.uuid(),
        "total": device.memory_total(),
        "used": device.memory_used(),
        "free": device.memory_free(),
        "own_row": os.getpid() in device.processes(),
    }
    for device in Device.all()
]
print(json.dumps(cards))
