"""A dataset's `manifest.json`."""

from collections.abc import Sequence
from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.data.chat.facts import chat_facts
from tokenonce.data.dataset import Dataset
from tokenonce.data.losses import source_losses
from tokenonce.data.score_spread import threshold_of
from tokenonce.job.job import Job
from tokenonce.stages.publish.views import ManifestSource, ManifestView, ShownScores
from tokenonce.store.files import write_json
from tokenonce.store.records import SPLITS


def write(job: Job, view: ManifestView, target: Path) -> None:
    record, tokenizer = job.store.record("dataset", view["record"]), job.store.record("tokenizer", view["tokenizer"])
    assert record and tokenizer
    weights: Sequence[float | None] = view["weights"] or [None] * len(view["sources"])
    dataset = Dataset(job.store, record)
    sources = [_source(dataset, number, funnel, weights[number]) for number, funnel in enumerate(view["sources"])]
    shards: list[Json] = []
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
    _add_scores(view.get("scores", {}), sources, shards)
    totals: Json = {
        split: {fact: sum(source[split][fact] for source in sources) for fact in ("documents", "tokens", "bytes")}
        for split in SPLITS
    }
    if any("chat" in source for source in sources):
        _add_trained(totals, sources)
    manifest = {
        "key": view["key"],
        "documents": sum(source["documents"] for source in sources),
        "tokens": sum(total["tokens"] for total in totals.values()),
        **totals,
        "tokenizer": {fact: tokenizer[fact] for fact in ("key", "content", "vocab_size", "eos_id", "start_id")},
        "store": view["store"],
        "record": view["record"],
        "sources": sources,
        "where": {name: ends for source in sources for name, ends in source.get("where", {}).items()},
        "contamination": view["contamination"],
        "unknown": view.get("unknown", {}),
        "duplicates": view.get("duplicates"),
        "shards": shards,
    }
    write_json(target, manifest, indent=1)


def _add_trained(totals: Json, sources: list[Json]) -> None:
    """Beside conversations, a document of plain text is one example, and all of it is trained."""
    for split in SPLITS:
        amounts = [source[split] for source in sources]
        totals[split]["examples"] = sum(amount.get("examples", amount["documents"]) for amount in amounts)
        totals[split]["trained"] = sum(amount.get("trained", amount["tokens"]) for amount in amounts)


def _add_scores(scores: dict[str, ShownScores], sources: list[Json], shards: list[Json]) -> None:
    by_number = {shard["number"]: shard for shard in shards}
    for source in sources:
        if shown := scores.get(source["name"]):
            source["scores"] = list(shown["slices"])
            source["where"] = {name: threshold_of(applied) for name, applied in shown["where"].items()}
            for at, number in enumerate(shown["shards"]):
                by_number[number]["scores"] = {name: slices[at] for name, slices in shown["slices"].items()}


def _source(dataset: Dataset, number: int, funnel: ManifestSource, weight: float | None) -> Json:
    selected, losses = dataset.sources[number], source_losses(dataset, number, funnel)
    chat = chat_facts(shard for shard in dataset.shards if shard["source"] == number)
    return {
        "name": funnel["name"],
        "weight": weight,
        "read": funnel["read"],
        "dropped": {reason: loss["documents"] for reason, loss in losses["lost"].items()},
        **losses,
        "examples": funnel["examples"],
        "documents": selected["documents"],
        **{split: selected[split] for split in SPLITS},
        **({"chat": chat} if chat else {}),
    }
