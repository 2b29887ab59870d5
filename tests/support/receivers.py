"""A real HTTP server and a real SMTP server on loopback, which keep what they are sent."""

import asyncio
import email
import email.policy
import json
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support import needs


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def certificate(folder):
    """A server's TLS context for 127.0.0.1, and the file with which a client can trust it."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    command = [needs.program("openssl"), "req", "-x509", "-nodes", "-days", "2", "-newkey", "ec"]
    command += ["-pkeyopt", "ec_paramgen_curve:prime256v1", "-subj", "/CN=test", "-out", cert]
    command += ["-keyout", key, "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    return context, cert


class Webhooks:
    """Each path is a webhook. `statuses` holds what a path answers, or "hang"."""

    def __init__(self, tls=None):
        self.statuses, self.posts, self.headers = {}, [], {}
        self.released = threading.Event()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                name = self.path.lstrip("/")
                status = outer.statuses.get(name, 200)
                outer.headers[name] = self.headers
                outer.posts.append((name, status, body))
                if status == "hang":
                    outer.released.wait()
                    return
                self.send_response(status, f"About {self.path}")
                self.send_header("Location", outer.url("elsewhere"))
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._scheme = "https" if tls else "http"
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def url(self, name):
        return f"{self._scheme}://127.0.0.1:{self._server.server_port}/{name}"

    def accepted(self, name):
        return [body for path, status, body in self.posts if (path, status) == (name, 200)]

    def tries(self, name):
        return sum(path == name for path, _, _ in self.posts)


class MailServer:
    """`replies` holds what it answers to a recipient, or "hang"."""

    def __init__(self, password=None, **options):
        self.replies, self.mails, self.port = {}, [], free_port()
        if password:
            options["authenticator"] = lambda *given: AuthResult(
                success=given[-1].password.decode() == password, handled=False
            )
        self._controller = Controller(self, "127.0.0.1", self.port, ready_timeout=60, **options)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def settings(self, **more):
        given = {"host": "127.0.0.1", "port": self.port, "security": "none"}
        return {**given, "from": "gpus@example.org", "to": "admins@example.org", **more}

    def to(self, address):
        return [mail for recipients, mail in self.mails if recipients == [address]]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.replies.get(address) == "hang":
            await asyncio.Event().wait()
        if address in self.replies:
            return f"{self.replies[address]} <{address}> is refused"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails.append((envelope.rcpt_tos, mail))
        return "250 OK"
