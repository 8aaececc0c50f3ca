"""Fetch one file from its mirrors, so that it is either whole and verified or absent."""

import hashlib
import logging
import os
import queue
import re
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from time import monotonic, sleep
from urllib.parse import urlsplit

import requests
import urllib3
from filelock import FileLock
from tqdm import tqdm

from metamargin.errors import UserError

log = logging.getLogger(__name__)

#: With no connection to any mirror after this long, there is no network.
OFFLINE_SECONDS = 6.0
CONNECT_SECONDS = 10.0
STALL_SECONDS = 30.0
#: Tries on one mirror. The count starts again whenever the file has grown.
ATTEMPTS = 5
#: The first pause between tries, which then doubles.
BACKOFF_SECONDS = 1.0
#: A mirror that asks for a longer pause is given up.
MAX_RETRY_AFTER_SECONDS = 300.0

_MAGIC = {".parquet": b"PAR1", ".zip": b"PK", ".gz": b"\x1f\x8b", ".tgz": b"\x1f\x8b"}


class _Failure(Exception):
    """What a mirror did wrong, worded to follow its address."""


class _Passing(_Failure):
    """A failure that another try may not meet."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause


class _Unreachable(_Passing):
    pass


def download(
    urls: Sequence[str], destination: Path, *, sha256: str | None, size: int | None
) -> None:
    """Fetch `destination` from the first of its mirrors that works, unless it exists."""
    if destination.exists():
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{destination}.lock"):
        if destination.exists():
            return
        transfer = _Transfer(destination, sha256, size)
        failures = {} if transfer.is_whole() else _offline(urls)
        for url in urls:
            if url not in failures:
                try:
                    transfer.fetch(url)
                except _Failure as failure:
                    failures[url] = str(failure)
                else:
                    transfer.part.replace(destination)
                    return
        lines = [f"Could not download {destination.name}:"]
        lines += [f"  {url} {failure}." for url, failure in failures.items()]
        if transfer.received:
            lines.append(f"The next run resumes after the {transfer.received:,} bytes that came.")
        raise UserError("\n".join(lines))


@dataclass
class _Transfer:
    destination: Path
    sha256: str | None
    size: int | None

    @property
    def part(self) -> Path:
        return Path(f"{self.destination}.part")

    @property
    def received(self) -> int:
        return self.part.stat().st_size if self.part.exists() else 0

    def is_whole(self) -> bool:
        """Whether a run that was killed at the very end left nothing to fetch."""
        whole = self.sha256 and self.received == self.size
        return bool(whole and not self._flaw(self.sha256))

    def fetch(self, url: str) -> None:
        attempts, most, answered = 0, self.received, False
        while not self.is_whole():
            try:
                return self._attempt(url)
            except _Passing as failure:
                # Only a mirror that has answered is worth waiting for.
                if isinstance(failure, _Unreachable) and not answered:
                    raise
                attempts = 1 if self.received > most else attempts + 1
                most, answered = max(most, self.received), True
                if attempts >= ATTEMPTS:
                    raise _Failure(f"{failure}, on the last of {attempts} tries") from failure
                pause = max(failure.pause, BACKOFF_SECONDS * 2 ** (attempts - 1))
                log.warning("%s %s. Trying again in %.0f s.", url, failure, pause)
                sleep(pause)
        return None

    def _attempt(self, url: str) -> None:
        start = self.received
        with _get(url, start) as response:
            # 416 says that nothing lies past `start`: the file is whole, or else wrong.
            if not (start and response.status_code == 416):
                _check_status(response)
                start = start if response.status_code == 206 else 0
                self._receive(response, start)
        if flaw := self._flaw(self.sha256 or _announced_sha256(response)):
            self.part.unlink()
            # After a resume the fault may lie in the earlier bytes, and not with this mirror.
            raise _Passing(flaw) if start else _Failure(flaw)

    def _receive(self, response: requests.Response, start: int) -> None:
        chunks = _body(response)
        first = next(chunks, b"")
        # Checked before anything is written, so that a wrong answer costs no earlier bytes.
        if not start and (flaw := self._flaw_at_start(first)):
            raise _Failure(flaw)
        total = _total_size(response, start) or self.size
        if self.size is not None and total != self.size:
            raise _Failure(f"offered {total:,} bytes, where {self.size:,} are expected")
        with (
            self.part.open("ab" if start else "wb") as file,
            tqdm(
                desc=self.destination.name,
                initial=start,
                total=total,
                unit="B",
                unit_scale=True,
                mininterval=0.1 if sys.stderr.isatty() else 30,
            ) as progress,
        ):
            for chunk in chain([first], chunks):
                progress.update(file.write(chunk))
                if total and file.tell() > total:
                    break
            file.flush()
            os.fsync(file.fileno())
        if total and self.received < total:
            raise _Passing(f"broke off after {self.received:,} of {total:,} bytes")

    def _flaw_at_start(self, head: bytes) -> str | None:
        if re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)", head, re.IGNORECASE):
            return "sent a web page in place of the file"
        magic = _MAGIC.get(self.destination.suffix, b"")
        if not magic.startswith(head[: len(magic)]):
            return f"sent something that is no {self.destination.suffix} file"
        return None

    def _flaw(self, sha256: str | None) -> str | None:
        if not self.received or self.size not in (None, self.received):
            return f"sent a file of the wrong size, {self.received:,} bytes"
        with self.part.open("rb") as file:
            if flaw := self._flaw_at_start(file.read(1024)):
                return flaw
            file.seek(max(0, self.received - 4))
            if self.destination.suffix == ".parquet" and file.read() != _MAGIC[".parquet"]:
                return "sent a Parquet file that is cut off"
            file.seek(0)
            if sha256 and (found := hashlib.file_digest(file, "sha256").hexdigest()) != sha256:
                return f"sent a file with the sha256 checksum {found}, where {sha256} is expected"
        return None


def _get(url: str, start: int) -> requests.Response:
    # Ranges and checksums refer to the bytes as they are stored.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    try:
        return requests.get(
            url, headers=headers, stream=True, timeout=(CONNECT_SECONDS, STALL_SECONDS)
        )
    except requests.ReadTimeout as error:
        raise _Passing(f"stalled for {STALL_SECONDS:g} s") from error
    except requests.ConnectionError as error:
        if error.args and isinstance(error.args[0], urllib3.exceptions.MaxRetryError):
            raise _Unreachable(f"could not be reached ({_root_cause(error)})") from error
        raise _Passing("closed the connection without an answer") from error
    except requests.RequestException as error:
        raise _Failure(f"could not be fetched ({error})") from error


def _check_status(response: requests.Response) -> None:
    if response.status_code in (200, 206):
        return
    answer = f"answered {response.status_code} {response.reason}"
    if response.status_code < 500 and response.status_code not in (408, 429):
        raise _Failure(answer)
    try:
        pause = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except urllib3.exceptions.InvalidHeader:
        pause = 0
    if pause > MAX_RETRY_AFTER_SECONDS:
        raise _Failure(f"{answer}, and asked for a pause of {pause / 60:.0f} minutes")
    raise _Passing(answer, pause)


def _body(response: requests.Response) -> Iterator[bytes]:
    try:
        # Undecoded, because some servers label a .tgz file as gzip-encoded.
        yield from response.raw.stream(2**16, decode_content=False)
    except urllib3.exceptions.ReadTimeoutError as error:
        raise _Passing(f"stalled for {STALL_SECONDS:g} s") from error
    except urllib3.exceptions.HTTPError as error:
        raise _Passing("broke off before the end of the file") from error


def _total_size(response: requests.Response, start: int) -> int | None:
    if response.status_code != 206:
        length = response.headers.get("Content-Length", "")
        return int(length) if length.isdecimal() else None
    sent = re.fullmatch(rf"bytes {start}-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
    if not sent:
        raise _Failure("sent another range of the file than was asked for")
    return None if sent[1] == "*" else int(sent[1])


def _announced_sha256(response: requests.Response) -> str | None:
    """Hugging Face gives a large file's checksum as it redirects to its storage."""
    tags = " ".join(step.headers.get("X-Linked-Etag", "") for step in (*response.history, response))
    found = re.search(r"\b[0-9a-f]{64}\b", tags)
    return found[0] if found else None


def _offline(urls: Sequence[str]) -> dict[str, str]:
    """Why each mirror is out of reach, if all are.

    No time-out of `requests` covers name resolution, and its others apply anew to each address
    of each host. So all mirrors are tried at once, on threads that can be left behind.
    """
    results: queue.Queue[tuple[str, OSError | None]] = queue.Queue()

    def probe(url: str) -> None:
        try:
            route = requests.utils.select_proxy(url, requests.utils.get_environ_proxies(url)) or url
            address = urlsplit(route if "://" in route else f"http://{route}")
            port = address.port or (443 if address.scheme == "https" else 80)
            socket.create_connection((address.hostname, port), OFFLINE_SECONDS / 3).close()
        except OSError as error:
            results.put((url, error))
        else:
            results.put((url, None))

    failures = dict.fromkeys(urls, "could not be reached (timed out)")
    deadline = monotonic() + OFFLINE_SECONDS
    for url in urls:
        threading.Thread(target=probe, args=(url,), daemon=True).start()
    for _ in urls:
        try:
            url, error = results.get(timeout=max(0, deadline - monotonic()))
        except queue.Empty:
            break
        if error is None:
            return {}
        failures[url] = f"could not be reached ({_root_cause(error)})"
    return failures


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)
