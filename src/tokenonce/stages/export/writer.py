"""Writing an export's draft, part by part and shard by shard, from wherever an earlier job got to."""

import importlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

import numpy as np

from tokenonce.config.errors import readable_size
from tokenonce.job.job import Job
from tokenonce.job.savepoint import Savepoint
from tokenonce.stages.export.documents import Chunk, chunks
from tokenonce.stages.export.draft import Draft
from tokenonce.stages.export.output import Output, Part
from tokenonce.stages.export.tokenizer import CONFIG, with_class
from tokenonce.stages.export.view import ExportView
from tokenonce.store.damage import check, lost_record
from tokenonce.store.files import FORMAT_VERSION
from tokenonce.store.records import SPLITS, DatasetRecord


class Position(TypedDict):
    part: int
    shards: int  # this and the next two count what is written of that part
    documents: int
    tokens: int
    sizes: dict[str, int]  # of the draft's files


class Writer:
    def __init__(self, job: Job, view: ExportView, draft: Path, savepoint: Savepoint[Position]) -> None:
        if not (record := job.store.record("dataset", view["record"])):
            raise lost_record(job.store, "dataset", view["record"])
        if not (tokenizer := job.store.record("tokenizer", view["tokenizer"])):
            raise lost_record(job.store, "tokenizer", view["tokenizer"])
        self._checked: set[str] = set()  # by sha256, since each split reads the same files
        at = savepoint.load()
        if at is None or not all(map(Draft(draft, at["sizes"]).holds, at["sizes"])):
            savepoint.clear()
            at = Position(part=0, shards=0, documents=0, tokens=0, sizes={})
        self._job, self._record, self._savepoint, self._at = job, record, savepoint, at
        parts, width = _parts(view, record), np.dtype(view["dtype"]).itemsize
        self._output = Output(job.store, view, record, Draft(draft, at["sizes"]), tokenizer, parts, job.say)
        self._done_bytes = (sum(part.tokens for part in parts[: at["part"]]) + at["tokens"]) * width
        self.lacking_bytes = sum(part.tokens for part in parts) * width - self._done_bytes  # of ids

    def write(self) -> str:
        """Give the name of the file that has the lines to paste."""
        output, at = self._output, self._at
        form = importlib.import_module(f"tokenonce.stages.export.{output.view['format']}")
        self._job.progress.expect(self._done_bytes + self.lacking_bytes, self._done_bytes)
        if self._done_bytes:
            self._job.say(f"the {output.folder.name} export goes on after {readable_size(self._done_bytes)}.")
        with output.draft.writing():
            for part in output.parts[at["part"] :]:
                form.write_part(output, part, self._chunks(part))
                output.draft.sync()
                at.update({"part": at["part"] + 1, "shards": 0, "documents": 0, "tokens": 0})
            for name, file in output.tokenizer["files"].items():
                content = check(output.store, file).read_bytes()
                output.draft.append(f"tokenizer/{name}", with_class(content) if name == CONFIG else content)
            lines: str = form.finish(output)
            _describe(output)
        return lines

    def _chunks(self, part: Part) -> Iterator[Chunk]:
        """The format has written each chunk by the time that it asks for the next."""
        output, at = self._output, self._at
        for shard in part.shards[at["shards"] :]:
            for file in [self._record["files"]["fates"], *self._record["shards"][shard]["files"].values()]:
                if file["sha256"] not in self._checked:
                    check(output.store, file)
                    self._checked.add(file["sha256"])
            before = at["documents"], at["tokens"]
            for chunk in chunks(output, self._record, shard, part.split, before):
                yield chunk
                at["documents"] += len(chunk.lengths)
                at["tokens"] += len(chunk.ids)
                self._job.progress.advance(chunk.ids.nbytes)
            at["shards"] += 1
            if self._savepoint.due:
                output.draft.sync()
                self._savepoint.save(at)


def _parts(view: ExportView, record: DatasetRecord) -> list[Part]:
    parts = []
    for split in SPLITS:
        for source in view["sources"]:
            size, weight = record["sources"][source["number"]][split], source["weight"] if split == "train" else None
            if size["tokens"]:
                parts.append(Part(split, source["name"], size["documents"], size["tokens"], weight, source["shards"]))
    return parts


def _describe(output: Output) -> None:
    facts = {
        "version": FORMAT_VERSION,
        **{fact: output.view[fact] for fact in ("format", "key", "dtype")},
        **{fact: output.tokenizer[fact] for fact in ("vocab_size", "eos_id")},
        "parts": [
            {fact: getattr(part, fact) for fact in ("split", "source", "documents", "tokens", "weight")}
            for part in output.parts
        ],
        "files": dict(sorted(output.draft.sizes.items())),
    }
    output.write_lines("export.json", [json.dumps(facts, indent=1)])
