"""A run's views: its model, its log and its metrics."""

import hashlib
import itertools
import json
from contextlib import suppress
from pathlib import Path

from tokenonce.job.job import Job
from tokenonce.model.headers import header_of
from tokenonce.stages.publish.report.scores import with_errors
from tokenonce.stages.publish.spreadsheet import write_rows
from tokenonce.stages.publish.views import (
    ROUNDED_FROM,
    AdapterView,
    GradedView,
    LogView,
    MetricsView,
    ModelView,
    ScoresView,
    SettingsView,
)
from tokenonce.store import Store
from tokenonce.store.damage import damaged
from tokenonce.store.files import remove, sync, view_stamp, write_json, write_text
from tokenonce.store.keys import file_sha256, files_key
from tokenonce.store.records import Files, StoredFile

_STORED_WITH_WEIGHTS = ("config.json", "generation_config.json", "model.safetensors.index.json")


def model(job: Job, view: ModelView, target: Path) -> None:
    # A factory's own files lie in a folder, and may be safetensors too.
    weights = [name for name in view["files"] if name.endswith(".safetensors") and "/" not in name]
    rounded = {name: view["files"][name] for name in weights if "rounding" in view}
    _copy_all(job.store, {name: file for name, file in view["files"].items() if name not in rounded}, target)
    if rounded:
        from tokenonce.stages.publish.rounding import write_rounded  # only this needs torch

        write_rounded(job.store, rounded, view["rounding"], target)
    if view["factory"]:
        write_json(target / "factory.json", view["factory"], indent=2)


def adapter(job: Job, view: AdapterView, target: Path) -> None:
    _copy_all(job.store, view["files"], target)
    write_text(target / "adapter_config.json", json.dumps(view["config"], indent=2, sort_keys=True) + "\n")


def copy(job: Job, view: LogView | GradedView, target: Path) -> None:
    _copy(job.store, view["file"], target)


def metrics(job: Job, view: MetricsView, target: Path) -> None:
    target.write_text(json.dumps(view["metrics"], indent=2) + "\n", encoding="utf-8")


def scores(job: Job, view: ScoresView, target: Path) -> None:
    rows = (
        (point["step"], point["tokens"], task, name, scored[name])
        for point in view["curve"]
        for task, scored in point["metrics"].items()
        for name in with_errors(scored)
    )
    write_rows(target, ("step", "tokens", "task", "metric", "value"), rows)
    for folder in target.parent.glob("steps/*"):
        if folder.name.isdecimal() and int(folder.name) not in view["snapshots"]:
            _withdraw_snapshot(job, folder)


def _withdraw_snapshot(job: Job, folder: Path) -> None:
    """It may be of the run as that was before a change."""
    spare_only_copy(job, folder / "model", {})
    spare_only_copy(job, folder / "adapter", {})
    for name in ("model", "adapter", "samples", "metrics.json"):
        remove(view_stamp(folder / name))
        remove(folder / name)
    with suppress(OSError):  # whatever else is there is the user's
        folder.rmdir()


def settings(job: Job, view: SettingsView, target: Path) -> None:
    write_json(target, view["settings"], indent=2)


def spare_only_copy(job: Job, folder: Path, new: Files) -> None:
    """Move a model that `new` is about to replace out of its way, unless its weights have another sound copy."""
    weights = {path.name: file_sha256(path) for path in folder.glob("*.safetensors") if path.is_file()}
    if set(weights.values()) <= {file["sha256"] for file in new.values()}:
        return
    if not (_is_stored(job.store, folder, weights) or all(_has_source(job.store, folder / name) for name in weights)):
        places = (folder.with_name(f"{folder.name}.old-{number}") for number in itertools.count(1))
        kept = folder.rename(next(place for place in places if not place.exists()))
        job.say(f"the store does not have the weights that were in {folder}, so they are kept in {kept}.")


def _is_stored(store: Store, folder: Path, weights: dict[str, str]) -> bool:
    """A model's folder in the store is named by the hashes of its files, so it is found without its record."""
    hashes = weights | {name: file_sha256(folder / name) for name in _STORED_WITH_WEIGHTS if (folder / name).is_file()}
    key = files_key({name: {"sha256": sha256} for name, sha256 in hashes.items()})
    with suppress(OSError):
        return all(file_sha256(store.root / "objects" / key[:2] / key / name) == hashes[name] for name in hashes)
    return False


def _has_source(store: Store, path: Path) -> bool:
    """Whether these weights were rounded from some of which the store has a sound copy."""
    with suppress(OSError, ValueError, KeyError):
        key, sha256 = header_of(path).metadata[ROUNDED_FROM].split()
        return file_sha256(store.root / "objects" / key[:2] / key / path.name) == sha256
    return False


def _copy_all(store: Store, files: Files, folder: Path) -> None:
    folder.mkdir()
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        _copy(store, file, folder / name)


def _copy(store: Store, file: StoredFile, target: Path) -> None:
    """What it replaces may be the last sound copy, so it is checked and on the disk first."""
    digest = hashlib.sha256()
    with store.path(file).open("rb") as source, target.open("wb") as copy:
        while data := source.read(1 << 20):
            digest.update(data)
            copy.write(data)
    if digest.hexdigest() != file["sha256"]:
        raise damaged(store, store.path(file))
    sync(target)
