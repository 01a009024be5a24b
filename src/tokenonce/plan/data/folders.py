"""Tokenizers, pretrained models and a user's loose files, each as one record of the store."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeVar

from tokenonce.config.errors import UserError
from tokenonce.config.hub import is_repository
from tokenonce.config.score import ModelFile
from tokenonce.config.tokenizer import Tokenizer
from tokenonce.data.tokenizers.files import MODEL_FILE, MODEL_NAMES
from tokenonce.plan.data.corrections import UNCHECKED, Doubted, stored_tokenizer
from tokenonce.plan.data.remote import pinned
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Step, Subject
from tokenonce.stages.download import choose
from tokenonce.stages.download.names import folder_key, revision_key
from tokenonce.store.keys import make_key
from tokenonce.store.records import Record, StoredFile, TokenizerRecord
from tokenonce.store.stamps import known_sha256

if TYPE_CHECKING:
    from tokenonce.stages.download.items import HubFolderItem, LocalFolderItem, Recipe


R = TypeVar("R")
Find = Callable[[Planner, str], R | None]  # the finished record with a key


def tokenizer_from(plan: Planner, subject: Subject, spec: Tokenizer) -> TokenizerRecord | Doubted | None:
    """The record of a tokenizer that has `hub` or `path`, or the one that it is being read again for."""
    recipe: Recipe = {"make": "tokenizer", "eos_token": spec.eos_token}
    if spec.bos_token is not None:
        recipe["bos_token"] = spec.bos_token
    if spec.hub:
        if not is_repository(spec.hub):
            raise UserError(f"{subject}: '{spec.hub}' is no name on the Hub. Write OWNER/NAME, or use `path`.")
        return _from_hub(plan, subject, recipe, partial(stored_tokenizer, converted=None), spec.hub, spec.revision)
    path = str(spec.path)
    paths = _with_settings(path) if os.path.isfile(path) else _chosen(subject, path, choose.tokenizer_files)
    converted = any(name.endswith(".model") for name in paths)
    return _from_disk(plan, subject, recipe, partial(stored_tokenizer, converted=converted), paths)


def pretrained(
    plan: Planner,
    subject: Subject,
    name_or_folder: str,
    revision: str | None,
    part: Literal["model", "config", "classifier"] = "model",
) -> Record | None:
    """A record whose folder has a model's configuration and, unless only that is wanted, its weights."""
    recipe: Recipe = {"make": part}
    if _is_local(name_or_folder):
        return _from_disk(plan, subject, recipe, _folder, _chosen(subject, name_or_folder, choose.FILES_OF[part]))
    return _from_hub(plan, subject, recipe, _folder, name_or_folder, revision or "main")


def pretrained_tokenizer(
    plan: Planner, subject: Subject, name_or_folder: str, revision: str | None
) -> TokenizerRecord | None:
    if _is_local(name_or_folder):
        found = tokenizer_from(plan, subject, Tokenizer(path=name_or_folder))
    else:
        found = tokenizer_from(plan, subject, Tokenizer(hub=name_or_folder, revision=revision or "main"))
    return None if isinstance(found, Doubted) else found


def model_file(plan: Planner, subject: Subject, spec: ModelFile) -> StoredFile | None:
    if spec.hub:
        recipe: Recipe = {"make": "copy", "file": str(spec.file)}
        record = _from_hub(plan, subject, recipe, _folder, spec.hub, spec.revision or "main")
    else:
        record = local_files(plan, subject, [str(spec.path)])
    return record and next(iter(record["files"].values()))


def local_files(plan: Planner, subject: Subject, paths: list[str]) -> Record | None:
    """A record whose folder has a copy of each file, under its base name."""
    named: dict[str, str] = {}
    for path in paths:
        if not os.path.isfile(path):
            raise UserError(f"{subject}: there is no file {os.path.abspath(path)}. Correct the path.")
        other = named.setdefault(os.path.basename(path), path)
        if other != path:
            raise UserError(f"{subject}: {other} and {path} would share a folder under one name. Rename one.")
    return _from_disk(plan, subject, {"make": "copy"}, _folder, named)


def _with_settings(path: str) -> dict[str, str]:
    """A tokenizer's one file, and if it has a usual name, the settings that lie beside it."""
    folder, name = os.path.split(path)
    if MODEL_FILE.fullmatch(name):
        kind, beside = "tokenizer.model", (*choose.TOKENIZER_SETTINGS, "config.json") * (name in MODEL_NAMES)
    else:
        kind, beside = "tokenizer.json", choose.TOKENIZER_SETTINGS * (name == "tokenizer.json")
    others = {other: os.path.join(folder, other) for other in beside}
    return {kind: path} | {other: place for other, place in others.items() if os.path.isfile(place)}


def _is_local(name: str) -> bool:
    owner, slash, _ = name.partition("/")
    return os.path.exists(name) or not is_repository(name) or bool(slash and os.path.isdir(owner))


def _chosen(subject: Subject, folder: str, pick: Callable[[Collection[str], str], list[str]]) -> dict[str, str]:
    if not os.path.isdir(folder):
        raise UserError(f"{subject}: there is no folder {os.path.abspath(folder)}. Correct the path.")
    try:
        names = pick([name for name in os.listdir(folder) if os.path.isfile(os.path.join(folder, name))], folder)
    except PermissionError:
        raise UserError(f"{subject}: you may not read {folder}. Ask its owner for access.") from None
    except UserError as error:
        raise UserError(f"{subject}: {error}") from None
    return {name: os.path.join(folder, name) for name in names}


def _from_hub(plan: Planner, subject: Subject, recipe: Recipe, find: Find[R], repo: str, revision: str) -> R | None:
    asked = make_key("ask", recipe, repo, revision)
    commit = pinned(plan, revision_key("model", repo, revision), asked)
    record = find(plan, folder_key(recipe, [repo, commit])) if commit else None
    if not record or isinstance(record, Doubted):
        item: HubFolderItem = {
            "key": asked,
            "do": "hub folder",
            "recipe": recipe,
            "repo": repo,
            "revision": revision,
            "pinned": commit,
        }
        if isinstance(record, Doubted) and record.reason != UNCHECKED:
            item["stored"] = record.record["files"]
        plan.want(Step("download", subject), item)
    return record


def _from_disk(plan: Planner, subject: Subject, recipe: Recipe, find: Find[R], paths: dict[str, str]) -> R | None:
    paths = {name: os.path.abspath(path) for name, path in paths.items()}
    asked = make_key("ask", recipe, paths)
    hashes = {name: known_sha256(plan.ledger, path) for name, path in paths.items()}
    known = all(hashes.values()) and not plan.forced("download", asked)
    record = find(plan, folder_key(recipe, hashes)) if known else None
    if not record or isinstance(record, Doubted):
        item: LocalFolderItem = {"key": asked, "do": "local folder", "recipe": recipe, "paths": paths}
        plan.want(Step("download", subject), item, size=sum(map(os.path.getsize, paths.values())))
    return record


def _folder(plan: Planner, key: str) -> Record | None:
    return plan.finished("folder", key)
