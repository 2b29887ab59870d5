"""The hub on the test cluster, as its users and its admin reach it."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from fracspawner.backends.kubernetes import HOLDER_COMPONENT
from tests.kubernetes import install
from tests.kubernetes.cluster.control_plane import NAMESPACE
from tests.kubernetes.cluster.tools import until
from tests.support.kernel import Kernel

USER_PODS = "component=singleuser-server"
HOLDERS = f"app.kubernetes.io/component={HOLDER_COMPONENT}"
_API = "services/fracspawner/api/"
_WORKLOAD = Path(__file__).with_name("workload.py").read_text()


class Hub:
    def __init__(self, cluster):
        self.cluster, self.control = cluster, cluster.control
        self._tokens = {None: install.values()["hub"]["services"]["tests"]["apiToken"]}
        install.add_volume(cluster, "hub-db-dir", "a")
        self.install()

    def install(self, changes=None):
        """Install, or upgrade. `changes` are further values."""
        install.install(self.cluster, changes)
        self.url = f"http://{self.control.get('services/proxy-public')['spec']['clusterIP']}"
        self.wait_until_up()

    def wait_until_up(self):
        until("the proxy", lambda: self._has_rolled_out("proxy"))
        until("the hub", lambda: self._has_rolled_out("hub"))
        until("its route", lambda: self.call("GET", "hub/api/", timeout=3).ok)
        until("the service", lambda: self.call("GET", f"{_API}cards", "admin", timeout=3).ok)

    def _has_rolled_out(self, name):
        pods = self.control.list("pods", f"component={name}")
        staying = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        for container in (c for pod in staying for c in pod["status"].get("containerStatuses", [])):
            assert not container["restartCount"], self.log("--previous", name=name)
        deployment = self.control.get(f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{name}")
        status = deployment["status"]
        return (
            status.get("observedGeneration") == deployment["metadata"]["generation"]
            and status.get("updatedReplicas") == status.get("readyReplicas") == len(pods) == 1
        )

    @contextmanager
    def away(self):
        self.control.kubectl("scale", "deployment/hub", "--replicas=0")
        try:
            until("the hub to go", lambda: not self.control.list("pods", "component=hub"))
            yield
        finally:
            self.control.kubectl("scale", "deployment/hub", "--replicas=1")
            self.wait_until_up()

    def log(self, *options, name="hub"):
        return self.control.kubectl("logs", f"deployment/{name}", "--tail=3000", *options)

    # HTTP.

    def token(self, user):
        if user not in self._tokens:
            self.call("POST", f"hub/api/users/{user}")
            self._tokens[user] = self.json("POST", f"hub/api/users/{user}/tokens")["token"]
        return self._tokens[user]

    def call(self, method, path, user=None, **options):
        headers = {"Authorization": f"token {self.token(user)}"}
        return self.control.network.request(
            method, f"{self.url}/{path}", headers=headers, **options
        )

    def json(self, method, path, user=None, **options):
        reply = self.call(method, path, user, **options)
        assert reply.ok, f"{method} {path}: {reply.status_code} {reply.text[:500]}"
        return reply.json() if reply.content else None

    def service(self, method, path, user="admin", **options):
        return self.json(method, _API + path, user, **options)

    def cards(self):
        return self.service("GET", "cards")

    def lease(self, user):
        return self.service("GET", f"users/{user}")["leases"][0]

    def ended_lease(self, user):
        until(f"the lease of {user} to end", lambda: self.lease(user)["state"] == "ended")
        return self.lease(user)

    # Servers.

    def server(self, user):
        return self.json("GET", f"hub/api/users/{user}")["servers"].get("")

    def ask_to_start(self, user, profile, kind="plain"):
        """`kind` is one of the `profileList` in values.yaml."""
        options = {"profile": profile, "kube_profile": kind}
        self.json("POST", f"hub/api/users/{user}/server", user, json=options)

    def progress(self, user):
        """The lines of the spawn page, once the start has come to an end."""
        path = f"hub/api/users/{user}/server/progress"
        if (reply := self.call("GET", path, timeout=60)).status_code == 400:
            until("the failed start to be cleared", lambda: not self.server(user))
            reply = self.call("GET", path, timeout=60)
        lines = reply.text.splitlines()
        return [json.loads(line[5:]) for line in lines if line.startswith("data:")]

    def wait_for_server(self, user):
        events = self.progress(user)
        assert events[-1].get("ready"), events[-1]["message"]
        until(f"the lease of {user} to run", lambda: self.lease(user)["state"] == "running")
        return "\n".join(event["message"] for event in events)

    def start(self, user, profile, kind="plain"):
        self.ask_to_start(user, profile, kind)
        return self.wait_for_server(user)

    def stop(self, *users):
        def all_are_gone():
            servers = {user: server for user in users if (server := self.server(user))}
            asked = [user for user, server in servers.items() if server["pending"] != "stop"]
            with ThreadPoolExecutor(max(1, len(asked))) as pool:
                list(pool.map(lambda u: self.call("DELETE", f"hub/api/users/{u}/server"), asked))
            return not servers

        until(f"the servers of {users} to stop", all_are_gone)

    def start_all(self, users, profile, kind="plain"):
        for user in users:
            self.ask_to_start(user, profile, kind)
        for user in users:
            self.wait_for_server(user)

    def stop_all(self):
        self.stop(*(user["name"] for user in self.json("GET", "hub/api/users?state=active")))

    def status(self, user):
        """What the Lab extension is given."""
        return self.json("GET", f"user/{user}/api/fracspawner/status", user)

    def kernel(self, user):
        kernel = self.json("POST", f"user/{user}/api/kernels", user)
        url = f"ws{self.url.removeprefix('http')}/user/{user}/api/kernels/{kernel['id']}/channels"
        token = self.token(user)
        with self.control.network.entered():
            return Kernel(url, token)

    # Pods.

    def holders(self):
        return self.control.list("pods", HOLDERS)

    def user_pods(self):
        return self.control.list("pods", USER_PODS)

    def pod_of(self, user):
        return self.control.get(f"pods/jupyter-{user}")

    def holder_of(self, user):
        (owner,) = self.pod_of(user)["metadata"]["ownerReferences"]
        return self.control.get(f"pods/{owner['name']}")

    def shell(self, user, script, container="notebook"):
        command = ("exec", f"jupyter-{user}", "-c", container, "--", "sh", "-c", script)
        return self.control.kubectl(*command)

    def program(self, user):
        return Program(self.control, user)


class Program:
    """`workload.py` in a user's pod, started with an empty environment."""

    def __init__(self, control, user):
        self._process = control.network.popen(
            *("kubectl", f"--kubeconfig={control.kubeconfig}", "exec", "-i", f"jupyter-{user}"),
            *("-c", "notebook", "--", "env", "-i", "/opt/conda/bin/python3", "-uc", _WORKLOAD),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=60)

    def send(self, *words):
        print(json.dumps(words), file=self._process.stdin, flush=True)

    def answer(self):
        line = self._process.stdout.readline()
        assert line.startswith("{"), line + self._process.stdout.read()
        return json.loads(line)

    def ask(self, *words):
        self.send(*words)
        return self.answer()
