"""Which records of a raw file were skipped as it was read, and why. This is kept in the record of its cut."""

import base64
import json
import zlib
from collections.abc import Iterator

from tokenonce.store.records import CutFacts

EXAMPLES = 5  # of each reason
CHUNK = 10_000  # places that are packed together


class SkipLog:
    """It fills in `dropped`, `examples` and, at each `flush`, `places`. It goes on from what they already hold."""

    def __init__(self, made: CutFacts) -> None:
        self._made = made
        self._full: dict[str, list[str]] = {}  # chunks, by reason
        self._open: dict[str, list[str]] = {}  # the places after those
        for reason, count in made["dropped"].items():
            if chunks := made.get("places", {}).get(reason):
                self._full[reason], self._open[reason] = chunks[:-1], list(_unpacked(chunks[-1]))
            elif count <= EXAMPLES:  # or else an older release began this cut, and the rest is not known
                self._full[reason], self._open[reason] = [], made["examples"][reason].copy()

    def add(self, reason: str, where: str) -> None:
        count = self._made["dropped"][reason] = self._made["dropped"].get(reason, 0) + 1
        if count == 1:
            self._full[reason], self._open[reason] = [], []
        if count <= EXAMPLES:
            self._made["examples"].setdefault(reason, []).append(where)
        if (places := self._open.get(reason)) is None:
            return
        if len(places) == CHUNK:
            self._full[reason].append(_packed(places))
            places.clear()
        places.append(where)

    def flush(self) -> None:
        many = [reason for reason in self._open if self._made["dropped"][reason] > EXAMPLES]
        if many:
            self._made["places"] = {reason: [*self._full[reason], _packed(self._open[reason])] for reason in many}


def located_skips(cut: CutFacts) -> dict[str, int]:
    """How many places the record has for each reason: all, or only the examples if it is from an older release."""
    complete = cut.get("places", {})
    return {why: count if why in complete else len(cut["examples"][why]) for why, count in cut["dropped"].items()}


def skipped_places(cut: CutFacts, reason: str) -> Iterator[str]:
    chunks = cut.get("places", {}).get(reason)
    return (place for chunk in chunks for place in _unpacked(chunk)) if chunks else iter(cut["examples"][reason])


def _packed(places: list[str]) -> str:
    """A place that differs from the one before only in its line is given as the step between them."""
    entries: list[str | int] = []
    start_before, line_before = "", None
    for place in places:
        start, line = _parts(place)
        if line is not None and line_before is not None and start == start_before:
            entries.append(line - line_before)
        else:
            entries.append(place)
        start_before, line_before = start, line
    return base64.b64encode(zlib.compress(json.dumps(entries, separators=(",", ":")).encode())).decode()


def _unpacked(chunk: str) -> Iterator[str]:
    start, line = "", None
    for entry in json.loads(zlib.decompress(base64.b64decode(chunk))):
        if isinstance(entry, str):
            start, line = _parts(entry)
            yield entry
        else:
            line += entry
            yield f"{start}{line}"


def _parts(place: str) -> tuple[str, int | None]:
    start = place.rstrip("0123456789")
    digits = place[len(start) :]
    return start, int(digits) if 0 < len(digits) < 20 and digits[0] != "0" else None
