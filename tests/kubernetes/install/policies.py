"""The network policies that the chart makes by default, with those that the values add."""

ACCESS = "hub.jupyter.org/network-access-"
_PRIVATE = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"]
_TO_PRIVATE = {"to": [{"ipBlock": {"cidr": cidr}} for cidr in _PRIVATE]}
_TO_PUBLIC = {"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": _PRIVATE}}]}
_TO_DNS = _TO_PRIVATE | {"ports": [{"port": 53, "protocol": each} for each in ("UDP", "TCP")]}


def specs(values):
    """Each policy's spec, by its name. The hub and the proxy may connect to anything."""
    anywhere = [_TO_PRIVATE, _TO_PUBLIC]
    public = {"ports": [{"port": "http"}]}
    users = [_to("hub", 8081), _to("proxy", 8000), _TO_DNS, _TO_PUBLIC]
    return {
        "hub": _spec("hub", [_from("hub", "http")], anywhere, values["hub"]),
        "proxy": _spec(
            "proxy", [public, _from("proxy-api", "api")], anywhere, values["proxy"]["chp"]
        ),
        "singleuser": _spec(
            "singleuser-server", [_from("singleuser", "notebook-port")], users, values["singleuser"]
        ),
    }


def _spec(component, ingress, egress, values):
    added = values.get("networkPolicy", {})
    return {
        "podSelector": {"matchLabels": {"component": component}},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": ingress + added.get("ingress", []),
        "egress": egress + added.get("egress", []),
    }


def _from(access, port):
    labelled = {"podSelector": {"matchLabels": {ACCESS + access: "true"}}}
    return {"from": [labelled], "ports": [{"port": port}]}


def _to(component, port):
    pods = {"podSelector": {"matchLabels": {"component": component}}}
    return {"to": [pods], "ports": [{"port": port}]}
