"""A device plugin for simulated cards: device_plugin.py FOLDER RESOURCE UUID...

Like NVIDIA's, it answers an allocation with `NVIDIA_VISIBLE_DEVICES`. A UUID that is given twice
is two replicas of one card.
"""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from messages import field


def allocate(request, context):
    uuid = re.search(rb"GPU-[0-9a-f-]{36}", request)[0]
    return field(1, field(1, field(1, "NVIDIA_VISIBLE_DEVICES") + field(2, uuid)))


def main(folder, resource, *uuids):
    def list_and_watch(request, context):
        ids = [f"{uuid}::{number}" for number, uuid in enumerate(uuids)]
        yield b"".join(field(1, field(1, name) + field(2, "Healthy")) for name in ids)
        threading.Event().wait()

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
