"""Scores from a field. Pieces hold only text, so the raw file is read once more, and divided as its cut was."""

import math
from array import array
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TypedDict

import numpy as np

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.config.reading import Reading
from tokenonce.data.pieces import has_text
from tokenonce.data.readers import Aside, BadRecord, Bookmark, Page, look_up, read_documents
from tokenonce.data.readers.where import as_number
from tokenonce.data.scores import count_scored, write_scores
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.savepoint import Savepoint
from tokenonce.store import stamps
from tokenonce.store.damage import check
from tokenonce.store.keys import file_sha256
from tokenonce.store.records import Files, StoredFile

_TRUTHS = {"true": 1, "false": 0}  # which CSV has as text


class FieldSettings(TypedDict):
    name: str
    reading: Json  # a Reading, without its defaults


class FieldItem(JobItem):
    name: str  # as the user calls the file
    file: StoredFile | str  # a download, or the path of a local file
    sha256: str
    as_text: bool  # whatever its name says
    documents: list[int]  # of each of its pieces


class SoFar(TypedDict):
    files: Files  # by the number of each piece
    scored: int
    why_missing: str | None  # of the first record that lacks the field
    bookmark: Json


def read_field(job: Job, settings: FieldSettings, item: FieldItem) -> None:
    savepoint, file = Savepoint[SoFar](job, item["key"]), item["file"]
    done = savepoint.load()
    if done is None or not job.store.intact(done):
        done = {"files": {}, "scored": 0, "why_missing": None, "bookmark": {}}
    bookmark = Bookmark(**done["bookmark"])
    path = file if isinstance(file, str) else str(check(job.store, file))

    def hash_of(path: str) -> str:
        return stamps.known_sha256(job.ledger, path) or file_sha256(Path(path))

    with stamps.reading(job.ledger, path, hash_of) if file == path else nullcontext(item["sha256"]) as sha256:
        if sha256 != item["sha256"]:
            raise UserError(f"{item['name']} has changed since it was cut. Run again.")
        numbers = _numbers(job, settings, item, path, bookmark, done)
        for count in item["documents"][len(done["files"]) :]:
            values = np.frombuffer(array("d", islice(numbers, count)))
            if len(values) < count:
                raise UserError(f"{item['name']} now gives fewer documents than its pieces hold. Run with `-R cut`.")
            done["files"][str(len(done["files"]))] = write_scores(job.store, values)
            done["scored"] += count_scored(values)
            if savepoint.due:
                savepoint.save({**done, "bookmark": asdict(bookmark)})
    why_missing = done["why_missing"]
    job.store.commit("document_scores", item["key"], done["files"], scored=done["scored"], why_missing=why_missing)
    savepoint.clear()


def _numbers(
    job: Job, settings: FieldSettings, item: FieldItem, path: str, bookmark: Bookmark, done: SoFar
) -> Iterator[float]:
    reading, aside = (
        Reading.restore(settings["reading"] | {"format": "text"} if item["as_text"] else settings["reading"]),
        Aside(settings["name"]),
    )
    documents = read_documents(path, item["name"], reading, lambda *_: None, job.progress.advance, bookmark, aside)
    for member, line, text in documents:
        if not (type(text) is Page or has_text(text)):
            continue
        try:
            value = look_up(aside.record, aside.field)
            truth = _TRUTHS.get(str(value).strip().lower()) if isinstance(value, bool | str) else None
            yield float(as_number(aside.field, value, "a score needs") if truth is None else truth)
        except (BadRecord, OverflowError) as error:
            problem = f"{', '.join(filter(None, [item['name'], member]))}, line {line}: {error}"
            if getattr(error, "reason", None) != "missing field" and reading.on_error != "skip":
                raise UserError(f"{problem} To count such a document as unscored, set `on_error: skip`.") from None
            done["why_missing"] = done["why_missing"] or problem
            yield math.nan
