"""Tokenizers, pretrained models and a user's loose files, each as one record of the store."""

import os
from collections.abc import Callable, Collection

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.config.source import is_repository
from tokenonce.config.tokenizer import Tokenizer
from tokenonce.plan.data.remote import pinned
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Step, Subject
from tokenonce.stages.download import choose
from tokenonce.stages.download.names import folder_key, revision_key
from tokenonce.store.keys import make_key
from tokenonce.store.stamps import known_sha256


def tokenizer_from(plan: Planner, subject: Subject, spec: Tokenizer) -> Json | None:
    """The record of a tokenizer that has `hub` or `path`."""
    recipe = {"make": "tokenizer", "eos_token": spec.eos_token}
    if spec.hub:
        if not is_repository(spec.hub):
            raise UserError(f"{subject}: '{spec.hub}' is no name on the Hub. Write OWNER/NAME, or use `path`.")
        return _from_hub(plan, subject, recipe, spec.hub, spec.revision)
    path = str(spec.path)
    if not os.path.isfile(path):
        return _from_disk(plan, subject, recipe, _chosen(subject, path, choose.tokenizer_files))
    folder, name = os.path.split(path)
    beside = choose.TOKENIZER_SETTINGS if name == "tokenizer.json" else ()
    paths = {"tokenizer.json": path} | {
        other: os.path.join(folder, other) for other in beside if os.path.isfile(os.path.join(folder, other))
    }
    return _from_disk(plan, subject, recipe, paths)


def pretrained(plan: Planner, subject: Subject, name_or_folder: str, revision: str | None) -> Json | None:
    """A record whose folder has a model's configuration and its weights."""
    recipe = {"make": "model"}
    if _is_local(name_or_folder):
        return _from_disk(plan, subject, recipe, _chosen(subject, name_or_folder, choose.model_files))
    return _from_hub(plan, subject, recipe, name_or_folder, revision or "main")


def pretrained_tokenizer(plan: Planner, subject: Subject, name_or_folder: str, revision: str | None) -> Json | None:
    if _is_local(name_or_folder):
        return tokenizer_from(plan, subject, Tokenizer(path=name_or_folder))
    return tokenizer_from(plan, subject, Tokenizer(hub=name_or_folder, revision=revision or "main"))


def local_files(plan: Planner, subject: Subject, paths: list[str]) -> Json | None:
    """A record whose folder has a copy of each file, under its base name."""
    named: dict[str, str] = {}
    for path in paths:
        if not os.path.isfile(path):
            raise UserError(f"{subject}: there is no file {os.path.abspath(path)}. Correct the path.")
        other = named.setdefault(os.path.basename(path), path)
        if other != path:
            raise UserError(f"{subject}: {other} and {path} would share a folder under one name. Rename one.")
    return _from_disk(plan, subject, {"make": "copy"}, named)


def _is_local(name: str) -> bool:
    owner, slash, _ = name.partition("/")
    return os.path.exists(name) or not is_repository(name) or bool(slash and os.path.isdir(owner))


def _chosen(subject: Subject, folder: str, pick: Callable[[Collection[str], str], list[str]]) -> dict[str, str]:
    if not os.path.isdir(folder):
        raise UserError(f"{subject}: there is no folder {os.path.abspath(folder)}. Correct the path.")
    try:
        names = pick([entry.name for entry in os.scandir(folder) if entry.is_file()], folder)
    except PermissionError:
        raise UserError(f"{subject}: you may not read {folder}. Ask its owner for access.") from None
    except UserError as error:
        raise UserError(f"{subject}: {error}") from None
    return {name: os.path.join(folder, name) for name in names}


def _from_hub(plan: Planner, subject: Subject, recipe: Json, repo: str, revision: str) -> Json | None:
    asked = make_key("ask", recipe, repo, revision)
    commit = pinned(plan, revision_key("model", repo, revision), asked)
    record = _finished(plan, recipe, [repo, commit]) if commit else None
    if not record:
        item = {"do": "hub folder", "recipe": recipe, "repo": repo, "revision": revision, "pinned": commit}
        plan.want(Step("download", subject), {"key": asked, **item})
    return record


def _from_disk(plan: Planner, subject: Subject, recipe: Json, paths: dict[str, str]) -> Json | None:
    paths = {name: os.path.abspath(path) for name, path in paths.items()}
    asked = make_key("ask", recipe, paths)
    hashes = {name: known_sha256(plan.ledger, path) for name, path in paths.items()}
    known = all(hashes.values()) and not plan.forced("download", asked)
    record = _finished(plan, recipe, hashes) if known else None
    if not record:
        item = {"do": "local folder", "recipe": recipe, "paths": paths}
        plan.want(Step("download", subject), {"key": asked, **item}, size=sum(map(os.path.getsize, paths.values())))
    return record


def _finished(plan: Planner, recipe: Json, origin: object) -> Json | None:
    return plan.finished("tokenizer" if recipe["make"] == "tokenizer" else "folder", folder_key(recipe, origin))
