"""Fetch files from their mirrors, so that each is either whole and verified or absent."""

import hashlib
import logging
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from time import monotonic, sleep
from typing import Any
from urllib.parse import urlsplit

import huggingface_hub.constants
import huggingface_hub.utils
import requests
import tenacity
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
MAX_RETRY_AFTER_SECONDS = 300
WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)", re.IGNORECASE)


class _Failure(Exception):
    """What a mirror did wrong, worded to follow its address."""


class _Setback(_Failure):
    """A failure that another try may not meet."""


def download(mirrors: Sequence[str], files: Sequence[Mapping[str, Any]], folder: Path) -> None:
    """Fetch into `folder` each of the config's `download.files` that is missing or wrong."""
    mirrors = [_routed(mirror) for mirror in mirrors]
    out_of_reach = unreachable(mirrors, files[0]["name"])
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        path, checksum = folder / file["name"], file.get("sha256") or file.get("md5")
        with locked(Path(f"{path}.lock"), "downloading this file"):
            _Transfer(path, checksum, file.get("bytes")).fetch(mirrors, dict(out_of_reach))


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
        probes = {mirror: pool.apply_async(probe, [mirror]) for mirror in map(_routed, mirrors)}
        for mirror, result in probes.items():
            result.wait(deadline - monotonic())
            if cause := result.get() if result.ready() else "timed out":
                target = answers[mirror].headers.get("Location") if mirror in answers else ""
                failures[mirror] = f"{_via(mirror, target or '')}could not be reached ({cause})"
    return failures


