"""A dataset: its sources' shards in an order that depends on content alone, and the selection over them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from tokenonce.plan.data import where
from tokenonce.plan.data.exclusions import contamination_by_task, exclusions
from tokenonce.plan.data.shards import Tokenized, TokenizedSource, tokenized_source
from tokenonce.plan.data.token_warnings import warn_of_control_tokens, warn_of_unknown
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import make_key
from tokenonce.store.records import AppliedRange, DatasetRecord, ExclusionRecord, Shard, TokenizerRecord

if TYPE_CHECKING:
    from tokenonce.stages.assemble import worker as assemble
    from tokenonce.stages.publish.views import Contamination, Unknown


@dataclass
class Prepared:
    record: DatasetRecord
    sources: list[TokenizedSource]  # in the record's order
    tokenizer: TokenizerRecord
    contamination: dict[str, Contamination]  # by task
    duplicates: ExclusionRecord | None
    where: dict[str, AppliedRange]  # by score

    @cached_property
    def shards(self) -> list[Tokenized]:
        """In the record's order."""
        return [shard for source in self.sources for shard in source.shards]

    def number_of(self, shard: Tokenized) -> int:
        return self._numbers[id(shard)]

    @cached_property
    def _numbers(self) -> dict[int, int]:
        return {id(shard): number for number, shard in enumerate(self.shards)}

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.sources]

    @property
    def stops(self) -> list[int]:
        """The ids that end the assistant's turns in its conversations."""
        return sorted({stop for shard in self.record["shards"] if "chat" in shard for stop in shard["chat"]["stops"]})

    @property
    def unknown(self) -> dict[str, Unknown]:
        """By the name of each source that has unknown tokens."""
        return {
            source.name: {"tokens": source.unknown, "share": round(source.unknown / source.tokens, 6)}
            for source in self.sources
            if source.unknown
        }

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


@once("dataset")
def dataset(plan: Planner, name: str) -> Prepared | None:
    subject, spec = Subject("dataset", name), plan.config.datasets[name]
    found = [tokenized_source(plan, source, name) for source in spec.all_sources]
    sources, tokenizer_record = [source for source in found if source], tokenizer(plan, spec.tokenizer)
    for source in sources:
        warn_of_unknown(plan, source, spec.tokenizer)
    if tokenizer_record:
        for source_name in spec.all_sources:
            warn_of_control_tokens(plan, source_name, spec.tokenizer, tokenizer_record)
    sources.sort(key=lambda source: (-source.documents, source.key, source.held_out, source.weight or 0))
    complete = sources if len(sources) == len(found) else None
    excluded, conditions = exclusions(plan, name, complete), where.conditions(plan, name, complete)
    if conditions is None or excluded is None or tokenizer_record is None:
        plan.later(Step("assemble", subject))
        return None
    split = {"fraction": spec.validation.fraction, "max_tokens": spec.validation.max_tokens}
    key = make_key(
        "dataset",
        [(source.key, source.held_out) for source in sources],
        tokenizer_record["content"],
        split,
        [(fate, record["key"]) for fate, record in excluded.by_fate.items()],
        *(asked.key for asked in conditions),
    )
    if record := plan.finished("dataset", key, "assemble"):
        contamination = contamination_by_task(plan, name, excluded.contaminated)
        ranges = {asked.name: found for asked, found in zip(conditions, record.get("where", ()), strict=True)}
        where.review(plan, subject, [source.name for source in sources], record, ranges)
        return Prepared(record, sources, tokenizer_record, contamination, excluded.duplicates, ranges)
    item: assemble.Item = {
        "key": key,
        "fraction": spec.validation.fraction,
        "max_tokens": spec.validation.max_tokens,
        "tokenizer": tokenizer_record,
        "excluded": {fate: record["files"]["excluded"] for fate, record in excluded.by_fate.items()},
        "where": [asked.condition for asked in conditions],
        "sources": [
            {
                "key": source.key,
                "held_out": source.held_out,
                "shards": [_brief(shard.record) for shard in source.shards],
            }
            for source in sources
        ],
    }
    plan.want(Step("assemble", subject), item)
    return None


def _brief(shard: Shard) -> Shard:
    """Without the rest of its record, which the dataset's must not hold."""
    brief: Shard = {
        "files": shard["files"],
        "dtype": shard["dtype"],
        "documents": shard["documents"],
        "tokens": shard["tokens"],
        "bytes": shard["bytes"],
    }
    return {**brief, "chat": shard["chat"]} if "chat" in shard else brief
