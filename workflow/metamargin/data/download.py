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

import requests
import urllib3
from filelock import FileLock
from tqdm import tqdm

from metamargin.errors import UserError

log = logging.getLogger(__name__)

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
    out_of_reach = cache(lambda: unreachable(mirrors, files[0]["name"]))
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        transfer = _Transfer(
            folder / file["name"], file.get("sha256") or file.get("md5"), file.get("bytes")
        )
        with FileLock(f"{transfer.destination}.lock"):
            if not transfer.destination.exists():
                if not transfer.is_whole():
                    transfer.fetch(mirrors, dict(out_of_reach()))
                transfer.part.replace(transfer.destination)


def unreachable(mirrors: Sequence[str], name: str) -> dict[str, str]:
    """Return why each mirror that is out of reach is so, by asking for the file `name`'s header.

    This takes at most CONNECT_SECONDS. No time-out of `requests` covers name resolution, so the
    mirrors are tried at once, on threads that can be left behind.
    """

    def probe(mirror: str) -> str:
        try:
            requests.head(f"{mirror}/{name}", timeout=CONNECT_SECONDS / 2, allow_redirects=True)
        except requests.RequestException as error:
            return _no_connection(error, mirror)
        return ""

    deadline, failures = monotonic() + CONNECT_SECONDS, {}
    with ThreadPool(len(mirrors)) as pool:
        for mirror, answer in [(each, pool.apply_async(probe, [each])) for each in mirrors]:
            answer.wait(deadline - monotonic())
            failures[mirror] = answer.get() if answer.ready() else "could not be reached in time"
    return {mirror: failure for mirror, failure in failures.items() if failure}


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
        with _get(url, start) as response:
            # 416 says that nothing lies past `start`: the file is whole, or else wrong.
            if response.status_code != 416:
                start = start if response.status_code == 206 else 0
                try:
                    self._receive(response, start)
                except urllib3.exceptions.HTTPError:
                    return f"stalled or broke off after {self.received:,} bytes"
        if flaw := self._flaw(self.checksum or _announced_sha256(response)):
            self.part.unlink(missing_ok=True)
            if not start:  # after a resume, the fault may lie in the earlier bytes
                raise _Failure(flaw)
        return flaw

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


def _get(url: str, start: int) -> requests.Response:
    # Ranges and checksums refer to the bytes as they are stored.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    busy = (408, 429, *range(500, 600))
    retry = _Retry(ATTEMPTS - 1, status_forcelist=busy, backoff_factor=1, raise_on_status=False)
    timeout = (CONNECT_SECONDS, STALL_SECONDS)
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        try:
            response = session.get(url, headers=headers, stream=True, timeout=timeout)
        except requests.RequestException as error:
            raise _Failure(f"could not be fetched ({_root_cause(error)})") from error
    if response.status_code not in (200, 206, 416):
        response.close()
        raise _Failure(f"answered {response.status_code} {response.reason}")
    return response


def _total_size(response: requests.Response, start: int) -> int | None:
    if response.status_code != 206:
        length = response.headers.get("Content-Length", "")
        return int(length) if length.isdecimal() else None
    sent = re.fullmatch(rf"bytes {start}-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
    if not sent:
        raise _Failure("sent another range of the file than was asked for")
    return None if sent[1] == "*" else int(sent[1])


def _announced_sha256(response: requests.Response) -> str | None:
    """Return the checksum that Hugging Face gives as it redirects to its storage."""
    tags = " ".join(step.headers.get("X-Linked-Etag", "") for step in (*response.history, response))
    found = re.search(r"\b[0-9a-f]{64}\b", tags)
    return found[0] if found else None


def _no_connection(error: requests.RequestException, mirror: str) -> str:
    """Describe a failure to connect. Any other failure may pass, and gives an empty text."""
    if not (error.args and isinstance(error.args[0], urllib3.exceptions.MaxRetryError)):
        return ""
    return f"could not be reached ({_root_cause(error)})"


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)
