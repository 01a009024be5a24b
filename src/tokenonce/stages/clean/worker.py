"""The `clean` job: a raw piece in, a cleaned piece out, and a reason for each document that is dropped."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypedDict

from tokenonce.config.base import Json
from tokenonce.config.languages import require_detector
from tokenonce.data.chat.conversation import as_document, conversation_in, is_conversation
from tokenonce.data.drops import DropLog
from tokenonce.data.filters.verdict import EMPTIED, Drop, Judge, Verdict
from tokenonce.data.pieces import read_piece, write_piece
from tokenonce.data.repairs.characters import repair_unicode
from tokenonce.data.repairs.corrections import Steps, corrected_key, corrections_of, first_key_of, recheck_key, touching
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.clean.conversations import apply_step
from tokenonce.store import Store
from tokenonce.store.keys import make_key
from tokenonce.store.records import Piece


class Settings(TypedDict):
    steps: list[tuple[str, Any]]  # each one's name, with its settings or, for a user's own, its UserCode


class Item(JobItem):
    piece: Piece  # If a correction turns out to touch it, its record goes under another key than the item's.


@dataclass
class _Cleaner:
    steps: Steps
    judges: list[tuple[str, Judge]]
    drops: DropLog = field(default_factory=DropLog)
    dropped_bytes: Counter[str] = field(default_factory=Counter)
    seen: int = 0
    touched_by: list[str] = field(default_factory=list)  # corrections

    def clean(self, batch: list[bytes]) -> list[bytes]:
        self.touched_by = touching(batch, self.steps, self.touched_by)
        if is_conversation(batch[0]):  # then all are
            cleaned = self._clean_conversations(batch)
        else:
            cleaned = self._repair(batch) if "unicode" in dict(self.steps) else batch
            cleaned = self._judge(cleaned, batch) if self.judges else cleaned
        self.seen += len(batch)
        return cleaned

    def _repair(self, batch: list[bytes]) -> list[bytes]:
        repaired = list(map(repair_unicode, batch))
        for at, (before, after) in enumerate(zip(batch, repaired, strict=True)):
            if len(after) < len(before) and not after.decode().strip():
                repaired[at] = b""
                self._count("unicode", EMPTIED, batch, at)
        return repaired

    def _judge(self, batch: list[bytes], raw: list[bytes]) -> list[bytes]:
        texts = {at: document.decode() for at, document in enumerate(batch) if document}
        for step, judge in self.judges:
            for at, verdict in zip(list(texts), judge(list(texts.values())), strict=True):
                if isinstance(verdict, str) and verdict and not verdict.isspace():
                    texts[at] = verdict
                else:
                    del texts[at]
                    self._count(step, verdict if isinstance(verdict, Drop) else EMPTIED, raw, at)
        return [texts.get(at, "").encode() for at in range(len(batch))]

    def _clean_conversations(self, batch: list[bytes]) -> list[bytes]:
        kept = dict(enumerate(map(conversation_in, batch)))
        first: list[tuple[str, Judge]] = [("unicode", _repair_texts)] if "unicode" in dict(self.steps) else []
        for step, judge in first + self.judges:
            for at, drop in zip(list(kept), apply_step(step, judge, list(kept.values())), strict=True):
                if drop:
                    del kept[at]
                    self._count(step, drop, batch, at)
        return [as_document(kept[at]) if at in kept else b"" for at in range(len(batch))]

    def _count(self, step: str, drop: Drop, raw: list[bytes], at: int) -> None:
        reason = f"{step}: {drop.reason}"
        self.drops.add(reason, self.seen + at)
        self.dropped_bytes[reason] += len(raw[at])


def _repair_texts(texts: list[str]) -> list[Verdict]:
    return [repair_unicode(text.encode()).decode() for text in texts]


def open_worker(job: Job) -> Worker:
    settings: Settings = job.settings
    require_detector(settings["steps"])  # a node may have another Python than the planner
    built_in = {
        name: _built_in_judge(name, step)
        for name, step in settings["steps"]
        if name != "unicode" and "entry" not in step
    }
    return partial(_clean, job, settings, built_in)


def _clean(job: Job, settings: Settings, built_in: dict[str, Judge], item: Item) -> None:
    store, piece, steps = job.store, item["piece"], settings["steps"]
    first_key = first_key_of(piece["content"], make_key("cleaning", settings))
    check = store.record("recheck", recheck_key(first_key, steps))
    if check and job.may_skip("clean", corrected_key(first_key, check["touched_by"])):
        return
    with _judges(store, settings, built_in) as judges:
        cleaner = _Cleaner(steps, judges)
        if steps:
            piece = write_piece(store, map(cleaner.clean, read_piece(store, piece, job.progress.advance)))
        else:
            job.progress.advance(piece["bytes"])
    facts: Json = {"content": piece["content"], "documents": piece["documents"], "bytes": piece["bytes"]}
    facts |= {**cleaner.drops.facts(), "dropped_bytes": cleaner.dropped_bytes}
    facts["trimmed_bytes"] = item["piece"]["bytes"] - cleaner.dropped_bytes.total() - piece["bytes"]
    facts["corrections"] = [correction.name for correction in corrections_of(steps)]
    key = corrected_key(first_key, cleaner.touched_by) if cleaner.touched_by else item["key"]
    store.commit("clean", key, {"text": piece["file"]}, **facts)
    if cleaner.touched_by:
        store.commit("recheck", recheck_key(first_key, steps), {}, touched_by=cleaner.touched_by)


def _built_in_judge(name: str, settings: Json) -> Judge:
    from tokenonce.data.filters.steps import make_judge  # `minimal` is spared NumPy, which costs more than a piece

    return make_judge(name, settings)


@contextmanager
def _judges(store: Store, settings: Settings, built_in: dict[str, Judge]) -> Iterator[list[tuple[str, Judge]]]:
    """All in their order. A user's own are loaded for this piece alone."""
    steps = [(name, step) for name, step in settings["steps"] if name != "unicode"]
    own = [step for name, step in steps if name not in built_in]
    if not own:
        yield list(built_in.items())
        return
    from tokenonce.stages.clean.custom import custom_judge
    from tokenonce.store.usercode import among_copies

    with among_copies(store, own):
        yield [(name, built_in.get(name) or custom_judge(step)) for name, step in steps]
