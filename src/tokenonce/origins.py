"""Where in its raw file each document of a piece was. This stays outside the piece, and so outside its key."""

import bisect
import gzip
import json
from array import array
from itertools import pairwise

from tokenonce.files import FORMAT_VERSION, check_version
from tokenonce.keys import Json
from tokenonce.store import Store


class Origins:
    def __init__(self) -> None:
        self._members: list[tuple[int, str]] = []  # the position at which each member of an archive starts
        self._member = ""
        self._lines = array("q")

    def add(self, member: str, line: int) -> None:
        if member != self._member:
            self._member = member
            self._members.append((len(self._lines), member))
        self._lines.append(line)

    def keep(self, store: Store) -> Json | None:
        """None for documents on consecutive lines, where the piece's `first_line` tells all."""
        if not self._members and self._lines == array("q", range(self._lines[0], self._lines[0] + len(self._lines))):
            return None
        steps = [after - before for before, after in pairwise(self._lines)]
        with store.draft() as draft:
            text = json.dumps({"version": FORMAT_VERSION, "members": self._members, "steps": steps})
            draft.write_bytes(gzip.compress(text.encode(), compresslevel=1, mtime=0))
            return store.keep(draft, ".json.gz")


def origin(store: Store, cut: Json, piece: int, position: int) -> tuple[str, int]:
    """The archive member, if any, and the line of a document."""
    first_line, file = cut["pieces"][piece]["first_line"], cut["files"].get(f"{piece}.origins")
    if file is None:
        return "", first_line + position
    origins = check_version(json.loads(gzip.decompress(store.path(file).read_bytes())), store.path(file))
    member = bisect.bisect_right(origins["members"], position, key=lambda start: start[0])
    return origins["members"][member - 1][1] if member else "", first_line + sum(origins["steps"][:position])