@dataclass
class _Transfer:
    """One file, whose bytes are appended to a partial file until that is whole."""

    path: Path
    #: A SHA-256 or an MD5, which its length tells apart.
    checksum: str | None
    size: int | None
    #: The most bytes that the partial file has held after a setback.
    furthest: int = 0
    #: The pause that the latest answer asked for, in seconds.
    retry_after: int = 0

    @property
    def part(self) -> Path:
        return Path(f"{self.path}.part")

    @property
    def received(self) -> int:
        return self.part.stat().st_size if self.part.exists() else 0

    def fetch(self, mirrors: Sequence[str], failures: dict[str, str]) -> None:
        """Get the file from the first mirror that works, unless it is there and right."""
        name = self.path.name
        for mirror in (mirror for mirror in mirrors if mirror not in failures):
            try:
                return self._fetch_from(f"{mirror}/{name}")
            except _Failure as failure:
                failures[mirror] = str(failure)
        lines = [f"  {mirror}/{name} {failure}." for mirror, failure in failures.items()]
        if self.path.exists():
            if not (flaw := self._flaw(self.path)):
                return None
            lines.append(f"What lies at {self.path} is {flaw}.")
        if self.received:
            lines.append(f"The next run resumes after the {self.received:,} bytes that came.")
        raise UserError("\n".join([f"Could not download {name}:", *lines]))

    def _fetch_from(self, url: str) -> None:
        if self.path.exists():
            self._locate(url)  # for the hub's checksum
            if not self._flaw(self.path):
                return
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Setback),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=lambda state: self.retry_after or 2 ** (state.attempt_number - 1),
            before_sleep=lambda _: log.warning("%s failed to send the file. Trying again.", url),
            sleep=sleep,
            reraise=True,
        )
        while not retrying(self._advance, url):
            log.warning("Resuming %s after %s bytes.", url, f"{self.received:,}")
        self.part.replace(self.path)

    def _advance(self, url: str) -> bool:
        """Return whether the partial file is now whole. A try that adds nothing to it raises."""
        resumed = self.received > 0
        try:
            with self._get(url) as response:
                # 416 says that nothing lies past the bytes that came: they are all, or wrong.
                if response.status_code != 416:
                    self._receive(response)
        except _Setback:
            if self.received <= self.furthest:
                raise
            self.furthest = self.received
            return False
        if flaw := self._flaw(self.part):
            self.part.unlink(missing_ok=True)
            # After a resume, the fault may lie in the earlier bytes.
            raise (_Setback if resumed else _Failure)(f"sent {flaw}")
        return True

    def _locate(self, url: str) -> tuple[str, dict[str, str]]:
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

    def _get(self, url: str) -> requests.Response:
        """Ask for the rest of the file."""
        location, headers = self._locate(url)
        headers["Accept-Encoding"] = "identity"  # ranges and checksums are of the stored bytes
        if self.received:
            headers["Range"] = f"bytes={self.received}-"
        timeout = (CONNECT_SECONDS, STALL_SECONDS)
        try:
            response = requests.get(location, headers=headers, stream=True, timeout=timeout)
        except requests.RequestException as error:
            via = _via(url, getattr(error.request, "url", ""))
            kind = _Failure if isinstance(error, requests.TooManyRedirects) else _Setback
            raise kind(f"{via}could not be fetched ({_root_cause(error)})") from error
        status, pause = response.status_code, response.headers.get("Retry-After", "")
        self.retry_after = int(pause) if pause.isdecimal() else 0
        if status in (200, 206, 416):
            return response
        response.close()
        if self.retry_after > MAX_RETRY_AFTER_SECONDS:
            raise _Failure(f"asked for a pause of {self.retry_after / 60:.0f} minutes")
        kind = _Setback if status in (408, 429) or status >= 500 else _Failure
        raise kind(f"{_via(url, response.url)}answered {status} {response.reason}")

    def _receive(self, response: requests.Response) -> None:
        """Append what an answer adds to the partial file, so that a bad one costs no bytes."""
        sent = re.match(r"bytes (\d+)-\d+/(\d*)", response.headers.get("Content-Range", ""))
        position = int(sent[1]) if sent else 0  # a server may ignore the range
        length = sent[2] if sent else response.headers.get("Content-Length", "")
        total = int(length) if length.isdecimal() else self.size
        if total and self.size not in (None, total):
            raise _Failure(f"offered {total:,} bytes, where {self.size:,} are expected")
        if position > self.received:
            raise _Failure("sent another range of the file than was asked for")
        name, patience = self.path.name, 0.1 if sys.stderr.isatty() else 30
        bar = tqdm(
            None, name, total, initial=position, unit="B", unit_scale=True, mininterval=patience
        )
        with bar, self.part.open("ab") as file:
            try:
                # Undecoded, because some servers label a .tgz file as gzip-encoded.
                for chunk in response.raw.stream(2**16, decode_content=False):
                    if position == 0 and WEB_PAGE.match(chunk):
                        raise _Failure("sent a web page in place of the file")
                    file.write(chunk[file.tell() - position :])
                    position += len(chunk)
                    bar.update(len(chunk))
                    if total and position > total:
                        break
            except urllib3.exceptions.HTTPError as error:
                raise _Setback(f"stalled or broke off after {position:,} bytes") from error
            file.flush()
            os.fsync(file.fileno())
        if position < max(total or 1, self.received):
            raise _Setback(f"sent only {position:,} bytes")
        # The next try asks for what lies past the end, which confirms that it is the end.
        if not (total or response.raw.chunked or self.checksum):
            raise _Setback("gave no length, which the file's `bytes` can stand in for")

    def _flaw(self, path: Path) -> str | None:
        """Describe a file that has the wrong size or checksum."""
        size = path.stat().st_size if path.exists() else 0
        if not size or self.size not in (None, size):
            return f"a file of the wrong size, {size:,} bytes"
        if self.checksum:
            kind = "md5" if len(self.checksum) == 32 else "sha256"
            with path.open("rb") as file:
                found = hashlib.file_digest(file, kind).hexdigest()
            if found != self.checksum:
                return f"a file with the {kind} checksum {found}, where {self.checksum} is expected"
        return None


def _routed(mirror: str) -> str:
    """Return a mirror's address, with HF_ENDPOINT in the place of the hub."""
    on_hub = mirror.startswith(HUB)
    return f"{huggingface_hub.constants.ENDPOINT}/{mirror.removeprefix(HUB)}" if on_hub else mirror


def _via(url: str, target: str) -> str:
    """Return the words that put a failure down to another host, if `url` led to one."""
    host = urlsplit(target).netloc
    return f"leads to {host}, which " if host not in ("", urlsplit(url).netloc) else ""


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)
