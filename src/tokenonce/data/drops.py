"""Which documents of a piece were dropped, and why. This is kept in the piece's record, so that it takes no file."""

import base64
import struct
import zlib
from array import array
from collections import defaultdict
from itertools import accumulate, pairwise
from typing import NotRequired, TypedDict

from tokenonce.config.base import Json
from tokenonce.store.records import CleanRecord

EXAMPLES = 3  # of each reason in each piece


class Measured(TypedDict):
    """Those of a reason's documents whose size was recorded."""

    documents: int
    bytes: int


class DocumentCounts(TypedDict):
    """A source's documents up to the end of cleaning: read = kept + dropped."""

    read: int
    kept: int
    dropped: dict[str, int]  # by reason
    # Pieces that an older release cleaned have no part in these.
    measured: NotRequired[dict[str, Measured]]  # by reason
    trimmed_bytes: NotRequired[int]  # that cleaning took out of the documents which it kept


class DropLog:
    def __init__(self) -> None:
        self._positions: dict[str, array[int]] = defaultdict(lambda: array("I"))

    def add(self, reason: str, position: int) -> None:
        self._positions[reason].append(position)

    def facts(self) -> Json:
        """For the record."""
        # Two steps may give the same reason, and each goes through a batch from its start.
        found = [(reason, sorted(positions)) for reason, positions in self._positions.items()]
        return {
            "dropped": {reason: len(positions) for reason, positions in found},
            "examples": {reason: positions[:EXAMPLES] for reason, positions in found},
            "positions": {reason: _packed(positions) for reason, positions in found if len(positions) > EXAMPLES},
        }


def located_counts(record: CleanRecord) -> dict[str, int]:
    """How many positions the record has for each reason: all, or only the examples if it is from an older release."""
    if "positions" in record:
        return record["dropped"]
    return {reason: len(positions) for reason, positions in record["examples"].items()}


def dropped_positions(record: CleanRecord, reason: str) -> list[int]:
    packed = record.get("positions", {}).get(reason)
    if packed is None:
        return record["examples"][reason]
    return list(accumulate(step for (step,) in struct.iter_unpack("<I", zlib.decompress(base64.b64decode(packed)))))


def _packed(positions: list[int]) -> str:
    steps = (after - before for before, after in pairwise([0, *positions]))
    return base64.b64encode(zlib.compress(struct.pack(f"<{len(positions)}I", *steps))).decode()
