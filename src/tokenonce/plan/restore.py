"""Getting back what a purge has taken from the store, where `results/` has a copy.

The ledger remembers the record, which gives each file's hash. The planner goes by names and sizes, and leaves the
hashing to `publish`. That notes each hash in the ledger, so a file that proved to be no copy is not offered again.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Step
from tokenonce.store.keys import make_key
from tokenonce.store.records import Record, StoredFile
from tokenonce.store.stamps import known_sha256

if TYPE_CHECKING:
    from tokenonce.stages.publish import restore


def remember_record(plan: Planner, record: Record) -> None:
    plan.to_note[f"record:{record['kind']}/{record['key']}"] = record


def last_record(plan: Planner, kind: str, key: str, rule: str | None) -> Record | None:
    """The store's record, whether or not its files are there, or else the one that this project last saw."""
    if rule and plan.forced(rule, key):
        return None
    return plan.record(kind, key) or plan.ledger.get(f"record:{kind}/{key}")


def ask_to_restore(plan: Planner, step: Step, record: Record | None, dispensable: str | None = None) -> bool:
    """Whether there may be copies of all that a record lacks. `step` would make it again, and has to wait if so."""
    if record is None:
        return False
    # A run's own folder comes first. Any other may hold the same files, under a name that it once had.
    runs = sorted(plan.results.glob("runs/*/"), key=lambda folder: folder.name != step.subject.name)
    folders = [folder for run in runs for folder in (*sorted(run.glob("model*")), *sorted(run.glob("adapter*")), run)]
    folders += runs[0].glob(f"steps/{record.get('steps')}/*/") if runs else ()
    folders.append(plan.store.root / "runs" / record["key"])
    copies = {
        name: [str(path) for folder in folders if _may_be(plan, path := folder.absolute() / Path(name).name, file)]
        for name, file in record["files"].items()
        if not plan.store.holds(file)
    }
    if not all(paths for name, paths in copies.items() if name != dispensable):
        return False
    key = make_key("restore", record["kind"], record["key"])
    item: restore.Item = {"key": key, "record": record, "copies": copies, "dispensable": dispensable}
    plan.tell(f"{step.subject}: the store has lost part of it. `{step.rule}` runs only if {plan.results} has no copy.")
    plan.want(Step("publish", step.subject), item)
    plan.later(step)
    return True


def _may_be(plan: Planner, path: Path, file: StoredFile) -> bool:
    with suppress(OSError):
        return os.path.getsize(path) == file["size"] and known_sha256(plan.ledger, str(path)) in (None, file["sha256"])
    return False
