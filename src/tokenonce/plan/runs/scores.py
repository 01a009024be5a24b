"""A run's scores. Its tasks are tokenized and checked on a CPU, then scored once for each model and task."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, cast

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.config.lineage import dataset_of, last_training, objective_of
from tokenonce.config.objective import OBJECTIVES, Attention
from tokenonce.data.tasks.room import scoring_room
from tokenonce.model.origin import Origin, objective_in
from tokenonce.plan.data.tasks import task_tokens
from tokenonce.plan.graph import score_steps, task_tokens_step
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.runs import models
from tokenonce.plan.runs.answers import Scores, shown_metrics, task_scores
from tokenonce.plan.runs.checksums import has_checksums
from tokenonce.plan.runs.gate import data_of
from tokenonce.plan.runs.hardware import hardware_of
from tokenonce.plan.runs.reference import has_reference, reference_files, reference_keys
from tokenonce.plan.runs.scoring_fit import ranks_worth, resources_for, scoring_fit
from tokenonce.plan.runs.weights import final_model
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import files_key, make_key
from tokenonce.store.records import ScoreRecord, ScoringFit, TaskTokensRecord, TokenizerFacts

if TYPE_CHECKING:
    from tokenonce.stages import measure_context
    from tokenonce.stages.evaluate.items import Item, RowSettings, Settings, TaskScoreItem, TaskToScore, ValidationItem

_MAY_SET_CONTEXT = re.compile("position|seq|ctx|context")


def ready_tasks(plan: Planner, name: str, gated: bool) -> dict[str, TaskToScore] | None:
    """What the `evaluate` job needs of each of the run's tasks. `gated` says that the model is known to be sound."""
    names = plan.config.runs[name].tasks
    tokenizer = models.tokenizer_of(plan, name)
    tokens = {task: task_tokens(plan, task_tokens_step(plan.config, task, name), tokenizer) for task in names}
    context = _context(plan, name, gated) if names else None
    ready = {
        task: _fitted(plan, name, task, record, tokenizer, context)
        for task, record in tokens.items()
        if record and tokenizer and context
    }
    return ready if len(ready) == len(tokens) else None


def may_score(plan: Planner, name: str, gated: bool) -> bool:
    """Whether the run's tasks are ready, and its missing scores are known to fit any GPU whose memory is stated."""
    return ready_tasks(plan, name, gated) is not None and gated and _fit(plan, name) is not None


@once("run")
def _fit(plan: Planner, name: str) -> ScoringFit | Literal["unchecked"] | None:
    if not hardware_of(plan, name)["memory"]:
        return "unchecked"
    tasks, model = _missing_tasks(plan, name), final_model(plan, name)
    if plan.config.runs[name].snapshots:  # any of them may lack any score
        tasks, model = list((ready_tasks(plan, name, gated=True) or {}).values()), None
    is_validated = _is_validated(plan, name) and not (model and _has(plan, _validation_item(plan, name, model.origin)))
    return scoring_fit(plan, name, tasks, is_validated) if tasks or is_validated else "unchecked"


@once("run")
def _missing_tasks(plan: Planner, name: str) -> list[TaskToScore]:
    tasks, model = (ready_tasks(plan, name, gated=True) or {}).values(), final_model(plan, name)
    return [task for task in tasks if not (model and _has(plan, _task_item(plan, name, model.origin, task)))]


def _has(plan: Planner, item: Item | None) -> bool:
    return bool(item and plan.finished("score", item["key"], "evaluate"))


