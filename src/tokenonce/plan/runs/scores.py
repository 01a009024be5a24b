"""A run's tasks: tokenized and checked against its model on a CPU, then scored once for each model and task."""

import json
import re
from collections.abc import Callable

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.config.lineage import last_training, objective_of
from tokenonce.config.objective import OBJECTIVES
from tokenonce.plan.data.tasks import task_tokens
from tokenonce.plan.planner import Planner, Subject
from tokenonce.plan.runs import models as origins
from tokenonce.store.keys import files_key, make_key

_MAY_SET_CONTEXT = re.compile("position|seq|ctx|context")


def ready_tasks(plan: Planner, name: str, gated: bool) -> dict[str, Json] | None:
    """What the `evaluate` job needs of each of the run's tasks. `gated` says that the model is known to be sound."""
    names = plan.config.runs[name].evaluate
    tokenizer = origins.tokenizer_of(plan, name)
    tokens = {task: task_tokens(plan, task, tokenizer) for task in names}
    context = _context(plan, name, gated) if names else None
    ready = {
        task: _fitted(plan, name, task, record, tokenizer, context)
        for task, record in tokens.items()
        if record and tokenizer and context
    }
    return ready if len(ready) == len(tokens) else None


def task_scores(plan: Planner, name: str, origin: Json, score: Callable[[str, Json], Json | None]) -> Json | None:
    """The metrics of each of the run's tasks. `score(key, item)` gives a score's record, or else asks for it."""
    ready = ready_tasks(plan, name, gated=True)
    if ready is None:
        plan.later("evaluate", Subject("run", name))
        return None
    records = {task: score(_score_key(origin, item), item) for task, item in ready.items()}
    metrics = {task: record["metrics"] for task, record in records.items() if record}
    return metrics if len(metrics) == len(records) else None


def _score_key(origin: Json, item: Json) -> str:
    by_content = {"tokens": files_key(item["tokens"]), "tokenizer": origins.tokenizer_key(item["tokenizer"])}
    return make_key("task score", origins.content(origin), {**item, **by_content, "name": None})


def _context(plan: Planner, name: str, gated: bool) -> int | None:
    subject, design = Subject("run", name), origins.design(plan, name)
    training = last_training(plan.config.runs, name)
    if design and training and "factory" in design:
        return training.sequence_length
    if design and gated and (evident := _evident_context(plan, design)):
        return evident
    key = design and make_key("context", origins.content(design))
    if key and (record := plan.have("measure_context", "context", key)):
        return int(record["context"])
    if key and gated:
        plan.want("measure_context", subject, key, {"model": design})
    else:
        plan.later("measure_context", subject)
    return None


def _evident_context(plan: Planner, design: Json) -> int | None:
    """Where the settings leave no doubt, no job has to import torch for it."""
    if any(map(_MAY_SET_CONTEXT.search, design["config"])) or "factory" in design:
        return None
    if "type" in design:  # a new model is made for its sequence length
        return design["length"]
    stored = json.loads(plan.store.path(design["weights"]["config.json"]).read_bytes())
    stated = [stored[name] for name in ("max_position_embeddings", "n_positions") if name in stored]
    # RoBERTa's kin have fewer positions than they state, and a model of several parts states each one's own.
    doubtful = design["objective"] == "masked" or stored.get("is_decoder") or "text_config" in stored
    return stated[0] if len(stated) == 1 and type(stated[0]) is int and stated[0] > 0 and not doubtful else None


def _fitted(plan: Planner, name: str, task: str, tokens: Json, tokenizer: Json, model_context: int) -> Json:
    from tokenonce.data.tasks.windows import Framing  # NumPy is slow to import, and most plans have no use for it

    spec, longest = plan.config.tasks[task], tokens["longest"]
    context = min(model_context, spec.max_length or model_context)
    room = Framing(tokenizer, OBJECTIVES[objective_of(plan.config.runs, name)], context).room
    if room < (needed := 1 if spec.type == "perplexity" else longest["tokens"]):
        what = "choice" if spec.type == "multiple_choice" else "last word"
        problem = "has no room for text" if needed == 1 else f"has a {what} of {needed:,} tokens"
        cure = "Raise the task's `max_length`"
        if context == model_context:
            cure = "Give the model a longer context (for a new one, `sequence_length`), or leave out the item"
        raise UserError(
            f"run '{name}': item {longest['item']:,} of task '{task}' {problem}, and the model can score "
            f"{max(room, 0):,} at once. {cure}."
        )
    given = {"name": task, "type": spec.type, "tokens": tokens["files"], "tokenizer": tokenizer}
    return {**given, "context": context, "model_context": model_context}
