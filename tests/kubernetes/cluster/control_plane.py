"""etcd, the API server, the scheduler, the controllers, the pods' network, and their client."""

import ipaddress
import json
import secrets
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.kubernetes.cluster.network import GATEWAY, SERVICES
from tests.kubernetes.cluster.tools import until

NAMESPACE = "jupyterhub"
API = f"https://{GATEWAY}:6443"
NODE_GRACE_S = 24


def _write_certificate(certificate_path, key_path):
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test cluster")])
    addresses = [ipaddress.ip_address(GATEWAY), ipaddress.ip_network(SERVICES)[1]]
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName(map(x509.IPAddress, addresses)), False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate_path.write_bytes(certificate.public_bytes(pem))
    plain = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    key_path.write_bytes(key.private_bytes(pem, *plain))


class ControlPlane:
    def __init__(self, folder, network):
        self.folder, self.network = folder, network
        folder.mkdir(mode=0o700)
        self.kubeconfig = folder / "kubeconfig"
        self._certificate, self._key = folder / "certificate.pem", folder / "key.pem"
        self._token = secrets.token_hex(16)
        _write_certificate(self._certificate, self._key)
        self._write_kubeconfig()
        self._start_api_server()
        self._start_controllers()
        self._start_services()
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
        until("the default service account", lambda: self.get("serviceaccounts/default"))

    def _write_kubeconfig(self):
        cluster = {"server": API, "certificate-authority": str(self._certificate)}
        context = {"cluster": "test", "user": "admin", "namespace": NAMESPACE}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))

    def _start_api_server(self):
        (self.folder / "tokens").write_text(f"{self._token},admin,admin,system:masters\n")
        etcd = "http://127.0.0.1:2379"
        self.network.start(
            "etcd",
            "etcd",
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
        )
        self.network.start(
            "apiserver",
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--bind-address={GATEWAY}",
            f"--advertise-address={GATEWAY}",
            f"--tls-cert-file={self._certificate}",
            f"--tls-private-key-file={self._key}",
            f"--cert-dir={self.folder}",
            f"--token-auth-file={self.folder}/tokens",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            f"--service-account-issuer={API}",
            f"--service-cluster-ip-range={SERVICES}",
            "--allow-privileged=true",
            "--kubelet-preferred-address-types=InternalIP",
        )
        until("the API server", lambda: self.call("GET", "/readyz").ok)

    def _start_controllers(self):
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        self.network.start("scheduler", "kube-scheduler", *common)
        self.network.start(
            "controllers",
            "kube-controller-manager",
            *common,
            f"--service-account-private-key-file={self._key}",
            f"--root-ca-file={self._certificate}",
            f"--flex-volume-plugin-dir={self.folder}/flex",
            f"--node-monitor-grace-period={NODE_GRACE_S}s",
            "--node-monitor-period=2s",
            "--pvclaimbinder-sync-period=2s",
        )

    def _start_services(self):
        self.network.start(
            "kube-proxy",
            "kube-proxy",
            f"--kubeconfig={self.kubeconfig}",
            "--hostname-override=node-a",
            "--proxy-mode=nftables",
            "--masquerade-all",
            "--oom-score-adj=0",
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        )
        policy_controller = Path(__file__).with_name("policy_controller.py")
        self.network.start("policies", sys.executable, policy_controller, self.kubeconfig)
        (self.folder / "hosts").mkdir()
        self.network.start(
            "dns",
            "dnsmasq",
            "--no-daemon",
            "--conf-file=/dev/null",
            "--no-resolv",
            "--no-hosts",
            "--local=/cluster.local/",
            "--bind-interfaces",
            f"--listen-address={GATEWAY}",
            f"--hostsdir={self.folder}/hosts",
        )

    def publish_service_names(self):
        lines = [
            f"{service['spec']['clusterIP']} {service['metadata']['name']}.{NAMESPACE}"
            ".svc.cluster.local\n"
            for service in self.list("services")
        ]
        (self.folder / "hosts" / "services").write_text("".join(lines))

    def call(self, method, path, **options):
        """A path with no leading slash is in the hub's namespace."""
        path = path if path.startswith("/") else f"/api/v1/namespaces/{NAMESPACE}/{path}"
        headers = {"Authorization": f"Bearer {self._token}"}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        return self.network.request(
            method, API + path, headers=headers, verify=self._certificate, **options
        )

    def get(self, path):
        reply = self.call("GET", path)
        if reply.status_code == 404:
            return None
        reply.raise_for_status()
        return reply.json()

    def list(self, kind, selector=""):
        return self.get(f"{kind}?labelSelector={selector}")["items"]

    def kubectl(self, *arguments, **options):
        return self.network.run("kubectl", f"--kubeconfig={self.kubeconfig}", *arguments, **options)

    def apply(self, *manifests):
        items = {"apiVersion": "v1", "kind": "List", "items": manifests}
        self.kubectl("apply", "--validate=false", "-f", "-", input=json.dumps(items))
