"""Downloads that go on where they stopped, within a run and between runs."""

import base64
import http.client
import re
import time
import urllib.error
import urllib.request
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from enginesmith.base import progress, urls
from enginesmith.base.errors import HostError, UsageError
from enginesmith.base.version import __version__

MAX_BYTES = 8 << 30
TIMEOUT_SECONDS = 30
PAUSES = (0.5, 2.0)  # before each further try that follows one with no progress
BY_HAND = "or download the file yourself and give it with --weights."


class Unavailable(HostError):
    def __init__(self, message: str, cause: str, code: int | None = None) -> None:
        super().__init__(message)
        self.cause, self.code = cause, code


class TooLarge(UsageError):
    pass


def download(url: str, partial: Path, checked: bool, limit: int | None = None, quiet: bool = False) -> bool:
    """Complete `partial` from `url`, and tell whether it was made in pieces.

    Pieces are joined only if the server vouches that the file is the same, or the result will be `checked`.
    """
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    pauses, furthest, pieced = iter(PAUSES), 0, False
    while True:
        if not (checked or _version_file(partial).is_file()):
            discard(partial)
        pieced |= partial.stat().st_size > 0
        try:
            _request(url, partial, MAX_BYTES if limit is None else limit, quiet)
            _version_file(partial).unlink(missing_ok=True)
            return pieced
        except _Broken as error:
            if partial.stat().st_size > furthest:
                pauses, furthest = iter(PAUSES), partial.stat().st_size
            elif pause := next(pauses, None):
                time.sleep(pause)
            else:
                message = f"Could not download {urls.public(url)} ({error}). Run the command again to go on, {BY_HAND}"
                raise Unavailable(message, str(error)) from None


def discard(partial: Path) -> None:
    partial.write_bytes(b"")
    _version_file(partial).unlink(missing_ok=True)


class _Broken(Exception):
    """A failure that another try may get past."""


def _version_file(partial: Path) -> Path:
    return partial.with_suffix(".version")


def _request(url: str, partial: Path, limit: int, quiet: bool) -> None:
    start, version = partial.stat().st_size, _version_file(partial)
    headers = {"Range": f"bytes={start}-"} if start else {}
    if start and version.is_file():
        headers["If-Range"] = version.read_text()
    try:
        response = _open(url, headers)
    except urllib.error.HTTPError as error:
        error.close()
        if error.code == 416 and start:
            discard(partial)
        elif error.code < 500 and error.code not in (408, 429):
            message = f"{urls.public(url)} answered HTTP {error.code}. Check the URL, {BY_HAND}"
            raise Unavailable(message, f"HTTP {error.code}", error.code) from None
        raise _Broken(f"HTTP {error.code}") from None
    except (ValueError, http.client.InvalidURL):
        raise UsageError(f"{urls.public(url)} is not a valid URL. Correct it in the recipe.") from None
    except (OSError, http.client.HTTPException) as error:
        raise _Broken(getattr(error, "reason", error)) from None
    with response:
        if response.status != 206:
            start = 0
            discard(partial)
            tag = response.headers.get("ETag", "")
            if stamp := tag if tag.startswith('"') else response.headers.get("Last-Modified"):
                version.write_text(stamp)
            total = response.length
        elif span := re.fullmatch(rf"bytes {start}-\d+/(\d+)", response.headers.get("Content-Range", "")):
            total = int(span[1])
        else:
            discard(partial)
            raise _Broken("the server sent another part than was asked for")
        _receive(urls.public(url), response, partial, start, total, limit, quiet)


def _open(url: str, headers: dict[str, str]) -> http.client.HTTPResponse:
    parts = urlsplit(url)
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
    request = urllib.request.Request(quote(address, safe="%/:=&?~+!$,;'@()*[]"), headers=headers)
    request.add_header("User-Agent", f"enginesmith/{__version__}")
    if parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    response: http.client.HTTPResponse = urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
    return response


def _receive(
    shown: str, response: http.client.HTTPResponse, partial: Path, size: int, total: int | None, limit: int, quiet: bool
) -> None:
    label = f"{'Resuming' if size else 'Downloading'} {shown}"
    with (
        open(partial, "ab") as file,
        nullcontext(lambda _: None) if quiet else progress.transfer(label, total) as advance,
    ):
        advance(size)
        while max(size, total or 0) <= limit:
            try:
                block = response.read1(1 << 20)
            except (OSError, http.client.HTTPException) as error:
                raise _Broken(error) from None
            if not block:
                if total is not None and size < total:
                    raise _Broken(f"the connection closed after {size} of {total} bytes")
                return
            size += file.write(block)
            advance(len(block))
    discard(partial)
    raise TooLarge(f"{shown} is larger than a download may be ({limit >> 30} GiB). Check the URL.")
