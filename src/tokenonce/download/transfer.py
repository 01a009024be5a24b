"""Getting one file's bytes, across cut connections, killed processes and mirrors, and checking them."""

import hashlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import requests

from tokenonce.download.names import public_url
from tokenonce.download.partial import Partial
from tokenonce.download.web import Setback, Unreachable, Web
from tokenonce.errors import UserError
from tokenonce.keys import Json, file_sha256, make_key

BLOCK_BYTES = 1 << 20
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*|<!--.*?-->\s*)*?<(!doctype\s+html|html|head)[\s>]", re.I)


@dataclass(frozen=True)
class Wanted:
    """A file, with whatever is known of it beforehand."""

    name: str
    urls: list[str]  # of the same bytes, in the order in which to try them
    size: int | None = None
    sha256: str | None = None
    git: str | None = None

    @property
    def digest(self) -> str | None:
        return self.sha256 or self.git


def transfer(web: Web, wanted: Wanted, partial: Partial) -> str:
    """Complete `partial` from the first URL that serves the file, and give its sha256."""
    errors: list[UserError] = []
    for url in wanted.urls:
        try:
            return _transfer_checked(web, wanted, url, partial)
        except UserError as error:
            errors.append(error)
            if len(errors) < len(wanted.urls):
                web.say(f"trying the next mirror, after: {error}")
    kind = Unreachable if all(isinstance(error, Unreachable) for error in errors) else UserError
    raise kind("\n  Then, from a mirror: ".join(map(str, errors)))


def checked_sha256(path: Path, wanted: Wanted) -> str | None:
    """A file's sha256, if it is the file that was wanted."""
    if wanted.size not in (None, path.stat().st_size):
        return None
    sha256 = file_sha256(path)
    if wanted.sha256:
        return sha256 if sha256 == wanted.sha256 else None
    return sha256 if not wanted.git or git_hash(path) == wanted.git else None


def git_hash(path: Path) -> str:
    with path.open("rb") as file:
        header = b"blob %d\0" % path.stat().st_size
        return hashlib.file_digest(file, lambda: hashlib.sha1(header, usedforsecurity=False)).hexdigest()


def _transfer_checked(web: Web, wanted: Wanted, url: str, partial: Partial) -> str:
    for _ in range(2):
        in_one_go = _complete(web, wanted, url, partial)
        if sha256 := checked_sha256(partial.path, wanted):
            return sha256
        with partial.path.open("rb") as file:
            start = file.read(4096)
        found = f"{partial.size:,} bytes with sha256 {file_sha256(partial.path)}"
        partial.clear()
        _refuse_web_page(start, wanted, url)
        if in_one_go:  # otherwise the fault may lie in the earlier part
            break
    raise UserError(
        f"{public_url(url)} gave {found}, but its hash should be {wanted.digest}. The file has changed, or a proxy or "
        "a mirror damaged it. If `sha256` is in your config and the new file is the one you want, correct it there."
    )


def _complete(web: Web, wanted: Wanted, url: str, partial: Partial) -> bool:
    """Bring `partial` to the file's end. Say whether a single response gave all of it."""
    failures, furthest = 0, partial.size
    while True:
        try:
            return _append(web, wanted, url, partial)
        except Setback as setback:
            failures = 1 if partial.size > furthest else failures + 1
            furthest = max(furthest, partial.size)
            web.back_off(url, setback, failures)


def _append(web: Web, wanted: Wanted, url: str, partial: Partial) -> bool:
    start = partial.size if partial.version else 0
    # From the last byte that we have, so that the range exists even if the file was complete.
    with web.get(url, {"Range": f"bytes={start - 1}-"} if start else {}) as response:
        first, total = _extent(response)
        decode = _packed_in_transit(response, wanted)
        version = "" if decode else _version(response, total, wanted)
        blocks = _blocks(response, decode)
        if response.status_code == 200:
            blocks = _unless_web_page(blocks, wanted, url, total)
            partial.start_over(version)
        elif first is None or first > start or version != partial.version:
            partial.start_over("")
            raise Setback("the file changed while it was being fetched")
        with partial.path.open("r+b") as file:
            file.seek(first or 0)
            for block in blocks:
                file.write(block)
                file.flush()
    expected = wanted.size if decode or total is None else total
    if expected is not None and partial.size < expected:
        raise Setback(f"the connection was cut after {partial.size:,} of {expected:,} bytes")
    return response.status_code == 200


def _blocks(response: requests.Response, decode: bool) -> Iterator[bytes]:
    # Not `iter_content`, which loses the part of a block that came before a cut.
    while block := response.raw.read1(BLOCK_BYTES, decode_content=decode):
        yield block


def _extent(response: requests.Response) -> tuple[int | None, int | None]:
    """Where the body starts in the file, and the file's size, as far as the server says."""
    if response.status_code == 200:
        length = response.headers.get("Content-Length", "")
        return 0, int(length) if length.isdecimal() else None
    match = re.fullmatch(r"bytes (\d+)-\d+/(?:(\d+)|\*)", response.headers.get("Content-Range", ""))
    return (int(match[1]), int(match[2]) if match[2] else None) if match else (None, None)


def _version(response: requests.Response, total: int | None, wanted: Wanted) -> str:
    """What tells this file from a changed one. A known hash does, from any mirror, since it is checked at the end."""
    marks: Json = {name: response.headers[name] for name in ("ETag", "Last-Modified") if name in response.headers}
    if wanted.digest:
        return wanted.digest[:16]
    return make_key("version", marks.get("ETag") or marks["Last-Modified"], total)[:16] if marks else ""


def _packed_in_transit(response: requests.Response, wanted: Wanted) -> bool:
    """Some servers compress unasked. Others call a .gz file's own compression an encoding."""
    encoding = response.headers.get("Content-Encoding", "identity").lower()
    return encoding != "identity" and not wanted.name.lower().endswith((".gz", ".tgz", ".zst"))


def _unless_web_page(blocks: Iterator[bytes], wanted: Wanted, url: str, total: int | None) -> Iterator[bytes]:
    """Look at the first block at once, so that a login page does not replace what was fetched before."""
    first = next(blocks, b"")
    if not wanted.digest or (wanted.size is not None and total not in (None, wanted.size)):
        _refuse_web_page(first, wanted, url)
    return itertools.chain([first], blocks)


def _refuse_web_page(start: bytes, wanted: Wanted, url: str) -> None:
    if _WEB_PAGE.match(start[:4096]) and not wanted.name.lower().endswith((".html", ".htm", ".xhtml")):
        raise UserError(
            f"{public_url(url)} gave a web page in place of the file: probably a login page, a consent page or a "
            "preview. Use the file's direct URL, or fetch it in a browser and name it under `path`. If the page "
            "itself is your text, give its `sha256`."
        )
