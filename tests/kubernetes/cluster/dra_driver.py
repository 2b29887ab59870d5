"""A DRA driver for simulated cards: dra_driver.py NAME SOCKET PREPARED_FOLDER KUBECONFIG

It takes the name of NVIDIA's or AMD's. To prepare a claim, it writes the allocated card's UUID to
a file of the claim's name, where a real driver would write a CDI spec. `runtime.py` reads that.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from messages import field, fields


def claims_in(request):
    """The namespace, UID and name of each."""
    return [[value.decode() for _, value in fields(claim)] for _, claim in fields(request)]


def service(name, **methods):
    handlers = {key: grpc.unary_unary_rpc_method_handler(call) for key, call in methods.items()}
    return grpc.method_handlers_generic_handler(name, handlers)


def main(driver, socket, prepared_folder, kubeconfig):
    def prepare(request, context):
        answer = b""
        for namespace, uid, name in claims_in(request):
            get = ["get", f"--namespace={namespace}", "--output=json", "resourceclaim", name]
            claim = subprocess.check_output(["kubectl", f"--kubeconfig={kubeconfig}", *get])
            (given,) = json.loads(claim)["status"]["allocation"]["devices"]["results"]
            Path(prepared_folder, name).write_text("GPU" + given["device"].removeprefix("gpu"))
            parts = [given["request"], given["pool"], given["device"], f"{driver}/claim={uid}"]
            device = b"".join(field(number, part) for number, part in enumerate(parts, 1))
            answer += field(1, field(1, uid) + field(2, field(1, device)))
        return answer

    def unprepare(request, context):
        for _, _, name in claims_in(request):
            Path(prepared_folder, name).unlink(missing_ok=True)
        return b"".join(field(1, field(1, uid) + field(2, "")) for _, uid, _ in claims_in(request))

    about = field(1, "DRAPlugin") + field(2, driver) + field(4, "v1.DRAPlugin")
    registration = service(
        "pluginregistration.Registration",
        GetInfo=lambda *_: about,
        NotifyRegistrationStatus=lambda *_: b"",
    )
    plugin = service(
        "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin",
        NodePrepareResources=prepare,
        NodeUnprepareResources=unprepare,
    )
    server = grpc.server(ThreadPoolExecutor(4), [registration, plugin])
    server.add_insecure_port(f"unix://{socket}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
