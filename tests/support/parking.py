"""A user's program that attaches, idles until it is parked, and then reads its buffer back."""

PROGRAM = """
import os, sys, time
sys.path.insert(0, "/opt/fracspawner/python")
from fracspawner import slice as slices
from fracspawner.gpu.cuda import Driver
gpu, contents = Driver().open(), os.urandom(4096)
gpu.write(buffer := gpu.allocate(len(contents)), contents)
deadline = time.monotonic() + 90
while os.getpid() not in slices.current().usage().parked_by_pid:
    assert time.monotonic() < deadline, "it was never parked"
    time.sleep(0.2)
time.sleep(3)
print(gpu.read(buffer, len(contents)) == contents)
"""
INTACT = "True"


def was_parked_and_released(account):
    """Whether the user's server runs on, and has ended a lease by parking and all its others."""
    attachments = [lease for lease in account["leases"] if lease["home"]]
    homes = [lease for lease in account["leases"] if lease["on_demand"]]
    return (
        homes[0]["state"] == "running"
        and all(lease["state"] == "ended" for lease in attachments)
        and any("parked" in lease["end_message"] for lease in attachments)
    )
