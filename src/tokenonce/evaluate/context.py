"""The `measure_context` job: how many tokens a model takes, found on a CPU so that tasks are checked against it."""

from tokenonce.keys import Json
from tokenonce.model.build import configure, context_length, skeleton
from tokenonce.model.scorer import DEFAULT_CONTEXT, load_scorer
from tokenonce.task import Task


def run(task: Task, item: Json) -> None:
    origin = item["model"]
    if "factory" in origin:
        context = load_scorer(task.store, origin).context()
    else:
        model = skeleton(configure(task.store, origin), origin["objective"])
        context = context_length(model) or origin.get("length") or DEFAULT_CONTEXT
    task.store.commit("context", item["key"], {}, context=context)
