"""A dataset's `manifest.json`."""

from collections.abc import Sequence
from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.data.dataset import Dataset
from tokenonce.data.losses import source_losses
from tokenonce.job.job import Job
from tokenonce.stages.publish.views import ManifestSource, ManifestView
from tokenonce.store.files import write_json
from tokenonce.store.records import SPLITS


def write(job: Job, view: ManifestView, target: Path) -> None:
    record, tokenizer = job.store.record("dataset", view["record"]), job.store.record("tokenizer", view["tokenizer"])
    assert record and tokenizer
    weights: Sequence[float | None] = view["weights"] or [None] * len(view["sources"])
    dataset = Dataset(job.store, record)
    sources = [_source(dataset, number, funnel, weights[number]) for number, funnel in enumerate(view["sources"])]
    shards = []
    for number, file, cut, piece, clean in view["shards"]:
        shard = record["shards"][number]
        shards.append(
            {
                "path": f"{view['store']}/{shard['files']['tokens']['path']}",
                "sha256": shard["files"]["tokens"]["sha256"],
                **{fact: shard[fact] for fact in ("dtype", "documents", "tokens", "number")},
                "source": sources[shard["source"]]["name"],
                "origin": {"file": file, "cut": cut, "piece": piece, "clean": clean},
            }
        )
    totals: Json = {
        split: {fact: sum(source[split][fact] for source in sources) for fact in ("documents", "tokens", "bytes")}
        for split in SPLITS
    }
    manifest = {
        "key": view["key"],
        "documents": sum(source["documents"] for source in sources),
        "tokens": sum(total["tokens"] for total in totals.values()),
        **totals,
        "tokenizer": {fact: tokenizer[fact] for fact in ("key", "content", "vocab_size", "eos_id", "start_id")},
        "store": view["store"],
        "record": view["record"],
        "sources": sources,
        "contamination": view["contamination"],
        "unknown": view.get("unknown", {}),
        "duplicates": view.get("duplicates"),
        "shards": shards,
    }
    write_json(target, manifest, indent=1)


def _source(dataset: Dataset, number: int, funnel: ManifestSource, weight: float | None) -> Json:
    selected, losses = dataset.sources[number], source_losses(dataset, number, funnel)
    return {
        "name": funnel["name"],
        "weight": weight,
        "read": funnel["read"],
        "dropped": {reason: loss["documents"] for reason, loss in losses["lost"].items()},
        **losses,
        "examples": funnel["examples"],
        "documents": selected["documents"],
        **{split: selected[split] for split in SPLITS},
    }
