"""Which of a dataset's documents are left out as duplicates, or for sharing text with a task."""

from tokenonce.config.base import Json
from tokenonce.job.stages import STAGES
from tokenonce.plan.data.shards import TokenizedSource
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.data.tasks import task_items
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import make_key

Sources = list[TokenizedSource] | None  # None until all of the dataset's shards are there


def exclusions(plan: Planner, dataset_name: str, sources: Sources) -> dict[str, Json] | None:
    """Each fate that the dataset asks for, with the record of the documents that meet it."""
    spec, asked = plan.config.datasets[dataset_name], {}
    if spec.dedup.method != "none":
        asked["DUPLICATE"] = _duplicates(plan, dataset_name, sources)
    if spec.sought_tasks:
        asked["CONTAMINATED"] = _contaminated(plan, dataset_name, sources)
    found = {fate: record for fate, record in asked.items() if record}
    return found if len(found) == len(asked) else None


def contamination_by_task(plan: Planner, dataset_name: str, record: Json | None) -> dict[str, Json]:
    """Each task's matching `documents`, and its items that were `too_short` to look for."""
    if record is None:
        return {}
    counts = zip(_sought_tasks(plan, dataset_name) or (), record["by_task"], record["too_short"], strict=True)
    return {name: {"documents": documents, "too_short": too_short} for name, documents, too_short in counts}


def _duplicates(plan: Planner, dataset_name: str, sources: Sources) -> Json | None:
    step, dedup = Step("dedup", Subject("dataset", dataset_name)), plan.config.datasets[dataset_name].dedup
    if dedup.method == "exact":
        files = sources and [shard.record["files"]["index"] for source in sources for shard in source.shards]
        return _select(plan, step, sources, files, {"bands": None})
    records = _by_shard(plan, "sign", dataset_name, sources)
    files = records and [record["files"]["bands"] for record in records]
    return _select(plan, step, sources, files, {"bands": dedup.bands})


def _contaminated(plan: Planner, dataset_name: str, sources: Sources) -> Json | None:
    step, tasks = Step("decontaminate", Subject("dataset", dataset_name)), _sought_tasks(plan, dataset_name) or {}
    records = _by_shard(plan, "overlap", dataset_name, sources)
    files = records and [record["files"]["matches"] for record in records]
    keyed = {"too_short": records[0]["too_short"] if records else [0] * len(tasks)}
    return _select(plan, step, sources, files if tasks else None, keyed, names=list(tasks))


def _sought_tasks(plan: Planner, dataset_name: str) -> dict[str, Json] | None:
    """The items of the tasks that a dataset names, in the order of their keys, which is that of the counts."""
    asked = {name: task_items(plan, name) for name in plan.config.datasets[dataset_name].sought_tasks}
    found = {name: record for name, record in asked.items() if record}
    return dict(sorted(found.items(), key=lambda pair: pair[1]["key"])) if len(found) == len(asked) else None


def _by_shard(plan: Planner, rule: str, dataset_name: str, sources: Sources) -> list[Json] | None:
    """What `rule` makes of each shard's text, in the dataset's order. Each source goes ahead without the others."""
    asked = {name: _by_piece(plan, name, rule, dataset_name) for name in plan.config.datasets[dataset_name].all_sources}
    found = {name: records for name, records in asked.items() if records is not None}
    if sources is None or len(found) < len(asked):
        return None
    return [found[source.name][shard.piece.text["content"]] for source in sources for shard in source.shards]


@once("source")
def _by_piece(plan: Planner, source: str, rule: str, dataset_name: str) -> dict[str, Json] | None:
    """By the content of each piece. It depends on no tokenizer and no other piece."""
    step, text = Step(rule, Subject("source", source), Subject("dataset", dataset_name)), corpus(plan, source)
    settings, kind = _settings(plan, rule, dataset_name), str(STAGES[rule].kind)
    if settings is None or not text.complete:
        plan.later(step)
        return None
    records, complete, recipe_key = {}, True, make_key(rule, settings)
    for piece in (piece for piece in text.pieces() if piece.text["documents"]):
        key = make_key(kind, piece.text["content"], recipe_key)
        if record := plan.finished(kind, key, rule):
            records[piece.text["content"]] = record
            continue
        complete = False
        if piece.need_text(plan):
            plan.want(step, {"key": key, "piece": piece.text}, settings=settings, size=piece.text["bytes"])
        else:
            plan.later(step)
    return records if complete else None


def _settings(plan: Planner, rule: str, dataset_name: str) -> Json | None:
    spec = plan.config.datasets[dataset_name]
    if rule == "sign":
        return spec.dedup.keyed()
    tasks = _sought_tasks(plan, dataset_name)
    if tasks is None or spec.decontaminate is None:
        return None
    files = [task["files"]["items"] for task in tasks.values()]
    return {"tasks": files, "ngram": spec.decontaminate.ngram, "min_words": spec.decontaminate.min_words}


def _select(
    plan: Planner, step: Step, sources: Sources, files: list[Json] | None, keyed: Json, **unkeyed: object
) -> Json | None:
    """The record that `step` makes from one file for each shard."""
    if sources is None or files is None:
        plan.later(step)
        return None
    sizes = [(source.held_out, shard.record["documents"]) for source in sources for shard in source.shards]
    shards = [
        {"held_out": held_out, "documents": documents, "file": file}
        for (held_out, documents), file in zip(sizes, files, strict=True)
    ]
    kind = str(STAGES[step.rule].kind)
    key = make_key(kind, keyed, [(shard["held_out"], shard["documents"], shard["file"]["sha256"]) for shard in shards])
    record = plan.finished(kind, key, step.rule)
    if record is None:
        plan.want(step, {"key": key, "shards": shards, **keyed, **unkeyed}, size=sum(file["size"] for file in files))
    return record
