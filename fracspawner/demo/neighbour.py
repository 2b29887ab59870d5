"""The demo's neighbour: another student's server, with a real job on the same card.

It works in the demo alone, where everyone is one Unix user and so can read the hub's token.
"""

from __future__ import annotations

import json
import os
import time
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import quote

import websocket

from fracspawner.demo.plan import Plan
from fracspawner.errors import UserError

_PATIENCE_S = 180
_JOB = """
import time
from fracspawner.agent.driver import Driver

with Driver().open() as gpu:
    gpu.allocate(gpu.memory()[0] // 2)
    step = round(gpu.calibrate() * 0.005)
    print("working", flush=True)
    end = time.monotonic() + {seconds}
    while time.monotonic() < end:
        for _ in range(4):
            gpu.launch(step)
        gpu.synchronize()
"""
# It trains in a thread, so that its kernel is free to say how it is doing.
_TRAINING_JOB = """
import threading, time
import torch
from torch import nn

model = nn.Sequential(nn.Linear(2048, 4096), nn.ReLU(), nn.Linear(4096, 2048)).cuda()
optimizer = torch.optim.Adam(model.parameters())
inputs = torch.randn(2048, 2048, device="cuda")
steps = 0

def step():
    global steps
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(inputs), inputs)
    loss.backward()
    optimizer.step()
    loss.item()
    steps += 1

def train(end):
    while time.monotonic() < end:
        step()

def progress():
    global asked_at, steps_then
    now, done = time.monotonic(), steps
    speed = (done - steps_then) / (now - asked_at)
    asked_at, steps_then = now, done
    state = "is training" if thread.is_alive() else "has stopped"
    errors = torch.cuda.memory_stats()["num_ooms"]
    return f"{{state}}: {{speed:.1f}} steps a second, {{errors}} out-of-memory errors"

step()
asked_at, steps_then = time.monotonic(), steps
thread = threading.Thread(target=train, args=[asked_at + {seconds}], daemon=True)
thread.start()
print("working")
"""


class Neighbour:
    def __init__(self, user: str | None = None) -> None:
        """By default student4, or student3 for student4."""
        try:
            self._plan = Plan.read(Path.home().parents[1])
        except (OSError, IndexError):
            raise UserError("A neighbour can be started only in fracspawner's demo.") from None
        self._api = self._plan.api(_PATIENCE_S)
        me = os.environ.get("JUPYTERHUB_USER")
        self.user = user or ("student3" if me == "student4" else "student4")
        self._path = quote(self.user, safe="")
        self._kernels = f"user/{self._path}/api/kernels"
        self._training_kernel: str | None = None

    def start(self, profile: str = "half", minutes: float = 10) -> None:
        """Returns once the job is running. It ends by itself after so many minutes."""
        self._run(self._start_kernel(profile), _JOB.format(seconds=minutes * 60))
        print(f"{self.user} is now keeping a slice busy.")

    def train(self, profile: str = "small", minutes: float = 10) -> None:
        """As `start`, but the job trains a model with PyTorch."""
        kernel_id = self._start_kernel(profile)
        self._run(kernel_id, _TRAINING_JOB.format(seconds=minutes * 60))
        self._training_kernel = kernel_id
        print(f"{self.user} is now training a model.")

    def report(self) -> None:
        """Prints how the training is going, and its speed since the last report."""
        if self._training_kernel is None or not self._settled():
            raise UserError(f"{self.user} is not training. Call train() first.")
        print(self.user, self._run(self._training_kernel, "print(progress())").strip())

    def stop(self) -> None:
        self._training_kernel = None
        if self._settled():
            self._call("DELETE", f"hub/api/users/{self._path}/server")
            self._settled()

    def _start_kernel(self, profile: str) -> str:
        """In a new server. Gives the kernel's id."""
        self.stop()
        self._call("POST", f"hub/api/users/{self._path}/server", {"profile": profile})
        self._settled()  # The hub gives a failure's reason only once it has cleared the start away.
        progress = self._call("GET", f"hub/api/users/{self._path}/server/progress")
        outcome = json.loads(progress.rpartition("data:")[2])
        if not outcome.get("ready"):
            raise UserError(f"{self.user} could not start: {outcome['message']}")
        return str(json.loads(self._call("POST", self._kernels, {}))["id"])

    def _settled(self) -> bool:
        """Waits out a start or a stop, and says whether there is then a server."""
        deadline, user = time.monotonic() + _PATIENCE_S, f"hub/api/users/{self._path}"
        while server := json.loads(self._call("GET", user))["servers"].get(""):
            if not server["pending"]:
                return True
            if time.monotonic() > deadline:
                raise UserError(f"{self.user}'s server is taking too long to {server['pending']}.")
            time.sleep(0.3)
        return False

    def _run(self, kernel_id: str, code: str) -> str:
        """Waits until the code first prints, and gives that."""
        channels = f"{self._kernels}/{kernel_id}/channels?session_id={uuid.uuid4()}"
        socket = websocket.create_connection(
            f"ws{self._plan.url.removeprefix('http')}{channels}",
            header={"Authorization": self._api.authorization},
            timeout=_PATIENCE_S,
            http_no_proxy=["*"],
        )
        header = {"msg_id": str(uuid.uuid4()), "msg_type": "execute_request", "version": "5.3"}
        request = {"channel": "shell", "header": header, "parent_header": {}, "metadata": {}}
        try:
            socket.send(json.dumps({**request, "content": {"code": code, "silent": False}}))
            while (reply := json.loads(socket.recv()))["content"].get("name") != "stdout":
                if reply["msg_type"] == "error":
                    raise UserError(f"{self.user}'s job failed: {reply['content']['evalue']}")
            return str(reply["content"]["text"])
        finally:
            socket.close()

    def _call(self, method: str, path: str, body: dict[str, Any] | None = None) -> str:
        status, answer = self._api.send(method, path, None if body is None else json.dumps(body))
        text = answer.decode(errors="replace")
        if status >= 300:
            raise UserError(f"The hub would not act for {self.user}: {text[:300]}")
        return text
