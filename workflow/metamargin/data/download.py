"""Fetch files from their mirrors, so that each is either whole and verified or absent."""

import hashlib
import logging
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from multiprocessing.pool import ThreadPool
from pathlib import Path
from time import monotonic, sleep
from typing import Any
from urllib.parse import urlsplit

import huggingface_hub.constants
import huggingface_hub.utils
import requests
import urllib3
from tqdm import tqdm

from metamargin.errors import UserError
from metamargin.storage.locks import locked

log = logging.getLogger(__name__)

HUB = "https://huggingface.co/"
CONNECT_SECONDS = 10.0
STALL_SECONDS = 30.0
#: Tries on one mirror. The count starts again whenever the file has grown.
ATTEMPTS = 5
#: A mirror that asks for a longer pause is given up.
MAX_RETRY_AFTER_SECONDS = 300.0

_MAGIC = {".parquet": b"PAR1", ".zip": b"PK", ".gz": b"\x1f\x8b", ".tgz": b"\x1f\x8b"}


class _Failure(Exception):
    """What a mirror did wrong, worded to follow its address."""


class _Retry(urllib3.Retry):
    """Announces each pause, and refuses a long one."""

    def sleep(self, response: urllib3.BaseHTTPResponse | None = None) -> None:
        pause = self.get_backoff_time()
        with suppress(urllib3.exceptions.InvalidHeader):
            pause = (response and self.get_retry_after(response)) or pause
        if pause > MAX_RETRY_AFTER_SECONDS:
            raise _Failure(f"asked for a pause of {pause / 60:.0f} minutes")
        log.warning("The mirror failed to send the file. Trying again in %.0f s.", pause)
        sleep(pause)


def download(mirrors: Sequence[str], files: Sequence[Mapping[str, Any]], folder: Path) -> None:
    """Fetch into `folder` each missing one of the config's `download.files`."""
    mirrors = [_routed(mirror) for mirror in mirrors]
    out_of_reach = cache(lambda: unreachable(mirrors, files[0]["name"]))
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        transfer = _Transfer(
            folder / file["name"], file.get("sha256") or file.get("md5"), file.get("bytes")
        )
        with locked(Path(f"{transfer.destination}.lock"), "downloading this file"):
            if not transfer.destination.exists():
                if not transfer.is_whole():
                    transfer.fetch(mirrors, dict(out_of_reach()))
                transfer.part.replace(transfer.destination)


def unreachable(mirrors: Sequence[str], name: str) -> dict[str, str]:
    """Return why each mirror that is out of reach is so, by asking for the file `name`'s header.

    This takes at most CONNECT_SECONDS. No time-out of `requests` covers name resolution, so the
    mirrors are tried at once, on threads that can be left behind.
    """

    #: Each mirror's latest answer, which may lead to another host.
    answers: dict[str, requests.Response] = {}

    def probe(mirror: str) -> str:
        hooks = {"response": lambda response, **_: answers.update({mirror: response})}
        url, timeout = f"{mirror}/{name}", CONNECT_SECONDS / 2
        try:
            requests.head(url, timeout=timeout, allow_redirects=True, hooks=hooks)
        except requests.RequestException as error:
            # Only a failure to connect counts. Any other may pass.
            if error.args and isinstance(error.args[0], urllib3.exceptions.MaxRetryError):
                return _root_cause(error)
        return ""

    deadline, failures = monotonic() + CONNECT_SECONDS, {}
    with ThreadPool(len(mirrors)) as pool:
        for mirror, result in [(it, pool.apply_async(probe, [it])) for it in map(_routed, mirrors)]:
            result.wait(deadline - monotonic())
            if cause := result.get() if result.ready() else "timed out":
                target = answers[mirror].headers.get("Location") if mirror in answers else ""
                failures[mirror] = f"{_via(mirror, target or '')}could not be reached ({cause})"
    return failures


