"""From a source's files to pieces of cleaned text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from tokenonce.plan.data import remote
from tokenonce.plan.data.cleaned import find_cleaned, want_cleaned
from tokenonce.plan.data.cleaning import cleaning_settings, review
from tokenonce.plan.data.extracted import Extracted, expect_extraction, find_extracted, review_pages, want_extracted
from tokenonce.plan.data.limit import Taken, take
from tokenonce.plan.data.local import counted_files, has_needs_made, present_files
from tokenonce.plan.data.outcome import review_files, review_reading, warn_of_comparisons
from tokenonce.plan.data.raw_files import RawFile, Turn
from tokenonce.plan.data.turns import next_turn
from tokenonce.plan.data.url_lists import warn_of_a_list_as_text
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import make_key
from tokenonce.store.records import CleanRecord, CutRecord, raw_piece, text_piece
from tokenonce.store.records import Piece as StoredPiece

if TYPE_CHECKING:
    from tokenonce.data.drops import DocumentCounts
    from tokenonce.stages.clean import worker as clean
    from tokenonce.stages.publish.views import DropExample


@dataclass(slots=True)
class Piece:
    file: RawFile
    number: int
    settings: clean.Settings
    extracted: Extracted | None  # if it holds web pages
    key: str = ""  # of its `clean` record. That of web pages is known once they are extracted.
    record: CleanRecord | None = None
    needed: bool = False  # whether any work has asked for its text

    @property
    def raw(self) -> StoredPiece:
        assert self.file.cut
        return raw_piece(self.file.cut, self.number)

    @property
    def text(self) -> StoredPiece:
        """The piece once it is cleaned."""
        assert self.record
        return text_piece(self.record)

    @property
    def uncleaned(self) -> StoredPiece | None:
        """What cleaning starts from."""
        if self.extracted is None:
            return self.raw
        return self.extracted.record and text_piece(self.extracted.record)

    @property
    def provenance(self) -> tuple[str, str, int, str]:
        """What leads back to the raw text: the file's name, its `cut` key, this piece's number and `clean` key."""
        assert self.file.cut
        return self.file.name, self.file.cut["key"], self.number, self.key

    def need_text(self, plan: Planner) -> bool:
        """Whether the cleaned text is there. If not, it is asked for."""
        self.needed = True
        self.file.turn.busy.add(self.file.name)
        if self.record and plan.store.intact(self.record):
            return True
        subject, uncleaned = self.file.subject, self.uncleaned
        if uncleaned and plan.store.holds(uncleaned["file"]):
            want_cleaned(plan, subject, self.settings, self.key, uncleaned)
            self.file.turn.on_their_way.add(self.file.name)
            return False
        plan.later(Step("clean", subject))
        if self.extracted and plan.store.holds(self.raw["file"]):
            want_extracted(plan, subject, self.extracted.key, self.raw)
            self.file.turn.on_their_way.add(self.file.name)
        else:
            self.file.need_cut(plan)
            if self.extracted:
                plan.later(Step("extract", subject))
        return False

    def is_extracted(self, plan: Planner) -> bool:
        """Whether the store has the text of its pages, so that their HTML is not needed."""
        return bool(self.extracted and self.extracted.record and plan.store.intact(self.extracted.record))


@dataclass(slots=True)
class SourceFile:
    raw: RawFile
    pieces: tuple[Piece, ...]

    def drops(self) -> Iterator[tuple[dict[str, int], DropExample]]:
        """The counts by reason of each record that has dropped documents, and the way to its examples."""
        if not (cut := self.raw.cut):
            return
        whole: DropExample = {"file": self.raw.name, "cut": cut["key"], "piece": None, "clean": None}
        if cut["dropped"]:
            yield cut["dropped"], whole
        for piece in self.pieces:
            example: DropExample = {**whole, "piece": piece.number}
            if piece.extracted and (record := piece.extracted.record):
                example["extract"] = piece.extracted.key
                if record["dropped"]:
                    yield record["dropped"], example
            if piece.record and piece.record["dropped"]:
                yield piece.record["dropped"], {**example, "clean": piece.key}

    def shard_leads_to(self, example: DropExample) -> bool:
        """Whether the origin of one of the file's shards says as much."""
        pieces = self.pieces if example["piece"] is None else [self.pieces[example["piece"]]]
        return "extract" not in example and any(piece.record and piece.record["documents"] for piece in pieces)


