"""The `clean` job: a raw piece in, a cleaned piece out, and a reason for each document that is dropped."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from tokenonce.config.base import Json
from tokenonce.data.pieces import read_piece, write_piece
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.clean.repair import repair_unicode
from tokenonce.stages.clean.verdict import Drop, Judge
from tokenonce.store import Store

EXAMPLES = 3  # of each reason in each piece
EMPTIED = Drop("nothing left")


@dataclass
class _Cleaner:
    repairs_unicode: bool
    judges: list[tuple[str, Judge]]
    dropped: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[int]] = field(default_factory=dict)
    seen: int = 0

    def clean(self, batch: list[bytes]) -> list[bytes]:
        cleaned = self._repair(batch) if self.repairs_unicode else batch
        if self.judges:
            cleaned = self._judge(cleaned)
        self.seen += len(batch)
        return cleaned

    def _repair(self, batch: list[bytes]) -> list[bytes]:
        repaired = list(map(repair_unicode, batch))
        for at, (before, after) in enumerate(zip(batch, repaired, strict=True)):
            if len(after) < len(before) and not after.decode().strip():
                repaired[at] = b""
                self._count("unicode", EMPTIED, at)
        return repaired

    def _judge(self, batch: list[bytes]) -> list[bytes]:
        texts = {at: document.decode() for at, document in enumerate(batch) if document}
        for step, judge in self.judges:
            for at, verdict in zip(list(texts), judge(list(texts.values())), strict=True):
                if isinstance(verdict, str) and verdict and not verdict.isspace():
                    texts[at] = verdict
                else:
                    del texts[at]
                    self._count(step, verdict if isinstance(verdict, Drop) else EMPTIED, at)
        return [texts.get(at, "").encode() for at in range(len(batch))]

    def _count(self, step: str, drop: Drop, at: int) -> None:
        reason = f"{step}: {drop.reason}"
        self.dropped[reason] += 1
        if self.dropped[reason] <= EXAMPLES:
            self.examples.setdefault(reason, []).append(self.seen + at)


def open_worker(job: Job) -> Worker:
    return lambda item: run(job, item)


def run(job: Job, item: Json) -> None:
    store, piece, steps = job.store, item["piece"], job.settings["steps"]
    if not job.force and store.finished("clean", item["key"]):
        return
    with _judges(store, steps) as judges:
        cleaner = _Cleaner(any(name == "unicode" for name, _ in steps), judges)
        if steps:
            piece = write_piece(store, map(cleaner.clean, read_piece(store, piece)))
    facts = {name: piece[name] for name in ("content", "documents", "bytes")}
    store.commit(
        "clean", item["key"], {"text": piece["file"]}, **facts, dropped=cleaner.dropped, examples=cleaner.examples
    )


@contextmanager
def _judges(store: Store, steps: list[tuple[str, Json]]) -> Iterator[list[tuple[str, Judge]]]:
    steps = [step for step in steps if step[0] != "unicode"]
    if not steps:  # spare `minimal` the imports: NumPy alone costs more than a small piece
        yield []
        return
    from tokenonce.stages.clean.custom import among_copies, custom_judge
    from tokenonce.stages.clean.steps import make_judge

    own = [settings for _, settings in steps if "entry" in settings]
    with among_copies(store, own) if own else nullcontext():
        yield [(name, custom_judge(step) if step in own else make_judge(name, step)) for name, step in steps]
