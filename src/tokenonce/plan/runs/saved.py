"""The form in which a run's model is published: its number type, and its adapter."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING

from tokenonce.config.base import Json
from tokenonce.config.lineage import first_ancestor
from tokenonce.model.headers import header_of
from tokenonce.model.origin import ADAPTER
from tokenonce.plan.planner import Planner
from tokenonce.plan.runs import models
from tokenonce.plan.runs.weights import KnownModel, course
from tokenonce.store.damage import checking
from tokenonce.store.records import Files

if TYPE_CHECKING:
    from tokenonce.stages.publish.views import AdapterView, Rounding

_PRECISIONS = {"F32": "fp32", "BF16": "bf16", "F16": "fp16"}


def rounding(plan: Planner, name: str, model: KnownModel) -> Rounding | None:
    """None if the stored weights are published as they are."""
    asked, kept = plan.config.runs[name].save_precision, list[str]()
    if asked is None:
        return None
    wanted: str = asked
    if asked == "pretrained":
        design = models.design(plan, first_ancestor(plan.config.runs, name))
        wanted, kept = _precision_of(plan, design["weights"] if design else model.origin["weights"])
    if wanted == _precision_of(plan, model.origin["weights"])[0]:
        return None
    return {"precision": wanted, "in_fp32": kept}


def adapter_view(plan: Planner, name: str, model: KnownModel) -> AdapterView | None:
    if not (model.record and ADAPTER in model.record["files"]):
        return None
    files = {ADAPTER.rpartition("/")[2]: model.record["files"][ADAPTER]}
    return {"writer": "run:adapter", "files": files, "config": model.record["adapter"] | _base_of(plan, name)}


def _base_of(plan: Planner, name: str) -> Json:
    """Where peft finds the weights that a run's adapter goes on. An average has no folder unless it is a run itself."""
    run = plan.config.runs[name]
    spec, parent = run.model, str(run.model.run)
    if run.continues:
        return _base_of(plan, parent)
    base = spec.pretrained
    if spec.run and not spec.averages:
        theirs = course(plan, parent) if spec.step else None
        inside = f"steps/{spec.step[0]}/model" if theirs and spec.step[0] < theirs.steps else "model"
        base = str(plan.results / "runs" / parent / inside)
    return {"base_model_name_or_path": base, "revision": spec.keyed("revision").get("revision")}


def _precision_of(plan: Planner, weights: Files) -> tuple[str, list[str]]:
    """That of most of a model's weights, and the tensors that it keeps in fp32 all the same."""
    sizes, in_fp32 = Counter[str](), []
    for file in (file for name, file in weights.items() if name.endswith(".safetensors")):
        try:
            tensors = header_of(plan.store.path(file)).tensors
        except ValueError:
            with checking(plan.store, [file]):
                raise
        for name, entry in tensors.items():
            if precision := _PRECISIONS.get(entry["dtype"]):
                sizes[precision] += math.prod(entry["shape"])
                in_fp32 += [name] * (precision == "fp32")
    most = max(sizes, key=sizes.__getitem__, default="fp32")
    return most, [] if most == "fp32" else sorted(in_fp32)
