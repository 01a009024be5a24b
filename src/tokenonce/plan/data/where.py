"""A dataset's `where`: ranges over the stored scores of its shards."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tokenonce.config.errors import UserError
from tokenonce.plan.data.scores import scores
from tokenonce.plan.data.shards import TokenizedSource
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Subject
from tokenonce.store.keys import make_key
from tokenonce.store.records import AppliedRange, DatasetRecord, ScoreSlice

if TYPE_CHECKING:
    from tokenonce.stages.assemble.where import Condition


@dataclass
class Asked:
    name: str  # of the score
    condition: Condition
    key: str  # of the range and the scores, whatever they are called


def conditions(plan: Planner, dataset_name: str, sources: list[TokenizedSource] | None) -> list[Asked] | None:
    """In the order of their keys, once the scores and `sources` are there."""
    spec = plan.config.datasets[dataset_name]
    wanted = {(source, name): scores(plan, source, name) for source, name in spec.selecting_scores}
    if sources is None or not all(wanted.values()):
        return None
    found = []
    for name, ends in spec.where.items():
        slices: list[ScoreSlice | None] = []
        for source in sources:
            of_source = wanted.get((source.name, name))
            slices += [of_source.of(shard.piece) if of_source else None for shard in source.shards]
        condition: Condition = {"range": {"min": ends.min, "max": ends.max, "top": ends.top}, "scores": slices}
        content = [part and (part["file"]["sha256"], part["start"]) for part in slices]
        found.append(Asked(name, condition, make_key("where", condition["range"], content)))
    return sorted(found, key=lambda asked: asked.key)


def review(
    plan: Planner, subject: Subject, names: list[str], record: DatasetRecord, ranges: dict[str, AppliedRange]
) -> None:
    """Warn of documents without a score, and refuse a selection that leaves nothing to train on."""
    emptied = []
    for name, source in zip(names, record["sources"], strict=True):
        unscored, unselected = source.get("unscored", 0), source.get("unselected", 0)
        if unscored:
            plan.tell(
                f"warning: {subject}: {unscored:,} documents of '{name}' lack a score that `where` asks about, and are "
                f"left out. `tokenonce inspect {subject.name} --dropped unscored` shows some."
            )
        if unscored + unselected and not source["train"]["documents"]:
            emptied.append(name)
    if not emptied:
        return
    problem = f"{subject}: `where` leaves nothing of {', '.join(map(repr, emptied))} to train on."
    if any(source["train"]["documents"] for source in record["sources"]):
        return plan.tell(
            f"warning: {problem} Widen it, or name the other sources under a range's `sources`. "
            f"`tokenonce inspect {subject.name}` shows each source's scores."
        )
    seen = "; ".join(
        f"'{name}' lies between {found['seen'][0]:.6g} and {found['seen'][1]:.6g}" for name, found in ranges.items()
    )
    raise UserError(f"{problem} {seen}. Widen it.")
