"""`keep`: which of a source's downloads and pieces of text nothing needs any more.

What is needed comes from planning the whole config on the side, so a command that asks for one dataset never discards
what another still lacks. Only objects of the store are discarded, and a user's own files are never among those.
"""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.plan.data.datasets import dataset
from tokenonce.plan.data.sources import Corpus, Piece, corpus
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.goals import prepare_everything
from tokenonce.plan.planner import Planner, Subject, once
from tokenonce.store import Store
from tokenonce.store.files import read_json
from tokenonce.store.keys import make_key

# Among a project's needs, `disposable/KEY` says that it needs the record KEY, but not that record's files.
DISPOSABLE = "disposable"
_ON_THE_SIDE = "on the side"


class Held(NamedTuple):
    """An object that a source leads to."""

    file: Json
    record_key: str
    kept: bool  # by the setting
    needed: bool  # by work that is yet to be done


def discard_spare(plan: Planner, name: str, found: Corpus) -> None:
    if _ON_THE_SIDE in plan.memo:
        return
    subject, unkept = Subject("source", name), [each for each in _objects(plan, name, found) if not each.kept]
    for each in unkept:
        plan.used[DISPOSABLE, each.record_key] = {"kind": DISPOSABLE, "key": each.record_key, "files": {}}
    spare = {each.file["sha256"]: each.file["path"] for each in unkept if plan.store.holds(each.file)}
    if not spare:
        return
    try:
        spare = {sha256: path for sha256, path in spare.items() if sha256 not in _in_use(plan)}
    except UserError as error:
        plan.notices.append(f"{subject}: nothing is discarded until this is mended: {error}")
        return
    for folder, used in _other_projects(plan.store):
        if not used.isdisjoint(spare):
            plan.notices.append(f"{subject}: some of its files stay in the store, for the project in {folder}")
            spare = {sha256: path for sha256, path in spare.items() if sha256 not in used}
    if spare:
        paths = sorted(spare.values())
        plan.want("discard", subject, make_key("discard", paths), {"paths": paths})


@once
def _in_use(plan: Planner) -> set[str]:
    """The hashes of the objects that this config keeps or needs."""
    side = replace(plan, work=[], waiting=[], notices=[], to_note={}, used=dict(plan.used), memo={_ON_THE_SIDE: True})
    prepare_everything(side)
    used = set(re.findall(r"[0-9a-f]{64}", repr([work.items for work in side.work])))  # a task may share a download
    for name in plan.config.sources:
        objects = _objects(side, name, corpus(side, name), _more_to_come(side, name))
        used.update(each.file["sha256"] for each in objects if each.kept or each.needed)
    return used


def _more_to_come(plan: Planner, source: str) -> bool:
    """Whether work may yet ask for the source's text that has not asked so far."""
    trained = [name for name, spec in plan.config.tokenizers.items() if spec.train and source in spec.train.sources]
    datasets = {name: spec for name, spec in plan.config.datasets.items() if source in spec.all_sources}
    # These read the text only once all of their shards are there.
    selecting = [name for name, spec in datasets.items() if spec.dedup.method == "near" or spec.decontaminate]
    return (
        not (trained or datasets)  # no tokens stand for the text
        or not all(tokenizer(plan, name) for name in [*trained, *(spec.tokenizer for spec in datasets.values())])
        or not all(dataset(plan, name) for name in selecting)
    )


def _objects(plan: Planner, name: str, found: Corpus, more_to_come: bool = True) -> Iterator[Held]:
    """Of a piece that is needed, only the copy that is furthest along is."""
    source, store = plan.config.sources[name], plan.store

    def lacks_text(piece: Piece) -> bool:
        return (more_to_come or piece.needed) and not (piece.record and store.intact(piece.record))

    for file in found.files:
        cut = file.raw.cut
        to_cut = not cut or any(lacks_text(piece) and not store.holds(piece.raw["file"]) for piece in file.pieces)
        for record in file.raw.fetched:
            yield Held(record["files"]["raw"], record["key"], "raw" in source.keep, to_cut)
        for piece in file.pieces:
            assert cut
            yield Held(piece.raw["file"], cut["key"], source.keeps_all, lacks_text(piece))
            if piece.record:
                yield Held(
                    piece.record["files"]["text"], piece.key, "text" in source.keep, more_to_come or piece.needed
                )


def _other_projects(store: Store) -> Iterator[tuple[str, frozenset[str]]]:
    """The folder of each, and the hashes of the objects that it keeps, or may be working on."""
    for path in (store.root / "projects").glob("*.json"):
        with suppress(FileNotFoundError, ValueError):
            project = _read_project(path, path.stat().st_mtime_ns)
            folder, here = project["folder"], project["host"] == socket.gethostname()
            if folder != os.getcwd() and not (here and _deleted(folder)):
                yield folder, _hashes_used(store, path, path.stat().st_mtime_ns)


def _deleted(folder: str) -> bool:
    try:
        os.stat(folder)
    except OSError as error:
        return isinstance(error, FileNotFoundError)  # someone else's home may be closed to us
    return False


@lru_cache(100)
def _read_project(path: Path, changed: int) -> Json:
    return read_json(path)


@lru_cache(100)
def _hashes_used(store: Store, path: Path, changed: int) -> frozenset[str]:
    project = _read_project(path, changed)
    needs, hashes = set(project["needs"]), set[str]()
    for kind, _, key in (need.partition("/") for need in needs):
        if kind in ("raw", "cut", "clean") and (project["busy_since"] or f"{DISPOSABLE}/{key}" not in needs):
            hashes.update(file["sha256"] for file in (store.record(kind, key) or {"files": {}})["files"].values())
    return frozenset(hashes)
