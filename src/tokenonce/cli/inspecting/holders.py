"""Where a dataset's dropped documents can be found: in the records of its files and pieces, and in its shards."""

import bisect
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Protocol

import numpy as np

from tokenonce.cli.inspecting.documents import Inspected
from tokenonce.config.base import Json
from tokenonce.data.arrays import map_array
from tokenonce.data.chat.conversation import readable
from tokenonce.data.dataset import Fate
from tokenonce.data.drops import dropped_positions, located_counts
from tokenonce.data.losses import FATES
from tokenonce.data.pieces import PAGE, read_piece
from tokenonce.data.skips import located_skips, skipped_places
from tokenonce.store.records import CleanRecord, CutRecord, Piece, raw_piece, text_piece

Chosen = Mapping[str, Sequence[int]]  # for each reason, the rising numbers of some of a holder's documents

OLD_RECORDS = "An earlier release recorded only the first few of each file or piece. `snakemake -R {rule}` records all."
NO_TEXT = "The store no longer has the text of some of these, as under a source's `keep`. Their places are given."
NO_ORIGINALS = "The store does not say which documents were kept in place of these. `snakemake -R dedup` records that."


class Holder(Protocol):
    @property
    def counts(self) -> Mapping[str, int]:
        """How many documents it can name, by reason."""

    def documents(self, chosen: Chosen, characters: int | None) -> Iterator[Json]: ...


@dataclass
class Search:
    """For the documents of these reasons. `notes` gathers what the user should know of those that it cannot show."""

    inspected: Inspected
    reasons: set[str]
    notes: set[str] = field(default_factory=set)

    def holders(self, source: Json) -> Iterator[Holder]:
        shards, wanted = self.inspected.shards_of(source["name"]), self.reasons & source["dropped"].keys()
        if wanted - FATES.keys():
            yield from self._before_tokens(source, shards)
        if wanted & FATES.keys():
            yield from (_Shard(self, shard) for shard in shards)

    def _before_tokens(self, source: Json, shards: list[int]) -> Iterator[Holder]:
        # A source's `examples` has every file and piece that its shards do not lead to.
        files: dict[tuple[str, str], dict[int, Json]] = {}
        for origin in chain((self.inspected.shards[shard]["origin"] for shard in shards), source["examples"]):
            pieces = files.setdefault((origin["file"], origin["cut"]), {})
            if origin["piece"] is not None:
                pieces.setdefault(origin["piece"], {}).update({k: v for k, v in origin.items() if v is not None})
        for (file, key), pieces in files.items():
            cut = self.inspected.record("cut", key)
            self._note_gaps("cut", cut["dropped"], located_skips(cut))
            yield _File(source["name"], file, cut)
            for number in sorted(pieces):
                yield from self._of_piece(source["name"], pieces[number], cut)

    def _of_piece(self, source: str, origin: Json, cut: CutRecord) -> Iterator[Holder]:
        raw = raw_piece(cut, origin["piece"])
        # An older manifest does not lead to the extracted text of every piece.
        before: Piece | None = None if "pages" in raw and "extract" not in origin else raw
        for rule in (rule for rule in ("extract", "clean") if rule in origin):
            record: CleanRecord = self.inspected.record("extract" if rule == "extract" else "clean", origin[rule])
            self._note_gaps(rule, record["dropped"], located_counts(record))
            yield _Piece(self, source, origin, record, before)
            before = text_piece(record)

    def _note_gaps(self, rule: str, dropped: dict[str, int], located: dict[str, int]) -> None:
        if any(located[reason] < dropped[reason] for reason in self.reasons & dropped.keys()):
            self.notes.add(OLD_RECORDS.format(rule=rule))

    def original(self, shard: int, row: int) -> tuple[int, int] | None:
        """The shard and row of the document that was kept in place of a duplicate."""
        if self._copies is None:
            self.notes.add(NO_ORIGINALS)
            return None
        (excluded, copy_of), shards = self._copies, self.inspected.dataset.shards
        number = np.uint64(shards[shard]["first_document"] + row)
        while (at := np.searchsorted(excluded, number)) < len(excluded) and excluded[at] == number:
            number = copy_of[at]
        shard = bisect.bisect_right(shards, int(number), key=lambda about: about["first_document"]) - 1
        return shard, int(number) - shards[shard]["first_document"]

    @cached_property
    def _copies(self) -> tuple[np.ndarray, np.ndarray] | None:
        store, key = self.inspected.store, self.inspected.manifest.get("duplicates")
        record = store.finished("duplicates", key) if key else None
        if record is None or "copy_of" not in record["files"]:
            return None
        return map_array(store.path(record["files"]["excluded"])), map_array(store.path(record["files"]["copy_of"]))


