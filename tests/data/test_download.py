"""Downloads from a loopback server that misbehaves as real ones do."""

import hashlib
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from metamargin.data import download as module
from metamargin.data.download import download
from metamargin.errors import UserError

DATA = b"PAR1" + random.Random(0).randbytes(200_000) + b"PAR1"
SHA256 = hashlib.sha256(DATA).hexdigest()
SIZE = len(DATA)
WRONG = DATA[:99] + bytes(9) + DATA[108:]


class Handler(BaseHTTPRequestHandler):
    """Answers each request with the next step of the server's script; the last step repeats."""

    def do_GET(self):
        self.start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(self.start)
        script = self.server.script
        (script.pop(0) if len(script) > 1 else script[0])(self)

    def do_HEAD(self):
        self.reply(200, {})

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
def pauses(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    taken = []
    monkeypatch.setattr(module, "sleep", taken.append)
    return taken


@pytest.fixture
def mirror():
    servers = []

    def start(*script):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.script, server.starts, server.over = list(script), [], threading.Event()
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


@pytest.fixture
def path(tmp_path):
    return tmp_path / "train.parquet"


def fetch(path, *urls, sha256=SHA256, size=SIZE):
    download(urls, [{"name": path.name, "sha256": sha256, "bytes": size}], path.parent)
    assert path.read_bytes() == DATA
    assert not list(path.parent.glob("*.part"))


def test_several_jobs_download_once(mirror, path):
    server = mirror(serve())
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: fetch(path, server.url), range(3)))
    assert server.starts == [0]


def test_a_body_that_breaks_off_resumes_for_as_long_as_it_grows(mirror, path):
    server = mirror(serve(only=30_000))
    fetch(path, server.url)
    assert server.starts == list(range(0, len(DATA), 30_000))


def test_a_server_may_ignore_ranges(mirror, path):
    fetch(path, mirror(serve(only=999), serve(ranges=False)).url)


def test_a_stall_is_tried_again(mirror, path, monkeypatch):
    monkeypatch.setattr(module, "STALL_SECONDS", 0.2)
    silent = lambda request: request.server.over.wait()  # noqa: E731
    fetch(path, mirror(silent, serve(only=100_000, stall=True), lambda _: None, serve()).url)


def test_a_later_run_resumes_even_after_a_web_page(mirror, path):
    with pytest.raises(UserError, match=r"web page.*\n.*resumes after the 999 bytes"):
        fetch(path, mirror(serve(only=999), PAGE).url)
    server = mirror(serve())
    fetch(path, server.url)
    assert server.starts == [999]


@pytest.mark.parametrize("size", [len(DATA), None])
@pytest.mark.parametrize("left", [DATA, WRONG, WRONG[:999], DATA + b"x"], ids=range(4))
def test_whatever_an_earlier_run_left_ends_well(mirror, path, left, size):
    path.with_name(f"{path.name}.part").write_bytes(left)
    fetch(path, mirror(serve()).url, size=size)


def test_pauses_double_and_heed_retry_after(mirror, path, pauses):
    busy = answer(429, {"Retry-After": 17})
    fetch(path, mirror(answer(503), answer(503), busy, serve()).url)
    assert pauses == [0, 2, 17]


@pytest.mark.parametrize(
    ("step", "message", "requests"),
    [
        (answer(404), "answered 404 Not Found", 1),
        (answer(429), "answered 429", 5),
        (answer(429, {"Retry-After": 3600}), "pause of 60 minutes", 1),
        (answer(302, {"Location": "/file"}), "redirects", 31),
        (PAGE, "web page", 1),
        (answer(200, body=b"Quota exceeded"), r"no \.parquet file", 1),
        (serve(WRONG), "checksum", 1),
        (serve(DATA[:999]), "offered 999 bytes", 1),
        (answer(200, body=DATA + b"x"), "wrong size", 1),
    ],
)
def test_a_bad_mirror_is_described_and_passed_over(mirror, path, step, message, requests):
    bad = mirror(step)
    with pytest.raises(UserError, match=f"{bad.url}/{path.name} .*{message}"):
        fetch(path, bad.url)
    assert len(bad.starts) == requests
    assert all(left.suffix == ".lock" for left in path.parent.iterdir())
    fetch(path, bad.url, mirror(serve()).url)


def test_the_checksum_on_a_redirect_is_used(mirror, path):
    redirect = answer(302, {"Location": "/storage", "X-Linked-Etag": f'"{SHA256}"'})
    with pytest.raises(UserError, match="checksum"):
        fetch(path, mirror(redirect, serve(WRONG)).url, sha256=None, size=None)
    fetch(path, mirror(redirect, serve()).url, sha256=None, size=None)


def test_a_cut_off_parquet_file_is_noticed_without_a_checksum(mirror, path):
    with pytest.raises(UserError, match="cut off"):
        fetch(path, mirror(answer(200, body=DATA[:-9])).url, sha256=None, size=None)


def test_a_mirror_out_of_reach_is_not_waited_for(mirror, path, refusing, pauses):
    with pytest.raises(UserError, match=r"could not be reached \(Connection refused\)"):
        fetch(path, refusing)
    fetch(path, refusing, mirror(serve()).url)
    assert pauses == []


def test_name_resolution_that_hangs_is_not_waited_for(path, refusing, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(module, "CONNECT_SECONDS", 0.1)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: over.wait() and [])
    with pytest.raises(UserError, match=r"in time.*\n.*in time"):
        fetch(path, refusing, f"{refusing}2")
    over.set()