@dataclass
class Corpus:
    """A source, as far as it is cleaned. Until it is complete, one with `keep` may show only one turn's files."""

    files: list[SourceFile]
    complete: bool

    def pieces(self) -> Iterator[Piece]:
        """Those that are cleaned."""
        return (piece for file in self.files for piece in file.pieces if piece.record)

    @cached_property
    def key(self) -> str:
        """Of the text, whatever its files are called."""
        return make_key("text", sorted(piece.record["content"] for piece in self.pieces() if piece.record))

    def examples(self) -> list[DropExample]:
        """The files and pieces with dropped documents: the first few of each reason, and all that no shard names."""
        shown, examples = Counter[str](), []
        # Without a piece from this release, the manifest stays as an earlier one wrote it.
        lists_all = "measured" in self.funnel()
        for file in self.files:
            for reasons, example in file.drops():
                if any(shown[reason] < 3 for reason in reasons):
                    shown.update(reasons)
                    examples.append(example)
                elif lists_all and not file.shard_leads_to(example):
                    examples.append(example)
        return examples

    def funnel(self) -> DocumentCounts:
        return self._funnel

    @cached_property
    def _funnel(self) -> DocumentCounts:
        kept, dropped, measured, sizes = 0, Counter[str](), Counter[str](), Counter[str]()
        trimmed: list[int | None] = []
        for file in self.files:
            for reasons, _ in file.drops():
                dropped.update(reasons)
            for record in (piece.record for piece in file.pieces if piece.record):
                kept += record["documents"]
                trimmed.append(record.get("trimmed_bytes"))
                if of_piece := record.get("dropped_bytes"):
                    measured.update(record["dropped"])
                    sizes.update(of_piece)
        counts: DocumentCounts = {"read": kept + dropped.total(), "kept": kept, "dropped": dict(dropped)}
        if known := [size for size in trimmed if size is not None]:
            counts["measured"] = {reason: {"documents": measured[reason], "bytes": sizes[reason]} for reason in sizes}
            if len(known) == len(trimmed):
                counts["trimmed_bytes"] = sum(known)
        return counts


@once("source")
def corpus(plan: Planner, name: str) -> Corpus:
    subject, source = Subject("source", name), plan.config.sources[name]
    warn_of_a_list_as_text(plan, subject, source)
    taken = next_turn(plan, subject) or (_local_files if source.path else _remote_files)(plan, subject)
    if taken is None:
        plan.later(Step("cut", subject))
    raw_files, uncut = (taken.counted, taken.uncut) if taken else ([], [])
    if uncut or taken is None:
        expect_extraction(plan, subject, (file.name for file in uncut))
    cleaning = cleaning_settings(plan, name)
    files = [_with_pieces(plan, file, cleaning) for file in raw_files] if cleaning else []
    # Files that are on their way come first, since they count towards `at_once`.
    uncleaned = [piece for file in files for piece in file.pieces if not piece.record]
    for piece in uncleaned:
        piece.need_text(plan)
    for file in uncut:
        file.need_cut(plan)
    if taken and uncut and cleaning and not source.keeps_all:
        plan.carried[subject] = taken.turn
    if taken and not uncut:
        review_files(plan, subject, source, raw_files)
        review_pages(plan, subject, raw_files)
    all_cut = taken is not None and cleaning is not None and not uncut
    if not all_cut:
        warn_of_comparisons(plan, subject, source)
        plan.later(Step("clean", subject))
    found = Corpus(files, all_cut and not uncleaned)
    if found.complete:
        funnel = found.funnel()
        review(plan, name, funnel["read"], funnel["dropped"])
        review_reading(plan, subject, source, funnel["kept"], funnel["dropped"])
    elif not source.keeps_all:
        plan.later(Step("discard", subject))
    return found


def _with_pieces(plan: Planner, file: RawFile, settings: clean.Settings) -> SourceFile:
    pieces = tuple(
        Piece(file, number, settings, find_extracted(plan, file.subject, facts))
        for number, facts in enumerate(file.cut["pieces"] if file.cut else ())
    )
    ready = [piece for piece in pieces if not piece.extracted or piece.extracted.record]
    to_clean = _as_extracted(file, ready) if any(piece.extracted for piece in pieces) else file
    for piece, (key, record) in zip(ready, find_cleaned(plan, to_clean, settings), strict=True):
        piece.key, piece.record = key, record
    return SourceFile(file, pieces)


def _as_extracted(file: RawFile, pieces: list[Piece]) -> RawFile:
    """A file of web pages as cleaning sees it, with the text of these pieces in place of their HTML."""
    assert file.cut
    cut: CutRecord = {**file.cut, "pieces": [], "files": {}}
    for number, piece in enumerate(pieces):
        text = piece.uncleaned
        assert text
        facts = file.cut["pieces"][piece.number]
        cut["pieces"].append(
            facts | {"content": text["content"], "documents": text["documents"], "bytes": text["bytes"]}
        )
        cut["files"][str(number)] = text["file"]
    return replace(file, cut=cut)


def _remote_files(plan: Planner, subject: Subject) -> Taken | None:
    source = plan.config.sources[subject.name]
    downloads = remote.remote_files(plan, subject, source)
    if downloads is None:
        return None
    turn = Turn(source.most_in_flight(len(downloads)))
    turn.files = [RawFile(subject, file.name, turn, download=file) for file in downloads]
    return take(plan, turn, turn.files, source.limit)


def _local_files(plan: Planner, subject: Subject) -> Taken | None:
    source = plan.config.sources[subject.name]
    if not has_needs_made(plan, subject, source):
        return None
    # Files beyond the limit are never read, so they have no hash.
    present = {path: sha256 or "" for path, sha256 in present_files(plan, subject, source).items()}
    turn = Turn(source.most_in_flight(len(present)))

    def take_from(hashes: dict[str, str]) -> Taken:
        turn.files = [RawFile(subject, path, turn, sha256) for path, sha256 in hashes.items()]
        return take(plan, turn, turn.files, source.limit)

    def text_of(path: str, sha256: str) -> object:
        cut = plan.cache.record("cut", RawFile(subject, path, turn).cut_key(plan, sha256))
        return tuple(piece["content"] for piece in cut["pieces"]) if cut else sha256

    taken = take_from(present)
    counted = present if taken.uncut else counted_files(plan, subject, source, present, text_of)
    return taken if len(counted) == len(present) else take_from(counted)