def scores(plan: Planner, name: str, origin: Origin, tasks: Sequence[str], step: int | None = None) -> Scores | None:
    """The metrics of a run whose checks have passed, or of its snapshot: under "validation", and under each task."""
    ready, using = ready_tasks(plan, name, gated=True) or {}, Subject("step", f"at-{step}") if step else None
    items = {task: _task_item(plan, name, origin, ready[task]) for task in tasks}
    tokens = sum(item["tokens"]["ids"]["size"] // 4 for item in items.values() if not _has(plan, item))
    score = partial(_score, plan, Step("evaluate", Subject("run", name), using), origin, tokens)
    validation = _validation(plan, name, origin, score)
    asked = [task_scores(plan, name, ready[task], score(item)) for task, item in items.items()]
    found = [of_task for of_task in asked if of_task]
    if validation is None or len(found) < len(asked):
        return None
    metrics = {task: of for of_task in found for task, of in of_task.metrics.items()}
    return Scores(validation | metrics, {task: view for of_task in found for task, view in of_task.samples.items()})


def expect_scores(plan: Planner, name: str) -> None:
    if _is_validated(plan, name) or plan.config.runs[name].tasks:
        plan.later(Step("evaluate", Subject("run", name)))
        plan.later(*score_steps(plan.config, name))


def _is_validated(plan: Planner, name: str) -> bool:
    if data := data_of(plan, name):
        return any(source["validation"]["tokens"] for source in data.record["sources"])
    return dataset_of(plan.config.runs, name) is not None


def score_items(plan: Planner, name: str, origin: Origin) -> list[Item]:
    """All that the run is scored on, as far as that is known."""
    tasks = [_task_item(plan, name, origin, task) for task in (ready_tasks(plan, name, gated=True) or {}).values()]
    validation = _validation_item(plan, name, origin)
    return [*tasks, *([validation] if validation else [])]


def _validation_item(plan: Planner, name: str, origin: Origin) -> ValidationItem | None:
    data, tokenizer = data_of(plan, name), models.tokenizer_of(plan, name)
    if not (data and tokenizer):
        return None
    training = last_training(plan.config.runs, name)
    settings = ("packing", "mask_probability", "loss_on")
    layout = {"length": training.sequence_length, **training.keyed(*settings)} if training else {}
    parts: list[object] = [models.content(origin), data.record["key"], models.tokenizer_key(tokenizer), layout]
    if training and has_reference(plan, name):
        parts += [reference_keys(plan, name), training.beta]
    return {
        "key": _key_in_precision(plan, name, make_key("validation", *parts)),
        "type": "validation",
        "dataset": data.record["key"],
        "tokenizer": tokenizer,
        "layout": cast("RowSettings", layout),
    }


def _validation(plan: Planner, name: str, origin: Origin, score: Callable[[Item], ScoreRecord | None]) -> Json | None:
    """The run's metrics under "validation", or none at all if nothing is held out."""
    data, item = data_of(plan, name), _validation_item(plan, name, origin)
    if not _is_validated(plan, name):
        return {}
    if not (data and item):
        plan.later(Step("evaluate", Subject("run", name)))
        return None
    if has_reference(plan, name) and not _has(plan, item):
        reference, training = reference_files(plan, name), last_training(plan.config.runs, name)
        if not (reference and training):
            plan.later(Step("evaluate", Subject("run", name)))
            return None
        item["reference"], item["beta"] = reference, training.beta
    if not (record := score(item)):
        return None
    by_source = {
        source: metrics for source, metrics in sorted(zip(data.names, record["sources"], strict=True)) if metrics
    }
    return {"validation": {**shown_metrics(record), "sources": by_source}}


def _score(plan: Planner, step: Step, origin: Origin, tokens: int, item: Item) -> ScoreRecord | None:
    """A score's record, or else a request for it. A model's missing scores share one job, with so many `tokens`."""
    name, record = step.subject.name, plan.finished("score", item["key"], "evaluate")
    if not record:
        if _is_validated(plan, name) and not has_checksums(plan, name):
            plan.later(step)
            return None
        settings: Settings = {"model": origin, "precision": plan.config.runs[name].score_precision}
        if isinstance(fit := _fit(plan, name), dict):
            settings["gpus"], settings["tokens"] = fit["gpus"], fit["tokens"]
        if (ranks := ranks_worth(plan, name, tokens)) > settings.get("gpus", 1):
            settings["ranks"], settings["gpus_per_node"] = ranks, plan.config.runs[name].resources.gpus_per_node
        gpus = settings.get("ranks") or settings.get("gpus", 1)
        plan.want(step, item, settings=settings, resources=resources_for(plan, name, gpus))
    return record


def _key_in_precision(plan: Planner, name: str, key: str) -> str:
    """`key` is a score's under `auto`, and each other precision has its own. A score that is as good stands in."""
    asked = plan.config.runs[name].score_precision

    def key_in(precision: str) -> str:
        return key if precision == "auto" else make_key("score in", key, precision)

    if plan.forced("evaluate", key_in(asked)) or plan.cache.record("score", key_in(asked)):
        return key_in(asked)
    for other in map(key_in, ("fp32", "bf16") if asked == "auto" else ("auto",)):
        if record := plan.cache.record("score", other):
            made_in = record.get("precision", "fp32")
            if made_in == asked or (asked == "auto" and (made_in == "fp32" or record["device"] != "cpu")):
                return other
    return key_in(asked)


def _task_item(plan: Planner, name: str, origin: Origin, task: TaskToScore) -> TaskScoreItem:
    by_content = {"tokens": files_key(task["tokens"]), "tokenizer": models.tokenizer_key(task["tokenizer"])}
    key = make_key("task score", models.content(origin), {**task, **by_content, "name": None})
    return {"key": _key_in_precision(plan, name, key), **task}


def _context(plan: Planner, name: str, gated: bool) -> int | None:
    subject, design = Subject("run", name), models.design(plan, name)
    training = last_training(plan.config.runs, name)
    if design and training and "factory" in design:
        return training.sequence_length
    if design and gated and (evident := _evident_context(plan, design)):
        return evident
    key = design and make_key("context", models.content(design))
    if key and (record := plan.finished("context", key, "measure_context")):
        return record["context"]
    if design and key and gated:
        item: measure_context.Item = {"key": key, "model": design}
        plan.want(Step("measure_context", subject), item)
    else:
        plan.later(Step("measure_context", subject))
    return None


def _evident_context(plan: Planner, design: Origin) -> int | None:
    """Where the settings leave no doubt, no job has to import torch for it."""
    if any(map(_MAY_SET_CONTEXT.search, design["config"])) or "factory" in design:
        return None
    if "type" in design:  # a new model is made for its sequence length
        return design["length"]
    stored = json.loads(plan.store.path(design["weights"]["config.json"]).read_bytes())
    stated = [stored[name] for name in ("max_position_embeddings", "n_positions") if name in stored]
    # Encoders of RoBERTa's kin have fewer positions than they state, and each part of a larger model states its own.
    encoder = objective_in(design).attention is Attention.BIDIRECTIONAL
    doubtful = encoder or stored.get("is_decoder") or "text_config" in stored
    return stated[0] if len(stated) == 1 and type(stated[0]) is int and stated[0] > 0 and not doubtful else None


def _fitted(
    plan: Planner, name: str, task: str, tokens: TaskTokensRecord, tokenizer: TokenizerFacts, model_context: int
) -> TaskToScore:
    spec, longest = plan.config.tasks[task], tokens["longest"]
    context = min(model_context, spec.max_length or model_context)
    room = scoring_room(tokenizer, OBJECTIVES[objective_of(plan.config.runs, name)], context)
    cure = "Raise the task's `max_length`"
    if context == model_context:
        cure = "Give the model a longer context (for a new one, `sequence_length`)"
    if room < (needed := 1 if spec.type == "perplexity" else longest["tokens"]):
        what = "last word" if spec.type == "last_word" else "choice"
        problem = "has no room for text" if needed == 1 else f"has a {what} of {needed:,} tokens"
        raise UserError(
            f"run '{name}': item {longest['item']:,} of task '{task}' {problem}, and the model can score "
            f"{max(room, 0):,} at once. {cure}{', or leave out the item' * (context == model_context)}."
        )
    if (most := tokens.get("most_generated", 0)) and most >= context:
        raise UserError(
            f"run '{name}': task '{task}' generates up to {most:,} tokens, which leaves no room for a prompt in "
            f"{context:,}. {cure}."
        )
    if (widest := tokens.get("widest", 0)) > context:
        plan.tell(
            f"run '{name}': task '{task}' has inputs of up to {widest:,} tokens, and the model is shown {context:,}. "
            "The longer ones lose their beginning, as in the harness."
        )
    fitted: TaskToScore = {
        "name": task,
        "type": spec.type or "harness",
        "tokens": tokens["files"],
        "tokenizer": tokenizer,
        "context": context,
        "model_context": model_context,
    }
    return {**fitted, "merged_items": tokens["merged_items"]} if spec.harness else fitted
