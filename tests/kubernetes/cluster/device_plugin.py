"""A device plugin for simulated devices: device_plugin.py FOLDER RESOURCE NAME...

For NVIDIA's resources the names are UUIDs, and it answers an allocation with
`NVIDIA_VISIBLE_DEVICES`. A UUID that is given twice is two replicas of one card. For any other, it
gives the container a device in /dev of each name, as an NPU's plugin does.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from messages import field, fields


def allocate_cards(uuids):
    return field(1, field(1, "NVIDIA_VISIBLE_DEVICES") + field(2, ",".join(uuids)))


def allocate_devices(names):
    host_side = field(2, "/dev/full") + field(3, "rw")
    return b"".join(field(3, field(1, f"/dev/{name}") + host_side) for name in names)


def main(folder, resource, *names):
    def list_and_watch(request, context):
        ids = [f"{name}::{number}" for number, name in enumerate(names)]
        yield b"".join(field(1, field(1, name) + field(2, "Healthy")) for name in ids)
        threading.Event().wait()

    def allocate(request, context):
        ((_, container),) = fields(request)
        given = [each.decode().partition("::")[0] for _, each in fields(container)]
        answer = allocate_cards if resource.startswith("nvidia.com/") else allocate_devices
        return field(1, answer(given))

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    socket = resource.rpartition("/")[2] + ".sock"
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    server.add_insecure_port(f"unix://{folder}/{socket}")
    server.start()
    options = [("grpc.default_authority", "localhost")]
    with grpc.insecure_channel(f"unix://{folder}/kubelet.sock", options) as kubelet:
        request = field(1, "v1beta1") + field(2, socket) + field(3, resource)
        kubelet.unary_unary("/v1beta1.Registration/Register")(request, wait_for_ready=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
