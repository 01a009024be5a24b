"""Which of a dataset's documents are left out as duplicates, or for sharing text with a task."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tokenonce.config.base import Json
from tokenonce.config.dedup import Decontaminate
from tokenonce.plan.data.tasks import task_items
from tokenonce.plan.planner import Planner, Subject
from tokenonce.store.keys import make_key

if TYPE_CHECKING:
    from tokenonce.plan.data.datasets import TokenizedSource


def exclusions(plan: Planner, dataset_name: str, sources: Sequence[TokenizedSource]) -> list[tuple[str, Json]] | None:
    """Each fate that the dataset asks for, with the record of the documents that meet it."""
    subject, spec = Subject("dataset", dataset_name), plan.config.datasets[dataset_name]
    asked = {}
    if spec.dedup.method != "none":
        asked["DUPLICATE"] = _duplicates(plan, subject, sources)
    if spec.decontaminate and spec.decontaminate.tasks:
        asked["CONTAMINATED"] = _contaminated(plan, subject, sources, spec.decontaminate)
    found = [(fate, record) for fate, record in asked.items() if record]
    return found if len(found) == len(asked) else None


def expect_exclusions(plan: Planner, dataset_name: str) -> None:
    """Tell dry runs what will follow once the dataset's shards are there."""
    subject, spec = Subject("dataset", dataset_name), plan.config.datasets[dataset_name]
    rules = {"none": [], "exact": ["dedup"], "near": ["sign", "dedup"]}[spec.dedup.method]
    if spec.decontaminate and spec.decontaminate.tasks:
        rules += ["overlap", "decontaminate"]
        _sought_tasks(plan, dataset_name)  # which need not wait
    for rule in rules:
        plan.later(rule, subject)


def contamination_by_task(plan: Planner, dataset_name: str, sources: Sequence[TokenizedSource]) -> dict[str, Json]:
    """For a finished dataset: each task's matching `documents`, and its items that were `too_short` to look for."""
    record = dict(exclusions(plan, dataset_name, sources) or ()).get("CONTAMINATED")
    if record is None:
        return {}
    counts = zip(_sought_tasks(plan, dataset_name) or (), record["by_task"], record["too_short"], strict=True)
    return {name: {"documents": documents, "too_short": too_short} for name, documents, too_short in counts}


def _duplicates(plan: Planner, subject: Subject, sources: Sequence[TokenizedSource]) -> Json | None:
    dedup = plan.config.datasets[subject.name].dedup
    if dedup.method == "exact":
        files = [each.shard["files"]["index"] for source in sources for each in source.shards]
        return _select(plan, "dedup", "duplicates", subject, _shards(sources, files), {"bands": None})
    records = _by_piece(plan, "sign", "signatures", sources, dedup.keyed())
    if records is None:
        plan.later("dedup", subject)
        return None
    files = [record["files"]["bands"] for record in records]
    return _select(plan, "dedup", "duplicates", subject, _shards(sources, files), {"bands": dedup.bands})


def _contaminated(
    plan: Planner, subject: Subject, sources: Sequence[TokenizedSource], spec: Decontaminate
) -> Json | None:
    tasks, records = _sought_tasks(plan, subject.name), None
    if tasks is None:
        for source in sources:
            plan.later("overlap", Subject("source", source.name))
    else:
        settings = {
            "tasks": [task["files"]["items"] for task in tasks.values()],
            "ngram": spec.ngram,
            "min_words": spec.min_words,
        }
        records = _by_piece(plan, "overlap", "overlap", sources, settings)
    if tasks is None or records is None:
        plan.later("decontaminate", subject)
        return None
    shards = _shards(sources, [record["files"]["matches"] for record in records])
    keyed = {"too_short": records[0]["too_short"] if records else [0] * len(tasks)}
    return _select(plan, "decontaminate", "contaminated", subject, shards, keyed, names=list(tasks))


def _sought_tasks(plan: Planner, dataset_name: str) -> dict[str, Json] | None:
    """The items of the tasks that a dataset names, in the order of their keys, which is that of the counts."""
    spec = plan.config.datasets[dataset_name].decontaminate
    asked = {name: task_items(plan, name) for name in (spec.tasks if spec else ())}
    found = {name: record for name, record in asked.items() if record}
    return dict(sorted(found.items(), key=lambda pair: pair[1]["key"])) if len(found) == len(asked) else None


def _by_piece(
    plan: Planner, rule: str, kind: str, sources: Sequence[TokenizedSource], settings: Json
) -> list[Json] | None:
    """What `rule` makes of each shard's text. It depends on no tokenizer and no other piece."""
    records, complete, recipe_key = [], True, make_key(rule, settings)
    for source in sources:
        subject = Subject("source", source.name)
        for each in source.shards:
            key = make_key(kind, each.text["content"], recipe_key)
            if record := plan.have(rule, kind, key):
                records.append(record)
                continue
            complete = False
            if each.need_text(plan):
                plan.want(rule, subject, key, {"piece": each.text}, settings=settings, size=each.text["bytes"])
            else:
                plan.later(rule, subject)
    return records if complete else None


def _shards(sources: Sequence[TokenizedSource], files: list[Json]) -> list[Json]:
    shards = [(source.held_out, each.shard["documents"]) for source in sources for each in source.shards]
    return [
        {"held_out": held_out, "documents": documents, "file": file}
        for (held_out, documents), file in zip(shards, files, strict=True)
    ]


def _select(
    plan: Planner, rule: str, kind: str, subject: Subject, shards: list[Json], keyed: Json, **unkeyed: object
) -> Json | None:
    key = make_key(kind, keyed, [(shard["held_out"], shard["documents"], shard["file"]["sha256"]) for shard in shards])
    record = plan.have(rule, kind, key)
    if record is None:
        plan.want(rule, subject, key, {"shards": shards, **keyed, **unkeyed})
    return record
