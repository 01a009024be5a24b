"""Where in its raw file each document of a piece was. This stays outside the piece, and so outside its key."""

import bisect
import gzip
import json
from array import array
from itertools import accumulate, pairwise

from tokenonce.store import Store
from tokenonce.store.files import FORMAT_VERSION, check_version
from tokenonce.store.records import CutRecord, StoredFile


class LineNumbers:
    def __init__(self) -> None:
        self._members: list[tuple[int, str]] = []  # the position at which each member of an archive starts
        self._member = ""
        self._lines = array("q")

    def add(self, member: str, line: int) -> None:
        if member != self._member:
            self._member = member
            self._members.append((len(self._lines), member))
        self._lines.append(line)

    def keep(self, store: Store) -> StoredFile | None:
        """None for documents on consecutive lines, where the piece's `first_line` tells all."""
        if not self._members and self._lines == array("q", range(self._lines[0], self._lines[0] + len(self._lines))):
            return None
        steps = [after - before for before, after in pairwise(self._lines)]
        with store.draft() as draft:
            text = json.dumps({"version": FORMAT_VERSION, "members": self._members, "steps": steps})
            draft.write_bytes(gzip.compress(text.encode(), compresslevel=1, mtime=0))
            return store.keep(draft, ".json.gz")


def lines_file(piece: int) -> str:
    """The name that a cut's record gives to what `LineNumbers` kept of a piece."""
    return f"{piece}.origins"


def read_lines(store: Store, cut: CutRecord, piece: int) -> tuple[list[tuple[int, str]], list[int]]:
    """The position at which each member of an archive starts, with its name; and each document's line."""
    facts, file = cut["pieces"][piece], cut["files"].get(lines_file(piece))
    if file is None:
        return [], list(range(facts["first_line"], facts["first_line"] + facts["documents"]))
    stored = check_version(json.loads(gzip.decompress(store.path(file).read_bytes())), store.path(file))
    return stored["members"], list(accumulate(stored["steps"], initial=facts["first_line"]))


def locate(store: Store, cut: CutRecord, piece: int, position: int) -> tuple[str, int]:
    """The archive member, if any, and the line of a document."""
    members, lines = read_lines(store, cut, piece)
    return member_at(members, position), lines[position]


def member_at(members: list[tuple[int, str]], position: int) -> str:
    started = bisect.bisect_right(members, position, key=lambda start: start[0])
    return members[started - 1][1] if started else ""
