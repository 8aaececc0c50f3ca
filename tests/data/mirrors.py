"""Loopback servers that play mirrors, and misbehave as real ones do."""

import hashlib
import random
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

DATA = b"PAR1" + random.Random(0).randbytes(200_000) + b"PAR1"
SHA256 = hashlib.sha256(DATA).hexdigest()
SIZE = len(DATA)
WRONG = DATA[:99] + bytes(9) + DATA[108:]


class Handler(BaseHTTPRequestHandler):
    """Answers each request with the next step of the server's script; the last step repeats."""

    def do_GET(self):
        self.start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.tokens.append(self.headers.get("Authorization"))
        self.server.starts.append(self.start)
        script = self.server.script
        (script.pop(0) if len(script) > 1 else script[0])(self)

    def do_HEAD(self):
        self.server.head(self)

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def serve(data=DATA, *, only=None, ranges=True, stall=False):
    def step(request):
        start = request.start if ranges else 0
        if start >= len(data):
            return request.reply(416, {})
        headers = {"Content-Length": len(data) - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        request.reply(206 if start else 200, headers, data[start:][:only])
        return stall and request.server.over.wait()

    return step


def answer(status, headers=None, body=b""):
    return lambda request: request.reply(status, headers or {}, body)


PAGE = answer(200, body=b"\n<!DOCTYPE html><title>Sign in</title>")


@pytest.fixture(autouse=True)
def pauses(monkeypatch, refusing):
    """Collect the pauses in place of taking them, and keep every request on this machine."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("https_proxy", refusing)
    taken = []
    monkeypatch.setattr("metamargin.data.download.sleep", taken.append)
    return taken


@pytest.fixture
def mirror():
    servers = []

    def start(*script, head=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.script, server.starts, server.over = list(script), [], threading.Event()
        server.head, server.tokens = head or answer(200), []
        server.url = f"http://127.0.0.1:{server.server_port}/data"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.over.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def refusing():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/data"
