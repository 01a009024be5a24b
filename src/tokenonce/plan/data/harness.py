"""The requests of a task that the harness defines: its definition first, then the files of its data."""

from __future__ import annotations

import glob
import os
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenonce.config.base import Invalid
from tokenonce.config.errors import UserError
from tokenonce.config.extras import require_extra
from tokenonce.config.hub import is_repository
from tokenonce.config.source import Location
from tokenonce.config.units import as_list
from tokenonce.plan.data import remote
from tokenonce.plan.data.folders import local_files
from tokenonce.plan.data.hub import subset_files
from tokenonce.plan.data.local import has_needs_made
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import files_key, make_key
from tokenonce.store.records import DefinitionRecord, Files, HarnessRecipe, ItemsRecord, Load, StoredFile

if TYPE_CHECKING:
    from tokenonce.data.harness.loading import Supply
    from tokenonce.stages.download.items import DefinitionItem
    from tokenonce.stages.read_task.harness import HarnessItem

MOST_FILES = 2000  # in a folder of the user's
_FORMATS = ("json", "csv", "parquet", "arrow", "text")  # what `load_dataset` takes in place of a repository
_OWN_FILES = "Give its data as files of your own, under `splits`."


def harness_items(plan: Planner, name: str) -> ItemsRecord | None:
    subject, spec = Subject("task", name), plan.config.tasks[name]
    require_extra("harness", "lm_eval", f"{subject}: `harness`")
    release = version("lm_eval")
    include = _folder(plan, subject, spec.include) if has_needs_made(plan, subject, spec) else None
    definition = None if include is None else _definition(plan, subject, include, release)
    found = [_supply(plan, subject, load, definition["loads"]) for load in definition["loads"]] if definition else []
    supplies = [supply for supply in found if supply]
    if include is None or definition is None or len(supplies) < len(found):
        plan.later(Step("read_task", subject))
        return None
    recipe: HarnessRecipe = {
        "name": str(spec.harness),
        "release": release,
        "include": include,
        "task_files": definition["task_files"],
        "loads": definition["loads"],
        "shots": spec.shots,
        "limit": spec.limit,
        "chat": spec.chat,
    }
    contents = [(files_key(supply["files"]), supply["data_files"]) for supply in supplies]
    key = make_key("requests", definition["key"], spec.keyed("shots", "limit", "chat"), contents)
    if not (record := plan.finished("items", key, "read_task")):
        item: HarnessItem = {"key": key, "recipe": recipe, "supplies": supplies}
        plan.want(Step("read_task", subject), item)
    return record


def _definition(plan: Planner, subject: Subject, include: Files, release: str) -> DefinitionRecord | None:
    name = str(plan.config.tasks[subject.name].harness)
    key = make_key("definition", release, name, files_key(include))
    if not (record := plan.finished("definition", key, "download")):
        item: DefinitionItem = {"key": key, "do": "definition", "name": name, "release": release, "include": include}
        plan.want(Step("download", subject), item)
    return record


def _supply(plan: Planner, subject: Subject, load: Load, loads: list[Load]) -> Supply | None:
    spec, path, named = plan.config.tasks[subject.name], load["path"], load["options"].get("data_files")
    if spec.splits and len({(other["path"], other["name"]) for other in loads}) > 1:
        raise UserError(
            f"{subject}: {spec.harness} reads {len(loads):,} sets of data, and `splits` stands for one. Name one of "
            "its members under `harness`."
        )
    if not spec.splits and (load["options"].get("data_dir") or (path in _FORMATS and not named)):
        raise UserError(
            f"{subject}: its data is named by `data_dir`, or not at all. Name each file under `data_files`."
        )
    by_split = None
    if spec.splits or path in _FORMATS:
        listed: dict[str, Any] = spec.splits or (named if isinstance(named, dict) else {"train": named or []})
        found = {split: _listed(plan, subject, split, as_list(places)) for split, places in listed.items()}
        files = {name: file for of_split in found.values() for name, file in of_split.items()}
        by_split = {split: list(of_split) for split, of_split in found.items()}
    elif os.path.isdir(path):
        files = {"": None} if (stored := _folder(plan, subject, path)) is None else dict(stored)
    elif is_repository(path):
        revision = spec.revision if spec.keyed("revision") else load["options"].get("revision", "main")
        patterns = [
            glob for globs in (named.values() if isinstance(named, dict) else [named or []]) for glob in as_list(globs)
        ]
        wanted = subset_files(
            plan, subject, Location(hub=path, subset=load["name"], files=tuple(patterns), revision=revision)
        )
        files = {"": None} if wanted is None else {file.address: _fetched(plan, subject, file) for file in wanted}
    else:
        raise UserError(f"{subject}: its data, {path}, is neither a folder nor a name on the Hub. {_OWN_FILES}")
    there = {name: file for name, file in files.items() if file}
    if len(there) < len(files):
        return None
    return {"load": load, "files": there, "data_files": by_split, "replaces": bool(spec.splits)}


def _listed(plan: Planner, subject: Subject, split: str, places: list[str]) -> dict[str, StoredFile | None]:
    """Local files and URLs, under names that keep only their endings, which tell their formats."""
    files: list[tuple[str, StoredFile | None]] = []
    for place in places:
        if "://" in place:
            try:
                wanted = remote.remote_files(plan, subject, Location(url=(place,)))
            except Invalid:
                raise UserError(
                    f"{subject}: its split '{split}' is at no http, https or s3 address. {_OWN_FILES}"
                ) from None
            files += [("", None)] if wanted is None else [(file.name, _fetched(plan, subject, file)) for file in wanted]
        else:
            paths = [place] if os.path.isfile(place) else sorted(glob.glob(place, recursive=True)) or [place]
            files += [(path, _copy(plan, subject, path)) for path in paths]
    return {
        f"{split}-{number}{''.join(Path(name).suffixes[-2:]).lower()}": file
        for number, (name, file) in enumerate(files)
    }


def _folder(plan: Planner, subject: Subject, folder: str | None) -> Files | None:
    if folder is None:
        return {}
    if not os.path.isdir(folder):
        raise UserError(f"{subject}: there is no folder {os.path.abspath(folder)}. Correct `include`.")
    for own in (plan.store.root, plan.results, plan.ledger.folder):
        if own.resolve().is_relative_to(Path(folder).resolve()):
            raise UserError(f"{subject}: the folder {folder} holds {own}. Give the task's files a folder of their own.")
    names = []
    for name in glob.iglob("**", root_dir=folder, recursive=True):
        if "__pycache__" not in name and os.path.isfile(os.path.join(folder, name)):
            names.append(name)
        if len(names) > MOST_FILES:
            raise UserError(f"{subject}: {folder} has over {MOST_FILES:,} files. Name a folder with only the task's.")
    files = {name: _copy(plan, subject, os.path.join(folder, name)) for name in sorted(names)}
    there = {name: file for name, file in files.items() if file}
    return there if len(there) == len(files) else None


def _copy(plan: Planner, subject: Subject, path: str) -> StoredFile | None:
    record = local_files(plan, subject, [path])
    return record and next(iter(record["files"].values()))


def _fetched(plan: Planner, subject: Subject, file: remote.RemoteFile) -> StoredFile | None:
    raw = remote.fetched(plan, file)
    if raw and plan.store.intact(raw):
        plan.to_read.setdefault(subject, set()).add(raw["files"]["raw"]["sha256"])
        return raw["files"]["raw"]
    remote.fetch(plan, subject, file)
    return None
