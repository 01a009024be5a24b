"""Finding what no project and no running job needs: mark from the files under `projects/`, then sweep."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tokenonce.cli.upkeep.walk import files_under, records
from tokenonce.plan.usage import ProjectFile, read_project
from tokenonce.store import Store
from tokenonce.store.claim import is_claimed
from tokenonce.store.files import remove

CLOCK_SKEW_SECONDS = 600  # between a project's host and the file server
# A store may have been put in a folder that holds other things too. All that tokenonce writes is named by a hash.
_OURS = re.compile(r"[0-9a-f]{24}")


@dataclass(frozen=True)
class Garbage:
    kind: str  # of the record that it is or belongs to, or else the store's folder that it lies in
    path: Path
    size: int


def projects(store: Store) -> dict[Path, ProjectFile]:
    return {
        path: read_project(path) for path in sorted((store.root / "projects").glob("*.json")) if _OURS.match(path.name)
    }


def find_garbage(store: Store, users: Iterable[ProjectFile], also_needed: Iterable[str] = ()) -> list[Garbage]:
    """Records come first in the list, so that an interrupted sweep leaves none without its files."""
    needed, fresh_from = set(also_needed), math.inf
    for project in users:
        needed.update(project["needs"])
        fresh_from = min(fresh_from, (project["busy_since"] or math.inf) - CLOCK_SKEW_SECONDS)

    garbage: list[Garbage] = []

    def discard(kind: str, path: Path) -> bool:
        if not any(map(_OURS.match, path.relative_to(store.root).parts)):
            return False
        with suppress(FileNotFoundError):  # a running job has just moved it
            inside = [file.stat() for file in files_under(path)]
            if max(status.st_mtime for status in [path.stat(), *inside]) < fresh_from:
                garbage.append(Garbage(kind, path, sum(status.st_size for status in inside)))
                return True
        return False

    kept_files: set[str] = set()
    kind_of: dict[str, str] = {}
    for kind, key, record in records(store):
        paths = [file["path"] for file in record["files"].values()] if record else []
        if f"{kind}/{key}" in needed or not discard(kind, Path(store.record_path(kind, key))):
            kept_files.update(paths)
        else:
            kind_of.update(dict.fromkeys(paths, kind))
    for path in files_under(store.root / "objects"):
        if (name := path.relative_to(store.root).as_posix()) not in kept_files:
            discard(kind_of.get(name, "objects"), path)
    for folder in (store.root / "runs").glob("*"):
        if needed.isdisjoint({f"working/{folder.name}", f"run/{folder.name}"}) and not is_claimed(folder):
            discard("runs", folder)
    for place in ("tmp", "partial", "damaged"):
        for path in (store.root / place).glob("*"):
            discard(place, path)
    return garbage


def sweep(store: Store, garbage: Iterable[Garbage]) -> list[Garbage]:
    """Delete, and give what this user may not."""
    refused = []
    for entry in garbage:
        try:
            remove(entry.path)
        except PermissionError:
            refused.append(entry)
        if entry.path.parent.parent.parent == store.root / "objects":  # a tokenizer's or a model's own folder
            with suppress(OSError):
                entry.path.parent.rmdir()
    return refused
