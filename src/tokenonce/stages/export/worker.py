"""The `export` job: one dataset in one format, whole or not at all."""

import errno
import importlib
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.export.documents import Chunk, chunks
from tokenonce.stages.export.output import Output, Part
from tokenonce.stages.export.view import ExportView
from tokenonce.store.files import remove, sync, view_stamp, write_json, write_text
from tokenonce.store.records import SPLITS, SplitName


class Item(JobItem):
    path: str  # the folder, as the user knows it
    view: ExportView


def open_worker(job: Job) -> Worker:
    return partial(_export, job)


def _export(job: Job, item: Item) -> None:
    folder = Path(item["view"]["folder"])
    draft = folder.with_name(f".{folder.name}.tmp")  # a fixed name, so that what a killed job left is cleared
    # The old export goes first: it is out of date, and there may be no room for both.
    for old in (view_stamp(folder), folder, draft):
        remove(old)
    try:
        lines = _write(job, item["view"], draft, folder)
        draft.rename(folder)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(
                f"the disk or the quota of {folder.parent} is full. An export is a copy of all tokens: make room, "
                "or set `results` to another disk."
            ) from None
        raise
    finally:
        remove(draft)
    write_text(view_stamp(folder), item["key"])
    job.say(f"exported as {folder.name}. The lines for its trainer are in {Path(item['path']) / lines}.")


def _write(job: Job, view: ExportView, draft: Path, folder: Path) -> str:
    record, tokenizer = job.store.record("dataset", view["record"]), job.store.record("tokenizer", view["tokenizer"])
    assert record and tokenizer

    def counted_chunks(shards: list[int], split: SplitName) -> Iterator[Chunk]:
        for chunk in chunks(job.store, record, shards, split, tokenizer["vocab_size"], view["dtype"]):
            yield chunk
            job.progress.advance(chunk.ids.nbytes)

    parts = []
    for split in SPLITS:
        for source in view["sources"]:
            size, weight = record["sources"][source["number"]][split], source["weight"] if split == "train" else None
            if size["tokens"]:
                read = partial(counted_chunks, source["shards"], split)
                parts.append(Part(split, source["name"], size["documents"], size["tokens"], weight, read))
    job.progress.expect(sum(part.tokens for part in parts) * np.dtype(view["dtype"]).itemsize)
    output = Output(job.store, view, draft, folder, view["dtype"], tokenizer, parts, job.say)
    for name, file in tokenizer["files"].items():
        shutil.copyfile(job.store.path(file), output.new(f"tokenizer/{name}"))
    lines: str = importlib.import_module(f"tokenonce.stages.export.{view['format']}").write(output)
    files = sorted(path for path in draft.rglob("*") if path.is_file())
    for path in files:
        sync(path)
    facts = {
        **{fact: view[fact] for fact in ("format", "key", "dtype")},
        **{fact: tokenizer[fact] for fact in ("vocab_size", "eos_id")},
        "parts": [
            {fact: getattr(part, fact) for fact in ("split", "source", "documents", "tokens", "weight")}
            for part in parts
        ],
        "files": {path.relative_to(draft).as_posix(): path.stat().st_size for path in files},
    }
    write_json(draft / "export.json", facts, indent=1)
    return lines
