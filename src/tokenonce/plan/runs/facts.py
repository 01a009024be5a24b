"""What is told of a finished run: in its model card, the summary and the report."""

from tokenonce.config.base import Json
from tokenonce.config.lineage import dataset_of
from tokenonce.config.run import Model
from tokenonce.plan.planner import Planner, Subject
from tokenonce.plan.runs import models as origins
from tokenonce.plan.runs import run as runs
from tokenonce.plan.runs.gate import data_of, gate
from tokenonce.plan.runs.training import finished_model
from tokenonce.plan.views import show
from tokenonce.store.keys import files_key

RECORDED = ("steps", "tokens", "device", "device_seconds", "ranks", "precision", "versions")


def follow_to_card(plan: Planner, name: str) -> Json | None:
    """As `runs.follow`. The card comes last and apart, so that a new score does not copy the weights again."""
    view = runs.follow(plan, name)
    if view is None:
        return None
    card = {"writer": "report:card", "run": run_facts(plan, name, view["metrics"])}
    return view if show(plan, Subject("run", name), f"runs/{name}/model/README.md", card) else None


def run_facts(plan: Planner, name: str, metrics: Json) -> Json:
    spec, model, data = plan.config.runs[name], finished_model(plan, name, ask=False), data_of(plan, name)
    assert model
    record, settings = model.record or {}, runs.describe(plan, name)
    counted = record or gate(plan, name, trained=True) or {}
    sources = zip(data.names, data.record["sources"], strict=True) if data and spec.train else ()
    return {
        "name": name,
        "key": record.get("key") or files_key(model.origin["weights"]),
        "model": _model_name(spec.model),
        "trained": spec.train is not None,
        "baseline": spec.train is None and not spec.model.parents,
        "factory": "factory" in model.origin,
        "objective": settings["objective"],
        "dataset": dataset_of(plan.config.runs, name),
        "dataset_key": data and data.key,
        "sources": {source: facts["train"]["tokens"] for source, facts in sources if facts["train"]["tokens"]},
        "shares": dict(zip(data.names, data.weights, strict=True)) if data and data.weights else None,
        "tokenizer": origins.tokenizer_key(origins.tokenizer_of(plan, name) or model.origin["tokenizer"]),
        "parameters": counted.get("parameters"),
        **{fact: record.get(fact) for fact in RECORDED},
        "log": record.get("files", {}).get(origins.LOG),
        "settings": {key: value for key, value in settings.items() if key.startswith(("model.", "train."))},
        "metrics": metrics,
    }


def _model_name(spec: Model) -> str:
    if spec.parents:
        return f"average of {', '.join(spec.average)}" if spec.average else f"run {spec.run}"
    return spec.pretrained or spec.factory or f"new {spec.type}"