@dataclass
class _File:
    """Records that were skipped as it was read, and so never became text."""

    source: str
    name: str
    cut: CutRecord

    @property
    def counts(self) -> dict[str, int]:
        return located_skips(self.cut)

    def documents(self, chosen: Chosen, characters: int | None) -> Iterator[Json]:
        for reason, numbers in chosen.items():
            places = enumerate(skipped_places(self.cut, reason))
            for number in numbers:
                where = next(place for at, place in places if at == number)
                line = re.search(r"(?:^| )line (\d+)$", where)
                place = {"file": self.name, "line": int(line[1]) if line else None, "where": where}
                yield {"source": self.source, "reason": reason, **place, "text": ""}


@dataclass
class _Piece:
    search: Search
    source: str
    origin: Json
    record: CleanRecord
    before: Piece | None  # which still has the documents

    @property
    def counts(self) -> dict[str, int]:
        return located_counts(self.record)

    def documents(self, chosen: Chosen, characters: int | None) -> Iterator[Json]:
        inspected, reasons = self.search.inspected, dict[int, str]()
        for reason, numbers in chosen.items():
            positions = dropped_positions(self.record, reason)
            reasons |= {positions[number]: reason for number in numbers}
        if self.before and inspected.store.holds(self.before["file"]):
            texts = enumerate(chain.from_iterable(read_piece(inspected.store, self.before)))
        else:
            texts = enumerate([])
            self.search.notes.add(NO_TEXT)
        for position in sorted(reasons):
            text = readable(next((text for at, text in texts if at == position), b"").removeprefix(PAGE))[:characters]
            place = inspected.place(self.origin, position)
            yield {"source": self.source, "reason": reasons[position], **place, "text": text}


@dataclass
class _Shard:
    search: Search
    number: int

    @property
    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.search.inspected.dataset.fates(self.number), minlength=len(Fate))
        return {reason: int(counts[fate]) for reason, fate in FATES.items() if counts[fate]}

    def documents(self, chosen: Chosen, characters: int | None) -> Iterator[Json]:
        inspected, shard = self.search.inspected, self.number
        for reason, numbers in chosen.items():
            for row in np.flatnonzero(inspected.dataset.fates(shard) == FATES[reason])[numbers].tolist():
                found = {"reason": reason, **inspected.place_of_row(shard, row), **inspected.scores_of_row(shard, row)}
                found["text"] = inspected.text(shard, row, characters)
                if FATES[reason] == Fate.DUPLICATE:
                    found["kept"] = self._kept(row)
                yield found

    def _kept(self, row: int) -> Json | None:
        inspected, kept = self.search.inspected, self.search.original(self.number, row)
        if kept is None:
            return None
        one, other = (inspected.dataset.index(shard)[at] for shard, at in (kept, (self.number, row)))
        exact = bool(one["hash"] == other["hash"] and one["hash_low"] == other["hash_low"])
        place = inspected.place_of_row(*kept)
        return {**place, "fate": inspected.fate(*kept), "exact": exact, "text": inspected.text(*kept)}
