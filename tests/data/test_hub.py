"""Downloads from the Hugging Face hub and its storage host, both played by loopback servers."""

import os
import subprocess
import sys

import pytest
from huggingface_hub import constants

from metamargin.data.download import download
from metamargin.errors import UserError
from tests.data import mirrors
from tests.data.mirrors import DATA, SHA256, SIZE, WRONG, answer, serve

mirror, pauses, refusing = mirrors.mirror, mirrors.pauses, mirrors.refusing


def redirect(storage):
    return answer(302, {"Location": storage, "X-Linked-Etag": SHA256, "X-Linked-Size": SIZE})


@pytest.fixture
def fetch(mirror, tmp_path, monkeypatch):
    """Download from a hub that answers by `step`. HF_ENDPOINT is read once, on import."""

    def run(step, head=None, named_by_endpoint=True):
        hub = mirror(step, head=head or step)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", "hf_made_up")
        base = hub.url if named_by_endpoint else "https://huggingface.co"
        download([f"{base}/datasets/a/b/resolve/c"], [{"name": "x.parquet"}], tmp_path)
        assert (tmp_path / "x.parquet").read_bytes() == DATA
        return hub

    return run


def test_the_endpoint_takes_the_hubs_place(fetch, mirror):
    fetch(redirect(mirror(serve()).url), named_by_endpoint=False)


def test_a_fresh_process_reaches_the_hub(mirror, tmp_path):
    """The hub's client loads its modules lazily, and these tests have loaded them."""
    step = redirect(mirror(serve()).url)
    environment = os.environ | {"HF_ENDPOINT": mirror(step, head=step).url, "HF_HUB_OFFLINE": "0"}
    program = (
        "from pathlib import Path; from metamargin.data.download import download;"
        "download(['https://huggingface.co/datasets/a/b/resolve/c'], [{'name': 'x'}], Path())"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "x").read_bytes() == DATA


def test_the_token_goes_to_the_hub_and_not_to_its_storage(fetch, mirror):
    def gated(request):
        admitted = request.headers.get("Authorization") == "Bearer hf_made_up"
        (redirect(storage.url) if admitted else answer(401))(request)

    storage = mirror(serve())
    fetch(gated)
    assert storage.tokens == [None]


def test_a_file_that_the_hub_serves_itself_gets_the_token(fetch):
    hub = fetch(serve(), head=answer(200, {"Content-Length": SIZE}))
    assert hub.tokens == ["Bearer hf_made_up"]


def test_a_rate_limit_is_waited_out(fetch, mirror, pauses, monkeypatch):
    def limited(request):
        refusal = answer(429, {"RateLimit": '"resolvers";r=0;t=120'})
        (redirect(storage.url) if sum(pauses) >= 120 else refusal)(request)

    monkeypatch.setattr("time.sleep", pauses.append)
    storage = mirror(serve())
    fetch(limited)


def test_a_blocked_storage_host_is_named(fetch, refusing):
    with pytest.raises(UserError, match=f"leads to {refusing.split('/')[2]}, which could not be"):
        fetch(redirect(refusing))


def test_a_missing_file_is_reported(fetch):
    with pytest.raises(UserError, match=r"x\.parquet .*404"):
        fetch(answer(404))


def test_the_hubs_checksum_is_checked(fetch, mirror):
    with pytest.raises(UserError, match="checksum"):
        fetch(redirect(mirror(serve(WRONG)).url))


def test_a_partial_file_is_resumed(fetch, mirror, tmp_path):
    (tmp_path / "x.parquet.part").write_bytes(DATA[:999])
    storage = mirror(serve())
    fetch(redirect(storage.url))
    assert storage.starts == [999]


def test_a_file_placed_by_hand_is_checked_against_the_hubs_checksum(fetch, mirror, tmp_path):
    (tmp_path / "x.parquet").write_bytes(WRONG)
    storage = mirror(serve())
    for _ in range(2):
        fetch(redirect(storage.url))
    assert storage.starts == [0]
