"""Types into a terminal of a user's server, over the websocket that Lab uses."""

import json

import websocket


class Terminal:
    """The shell goes on running after the block, as when its tab is closed."""

    def __init__(self, url, token):
        self._socket = websocket.create_connection(
            url, header={"Authorization": f"token {token}"}, timeout=240, http_no_proxy=["*"]
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def run(self, line, until):
        """What the terminal shows, the echo of `line` included, once that contains `until`."""
        self.type(f"{line}\n")
        return self.read(until)

    def type(self, keys):
        self._socket.send(json.dumps(["stdin", keys]))

    def read(self, until):
        shown = ""
        while until not in shown:
            kind, content = json.loads(self._socket.recv())
            shown += content if kind == "stdout" else ""
        return shown
