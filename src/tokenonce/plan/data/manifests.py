"""What a dataset's manifest is written from."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tokenonce.plan.data.datasets import dataset
from tokenonce.plan.data.shown_scores import shown_scores
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Subject
from tokenonce.plan.views import show

if TYPE_CHECKING:
    from tokenonce.stages.publish.views import ManifestView


@once("dataset")
def show_manifest(plan: Planner, name: str) -> bool:
    prepared = dataset(plan, name)
    scores = shown_scores(plan, name, prepared)
    if prepared is None or scores is None:
        return False
    by_name = {source.name: source for source in prepared.sources}
    listed = [shard for source in plan.config.datasets[name].all_sources for shard in by_name[source].as_listed]
    store, folder = plan.store.root.resolve(), (plan.results / "datasets" / name).resolve()
    movable = store.is_relative_to(os.getcwd()) and folder.is_relative_to(os.getcwd())
    view: ManifestView = {
        "writer": "manifest:write",
        "key": prepared.key,
        "record": prepared.record["key"],
        "tokenizer": prepared.tokenizer["key"],
        "store": os.path.relpath(store, folder) if movable else str(store),
        "weights": prepared.weights,
        "contamination": prepared.contamination,
        "sources": [
            {"name": source, **corpus(plan, source).funnel(), "examples": corpus(plan, source).examples()}
            for source in prepared.names
        ],
        "shards": [(prepared.number_of(shard), *shard.piece.provenance) for shard in listed],
    }
    if prepared.unknown:
        view["unknown"] = prepared.unknown
    if scores:
        view["scores"] = scores
    if prepared.duplicates and "copy_of" in prepared.duplicates["files"]:
        view["duplicates"] = prepared.duplicates["key"]
    return show(plan, Subject("dataset", name), f"datasets/{name}/manifest.json", view)
