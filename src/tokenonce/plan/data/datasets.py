"""A dataset: its sources' shards in an order that depends on content alone, and the selection over them."""

import os
from dataclasses import dataclass

from tokenonce.config.base import Json
from tokenonce.plan.data.exclusions import contamination_by_task, exclusions, expect_exclusions
from tokenonce.plan.data.shards import Tokenized, shards
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner, Subject, once
from tokenonce.store.keys import make_key

SHARD_FACTS = ("files", "dtype", "documents", "tokens", "bytes")


@dataclass
class TokenizedSource:
    name: str
    held_out: bool
    weight: float | None
    as_listed: list[Tokenized]  # in the order of the user's files
    shards: list[Tokenized]  # largest file first: names must not matter
    key: str


@dataclass
class Prepared:
    record: Json
    sources: list[TokenizedSource]  # in the record's order
    tokenizer: Json

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.sources]

    @property
    def weights(self) -> list[float] | None:
        """Shares of the tokens trained on, or None for natural proportions."""
        weights = [source.weight or 0.0 for source in self.sources]
        if sum(map(bool, weights)) < 2:
            return None
        return [round(weight / sum(weights), 12) for weight in weights]

    @property
    def key(self) -> str:
        return make_key("mixture", self.record["key"], self.weights)


@once
def dataset(plan: Planner, name: str) -> Prepared | None:
    subject, spec = Subject("dataset", name), plan.config.datasets[name]
    found = [_tokenized_source(plan, name, source) for source in spec.all_sources]
    sources, tokenizer_record = [source for source in found if source], tokenizer(plan, spec.tokenizer)
    sources.sort(key=lambda source: (-_documents(source.shards), source.key, source.held_out, source.weight or 0))
    excluded = exclusions(plan, name, sources) if len(sources) == len(found) else None
    if len(sources) < len(found):
        expect_exclusions(plan, name)
    if excluded is None or tokenizer_record is None:
        plan.later("assemble", subject)
        return None
    split = {"fraction": spec.validation.fraction, "max_tokens": spec.validation.max_tokens}
    key = make_key(
        "dataset",
        [(source.key, source.held_out) for source in sources],
        tokenizer_record["content"],
        split,
        [(fate, record["key"]) for fate, record in excluded],
    )
    if record := plan.have("assemble", "dataset", key):
        return Prepared(record, sources, tokenizer_record)
    item = {
        **split,
        "tokenizer": tokenizer_record,
        "excluded": {fate: record["files"]["excluded"] for fate, record in excluded},
        "sources": [
            {
                "key": source.key,
                "held_out": source.held_out,
                "shards": [{fact: each.shard[fact] for fact in SHARD_FACTS} for each in source.shards],
            }
            for source in sources
        ],
    }
    plan.want("assemble", subject, key, item)
    return None


def manifest_view(plan: Planner, name: str) -> Json | None:
    prepared = dataset(plan, name)
    if prepared is None:
        return None
    numbers = {id(each): n for n, each in enumerate(each for source in prepared.sources for each in source.shards)}
    by_name = {source.name: source for source in prepared.sources}
    listed = [each for source in plan.config.datasets[name].all_sources for each in by_name[source].as_listed]
    store, folder = plan.store.root.resolve(), (plan.results / "datasets" / name).resolve()
    movable = store.is_relative_to(os.getcwd()) and folder.is_relative_to(os.getcwd())
    return {
        "writer": "manifest:write",
        "key": prepared.key,
        "record": prepared.record["key"],
        "tokenizer": prepared.tokenizer["key"],
        "store": os.path.relpath(store, folder) if movable else str(store),
        "weights": prepared.weights,
        "contamination": contamination_by_task(plan, name, prepared.sources),
        "sources": [
            {"name": source, **corpus(plan, source).funnel(), "examples": corpus(plan, source).examples()}
            for source in prepared.names
        ],
        "shards": [(numbers[id(each)], *each.piece.provenance) for each in listed],
    }


def _tokenized_source(plan: Planner, dataset_name: str, name: str) -> TokenizedSource | None:
    spec = plan.config.datasets[dataset_name]
    files = shards(plan, name, spec.tokenizer)
    if files is None:
        return None
    by_content = [each for file in sorted(files, key=lambda f: (-_documents(f), _hashes(f))) for each in file]
    as_listed, key = [each for file in files for each in file], make_key("shards", _hashes(by_content))
    return TokenizedSource(name, name in spec.validation.sources, spec.sources.get(name), as_listed, by_content, key)


def _documents(some_shards: list[Tokenized]) -> int:
    return sum(each.shard["documents"] for each in some_shards)


def _hashes(some_shards: list[Tokenized]) -> list[str]:
    return [each.shard["files"][name]["sha256"] for each in some_shards for name in ("tokens", "index")]
