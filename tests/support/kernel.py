"""Runs code in a kernel of a user's server, over the websocket that a notebook uses."""

import json
import secrets
import textwrap

import websocket


class KernelError(Exception):
    """The code raised."""


class Kernel:
    def __init__(self, url, token):
        self._socket = websocket.create_connection(
            url, header={"Authorization": f"token {token}"}, timeout=120, http_no_proxy=["*"]
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def send(self, code, silent=False):
        """Start the code, and do not wait for it."""
        content = {"code": textwrap.dedent(code), "silent": silent, "stop_on_error": False}
        return self._request("shell", "execute_request", content)

    def ask_usage(self):
        """Polls as jupyter-resource-usage's panel does, and waits until the kernel has answered."""
        message_id = self._request("control", "usage_request", {})
        while True:
            message = json.loads(self._socket.recv())
            idle = message["content"].get("execution_state") == "idle"
            if idle and message["parent_header"].get("msg_id") == message_id:
                return

    def _request(self, channel, kind, content):
        message_id = secrets.token_hex(8)
        message = {
            "channel": channel,
            "header": {"msg_id": message_id, "msg_type": kind, "version": "5.3"},
            "parent_header": {},
            "metadata": {},
            "content": content,
        }
        self._socket.send(json.dumps(message))
        return message_id

    def run(self, code):
        """What the code prints to standard output."""
        return self.result(self.send(code))

    def first_output(self, message_id):
        """What code that was sent prints first, to either stream. The code may still be running."""
        while True:
            message = json.loads(self._socket.recv())
            ours = message["parent_header"].get("msg_id") == message_id
            if ours and message["msg_type"] == "stream":
                return message["content"]["text"]

    def result(self, message_id):
        """Waits for code that was sent, and gives what it printed to standard output."""
        printed, error = "", None
        while True:
            message = json.loads(self._socket.recv())
            if message["parent_header"].get("msg_id") != message_id:
                continue
            content = message["content"]
            if content.get("name") == "stdout":
                printed += content["text"]
            elif message["msg_type"] == "error":
                error = KernelError(f"{content['ename']}: {content['evalue']}")
            elif content.get("execution_state") == "idle":
                if error:
                    raise error
                return printed.strip()
