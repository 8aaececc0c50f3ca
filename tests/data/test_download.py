"""Downloads from a loopback server that misbehaves as real ones do."""

import errno
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from metamargin.data import download as module
from metamargin.data.download import download
from metamargin.data.store import Store, write_arrays
from metamargin.errors import UserError
from metamargin.jobs.data import why_unreachable
from metamargin.planning.datasets import Download
from tests.data import mirrors
from tests.data.mirrors import DATA, PAGE, SHA256, SIZE, WRONG, answer, serve

mirror, pauses, refusing = mirrors.mirror, mirrors.pauses, mirrors.refusing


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
    assert pauses == [1, 2, 17]


@pytest.mark.parametrize(
    ("step", "message", "requests"),
    [
        (answer(404), "answered 404 Not Found", 1),
        (answer(429), "answered 429", 5),
        (answer(429, {"Retry-After": 3600}), "pause of 60 minutes", 1),
        (answer(302, {"Location": "/file"}), "redirects", 31),
        (PAGE, "web page", 1),
        (serve(b"Quota exceeded"), "offered 14 bytes", 1),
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
    assert not any(left.stat().st_size for left in path.parent.glob("*.part")) and not path.exists()
    fetch(path, bad.url, mirror(serve()).url)


@pytest.mark.parametrize("size", [SIZE, None])
@pytest.mark.parametrize("headers", [{}, {"Content-Length": 0}])
def test_an_empty_reply_while_resuming_loses_nothing(mirror, path, headers, size):
    server = mirror(serve(only=999), answer(200, headers), serve())
    fetch(path, server.url, size=size)
    assert server.starts == [0, 999, 999]


def test_a_file_placed_by_hand_is_checked(mirror, path, refusing):
    path.write_bytes(WRONG)
    with pytest.raises(UserError, match=r"What lies at .*train\.parquet is a file with the sha256"):
        fetch(path, refusing)
    assert path.read_bytes() == WRONG
    fetch(path, mirror(serve()).url)
    fetch(path, refusing)


def test_a_mirror_out_of_reach_is_not_waited_for(mirror, path, refusing, pauses):
    with pytest.raises(UserError, match=r"could not be reached \(Connection refused\)"):
        fetch(path, refusing)
    fetch(path, refusing, mirror(serve()).url)
    assert pauses == []


def test_name_resolution_that_hangs_is_not_waited_for(path, refusing, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(module, "CONNECT_SECONDS", 0.1)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: over.wait() and [])
    with pytest.raises(UserError, match=r"timed out.*\n.*timed out"):
        fetch(path, refusing, f"{refusing}2")
    over.set()


def test_a_file_of_no_known_length_counts_only_once_its_end_is_confirmed(mirror, tmp_path):
    files, cut = [{"name": "images.tar"}], answer(200, body=DATA[:999])
    with pytest.raises(UserError, match=r"gave no length.*`bytes`"):
        download([mirror(cut).url], files, tmp_path / "a")
    assert not (tmp_path / "a/images.tar").exists()
    for folder, first in (("b", cut), ("c", answer(200, body=DATA))):
        download([mirror(first, serve()).url], files, tmp_path / folder)
        assert (tmp_path / folder / "images.tar").read_bytes() == DATA


def test_mirrors_are_probed_once_a_run_and_files_fetched_once(mirror, tmp_path):
    probes = []
    server = mirror(serve(), head=lambda request: (probes.append(1), request.reply(200, {})))
    for _ in range(2):
        download([server.url], [{"name": name} for name in "abc"], tmp_path)
    assert (len(probes), len(server.starts)) == (2, 3)


def test_a_download_says_whether_it_can_be_reached(mirror, refusing):
    def job(*urls):
        return Download("pets", {"mirrors": urls, "files": [{"name": "a"}]})

    server = mirror(serve())
    assert why_unreachable(job(refusing, server.url)) is None and not server.starts
    assert why_unreachable(job(refusing)).startswith(f"{refusing} could not be reached")


def test_a_file_system_without_flock_serves(mirror, path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", flock)
    fetch(path, mirror(serve()).url)
    write_arrays(path.parent / "store", {"a": np.zeros((1, 2, 2, 3), np.uint8)}, {})
    assert Store.open(path.parent / "store").classes == {"a": range(1)}