@dataclass
class _Transfer:
    destination: Path
    #: A SHA-256 or an MD5, which its length tells apart.
    checksum: str | None
    size: int | None

    @property
    def part(self) -> Path:
        return Path(f"{self.destination}.part")

    @property
    def received(self) -> int:
        return self.part.stat().st_size if self.part.exists() else 0

    def is_whole(self) -> bool:
        """Return whether a run that was killed at the very end left nothing to fetch."""
        return bool(self.checksum and self.received == self.size and not self._flaw(self.checksum))

    def fetch(self, mirrors: Sequence[str], failures: dict[str, str]) -> None:
        """Complete the partial file from the first mirror that works."""
        name = self.destination.name
        for mirror in (each for each in mirrors if each not in failures):
            try:
                return self._fetch_from(f"{mirror}/{name}")
            except _Failure as failure:
                failures[mirror] = str(failure)
        lines = [f"Could not download {name}:"]
        lines += [f"  {mirror}/{name} {failure}." for mirror, failure in failures.items()]
        if self.received:
            lines.append(f"The next run resumes after the {self.received:,} bytes that came.")
        raise UserError("\n".join(lines))

    def _fetch_from(self, url: str) -> None:
        attempts, most = 0, self.received
        while setback := self._attempt(url):
            attempts, most = 1 if self.received > most else attempts + 1, max(most, self.received)
            if attempts >= ATTEMPTS:
                raise _Failure(f"{setback}, on the last of {attempts} tries")
            log.warning("%s %s. Trying again.", url, setback)

    def _attempt(self, url: str) -> str | None:
        """Fetch the rest of the file. Return a setback that another try may not meet, if any."""
        start = self.received
        with _get(url, *self._located(url), start) as response:
            # 416 says that nothing lies past `start`: the file is whole, or else wrong.
            if response.status_code != 416:
                start = start if response.status_code == 206 else 0
                try:
                    self._receive(response, start)
                except urllib3.exceptions.HTTPError:
                    return f"stalled or broke off after {self.received:,} bytes"
                # The next try asks for what lies past the end, which confirms that it is the end.
                if not (
                    _total_size(response, start)
                    or response.raw.chunked
                    or self.size
                    or self.checksum
                ):
                    return "gave no length, which the file's `bytes` can stand in for"
        if flaw := self._flaw(self.checksum):
            self.part.unlink(missing_ok=True)
            if not start:  # after a resume, the fault may lie in the earlier bytes
                raise _Failure(flaw)
        return flaw

    def _located(self, url: str) -> tuple[str, dict[str, str]]:
        """Return the file's real address and its headers, and note any checksum from the hub."""
        hub = f"{huggingface_hub.constants.ENDPOINT}/"
        if not url.startswith(hub):
            return url, {}
        try:
            found = huggingface_hub.get_hf_file_metadata(
                url, headers={"Accept": "*/*"}, retry_on_errors=True
            )
        except Exception as error:  # The hub's client fails with errors of many types.
            raise _Failure(f"failed: {' '.join(str(error).split()).rstrip('.')}") from error
        if not self.checksum and re.fullmatch(r"[0-9a-f]{64}", found.etag or ""):
            self.checksum = found.etag
        on_hub = found.location.startswith(hub)
        return found.location, huggingface_hub.utils.build_hf_headers() if on_hub else {}

    def _receive(self, response: requests.Response, start: int) -> None:
        # Undecoded, because some servers label a .tgz file as gzip-encoded.
        chunks = response.raw.stream(2**16, decode_content=False)
        first = next(chunks, b"")
        # Checked before anything is written, so that a wrong answer costs no earlier bytes.
        if not start and (flaw := self._flaw_at_start(first)):
            raise _Failure(flaw)
        total = _total_size(response, start) or self.size
        if self.size is not None and total != self.size:
            raise _Failure(f"offered {total:,} bytes, where {self.size:,} are expected")
        name, patience = self.destination.name, 0.1 if sys.stderr.isatty() else 30
        bar = tqdm(
            None, name, total, initial=start, unit="B", unit_scale=True, mininterval=patience
        )
        with bar, self.part.open("ab" if start else "wb") as file:
            for chunk in chain([first], chunks):
                bar.update(file.write(chunk))
                if total and file.tell() > total:
                    break
            file.flush()
            os.fsync(file.fileno())
        if total and self.received < total:
            raise urllib3.exceptions.IncompleteRead(self.received, total - self.received)

    def _flaw_at_start(self, head: bytes) -> str | None:
        if re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)", head, re.IGNORECASE):
            return "sent a web page in place of the file"
        magic = _MAGIC.get(self.destination.suffix, b"")
        if not magic.startswith(head[: len(magic)]):
            return f"sent something that is no {self.destination.suffix} file"
        return None

    def _flaw(self, checksum: str | None) -> str | None:
        if not self.received or self.size not in (None, self.received):
            return f"sent a file of the wrong size, {self.received:,} bytes"
        with self.part.open("rb") as file:
            if flaw := self._flaw_at_start(file.read(1024)):
                return flaw
            file.seek(max(0, self.received - 4))
            if self.destination.suffix == ".parquet" and file.read() != _MAGIC[".parquet"]:
                return "sent a Parquet file that is cut off"
            file.seek(0)
            kind = "md5" if len(checksum or "") == 32 else "sha256"
            if checksum and (found := hashlib.file_digest(file, kind).hexdigest()) != checksum:
                return f"sent a file with the {kind} checksum {found}, where {checksum} is expected"
        return None


def _routed(mirror: str) -> str:
    """Return a mirror's address, with HF_ENDPOINT in the place of the hub."""
    on_hub = mirror.startswith(HUB)
    return f"{huggingface_hub.constants.ENDPOINT}/{mirror.removeprefix(HUB)}" if on_hub else mirror


def _get(url: str, location: str, headers: dict[str, str], start: int) -> requests.Response:
    # Ranges and checksums refer to the bytes as they are stored.
    headers |= {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    busy = (408, 429, *range(500, 600))
    retry = _Retry(ATTEMPTS - 1, status_forcelist=busy, backoff_factor=1, raise_on_status=False)
    timeout = (CONNECT_SECONDS, STALL_SECONDS)
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        try:
            response = session.get(location, headers=headers, stream=True, timeout=timeout)
        except requests.RequestException as error:
            via = _via(url, getattr(error.request, "url", ""))
            raise _Failure(f"{via}could not be fetched ({_root_cause(error)})") from error
    if response.status_code not in (200, 206, 416):
        response.close()
        raise _Failure(
            f"{_via(url, response.url)}answered {response.status_code} {response.reason}"
        )
    return response


def _total_size(response: requests.Response, start: int) -> int | None:
    if response.status_code != 206:
        length = response.headers.get("Content-Length", "")
        return int(length) if length.isdecimal() else None
    sent = re.fullmatch(rf"bytes {start}-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
    if not sent:
        raise _Failure("sent another range of the file than was asked for")
    return None if sent[1] == "*" else int(sent[1])


def _via(url: str, target: str) -> str:
    """Return the words that put a failure down to another host, if `url` led to one."""
    host = urlsplit(target).netloc
    return f"leads to {host}, which " if host not in ("", urlsplit(url).netloc) else ""


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)
