"""Enforces NetworkPolicies with nftables: policy_controller.py KUBECONFIG

Neither Debian nor conda-forge has a controller. Where real ones differ, this one is strict: a pod
has no special right to reach itself through a Service. A node can always reach its pods.
"""

import json
import queue
import subprocess
import sys
import threading

import requests

KINDS = {
    "pods": "/api/v1/pods",
    "namespaces": "/api/v1/namespaces",
    "policies": "/apis/networking.k8s.io/v1/networkpolicies",
}
TABLE = """\
table ip policies
flush table ip policies
table ip policies {{
  chain egress {{ {egress}
  }}
  chain ingress {{ {ingress}
  }}
  chain between_pods {{
    type filter hook forward priority 0
    ct state established,related accept
    jump egress
    jump ingress
  }}
  chain to_nodes {{
    type filter hook input priority 0
    ct state established,related accept
    jump egress
  }}
}}
"""


def selects(selector, thing):
    assert not selector.get("matchExpressions"), "only matchLabels are enforced"
    return selector.get("matchLabels", {}).items() <= thing["metadata"].get("labels", {}).items()


def address(pod):
    return pod["status"]["podIP"]


def peers(rule, side, namespace, pods, namespaces):
    """A match for each peer of a rule, with the pods that it covers. `side` is saddr or daddr."""
    listed = rule.get("from") or rule.get("to")
    if not listed:
        yield "", pods
    for peer in listed or []:
        if block := peer.get("ipBlock"):
            exceptions = "".join(f" ip {side} != {cidr}" for cidr in block.get("except", []))
            yield f"ip {side} {block['cidr']}{exceptions}", pods
            continue
        within = {namespace}
        if (selector := peer.get("namespaceSelector")) is not None:
            within = {each["metadata"]["name"] for each in namespaces if selects(selector, each)}
        for pod in pods:
            if pod["metadata"]["namespace"] in within and selects(peer.get("podSelector", {}), pod):
                yield f"ip {side} {address(pod)}", [pod]


def ports(rule, destinations):
    """A match for each port of a rule. A port's name means what each destination says it does."""
    if not rule.get("ports"):
        yield ""
    for entry in rule.get("ports", []):
        protocol, port = entry["protocol"].lower(), entry["port"]
        if isinstance(port, int):
            yield f"{protocol} dport {port}-{entry.get('endPort', port)}"
            continue
        for pod in destinations:
            for each in (p for c in pod["spec"]["containers"] for p in c.get("ports", [])):
                if each.get("name") == port:
                    yield f"ip daddr {address(pod)} {protocol} dport {each['containerPort']}"


def chain(direction, pods, policies, namespaces):
    own, other = ("saddr", "daddr") if direction == "egress" else ("daddr", "saddr")
    for pod in pods:
        namespace, this_pod = pod["metadata"]["namespace"], f"ip {own} {address(pod)}"
        isolating = [
            policy["spec"]
            for policy in policies
            if policy["metadata"]["namespace"] == namespace
            and direction.title() in policy["spec"]["policyTypes"]
            and selects(policy["spec"]["podSelector"], pod)
        ]
        for rule in (rule for spec in isolating for rule in spec.get(direction, [])):
            for peer, covered in peers(rule, other, namespace, pods, namespaces):
                for port in ports(rule, covered if direction == "egress" else [pod]):
                    yield f"\n{this_pod} {peer} {port} return"
        if isolating:
            yield f"\n{this_pod} drop"


def table(pods, policies, namespaces):
    # An ended pod still shows its address, which another may have by now.
    live = [
        pod
        for pod in pods
        if pod["status"].get("podIP") and pod["status"]["phase"] not in ("Succeeded", "Failed")
    ]
    chains = {way: "".join(chain(way, live, policies, namespaces)) for way in ("egress", "ingress")}
    return TABLE.format(**chains)


def watch(kubeconfig, kind, events):
    """From version 0, a watch begins with every object that there is. It outlasts a test run."""
    cluster, user = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]
    reply = requests.get(
        f"{cluster['server']}{KINDS[kind]}?watch=true&resourceVersion=0&timeoutSeconds=86400",
        headers={"Authorization": f"Bearer {user['token']}"},
        verify=cluster["certificate-authority"],
        stream=True,
    )
    for line in reply.iter_lines(chunk_size=None):
        events.put((kind, json.loads(line)))


def main(kubeconfig_path):
    with open(kubeconfig_path) as file:
        kubeconfig = json.load(file)
    events, known, applied = queue.SimpleQueue(), {kind: {} for kind in KINDS}, None
    for kind in KINDS:
        threading.Thread(target=watch, args=(kubeconfig, kind, events), daemon=True).start()
    while True:
        kind, event = events.get()
        assert event["type"] != "ERROR", event
        uid = event["object"]["metadata"]["uid"]
        known[kind][uid] = event["object"]
        if event["type"] == "DELETED":
            del known[kind][uid]
        wanted = table(**{kind: list(objects.values()) for kind, objects in known.items()})
        if events.empty() and wanted != applied:
            subprocess.run(["nft", "-f", "-"], input=wanted, text=True, check=True)
            applied = wanted


if __name__ == "__main__":
    main(*sys.argv[1:])
