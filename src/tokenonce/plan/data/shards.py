"""A source's token shards: one for each piece of cleaned text and tokenizer, whoever else needs it too."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from tokenonce.plan.data.chat import require_template, review_refusals, template_key, warn_of_template
from tokenonce.plan.data.sources import Piece, corpus
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import make_key
from tokenonce.store.records import ShardRecord, TokenizerRecord

if TYPE_CHECKING:
    from tokenonce.stages.pretokenize import worker as pretokenize


@dataclass(slots=True)
class Tokenized:
    piece: Piece
    record: ShardRecord


@dataclass
class TokenizedSource:
    name: str
    held_out: bool
    weight: float | None
    as_listed: list[Tokenized]  # in the order of the user's files
    shards: list[Tokenized]  # largest file first: names must not matter
    key: str
    documents: int

    @property
    def tokens(self) -> int:
        return sum(shard.record["tokens"] for shard in self.shards)

    @cached_property
    def unknown(self) -> int:
        """How many of its tokens are the unknown token. Shards from before they were counted add none."""
        return sum(shard.record.get("unknown", 0) for shard in self.shards)


def shard_key(piece: Piece, tokenizer_record: TokenizerRecord, template: str | None = None) -> str:
    """`template` is the key of the chat template, for a piece of conversations."""
    assert piece.record
    return make_key("shard", piece.record["content"], tokenizer_record["content"], *[template] * bool(template))


def template_for(plan: Planner, source: str, tokenizer_name: str) -> str | None:
    return template_key(plan, tokenizer_name) if plan.config.sources[source].has_conversations else None


@once("source")
def shards(plan: Planner, source: str, tokenizer_name: str) -> list[list[Tokenized]] | None:
    """The shards of each file, once all are there."""
    subject = Subject("source", source)
    step = Step("pretokenize", subject, Subject("tokenizer", tokenizer_name))
    text, record = corpus(plan, source), tokenizer(plan, tokenizer_name)
    complete = text.complete and record is not None
    if not complete:
        plan.later(step)
    if record is None:
        return None
    settings: pretokenize.Settings = {"tokenizer": record}
    if (spec := plan.config.sources[source]).has_conversations:
        require_template(plan, source, tokenizer_name)
        completes = plan.config.tokenizers[tokenizer_name].complete_turns
        settings["chat"] = {"pairs": spec.has_pairs, "completes": completes}
    files, template = [], template_for(plan, source, tokenizer_name)
    for file in text.files:
        files.append(found := list[Tokenized]())
        for piece in file.pieces:
            if not piece.record or not piece.record["documents"]:
                continue
            key = shard_key(piece, record, template)
            if shard := plan.finished("shard", key, "pretokenize"):
                found.append(Tokenized(piece, shard))
                continue
            complete = False
            if (old := plan.cache.record("shard", key)) and not plan.store.intact(old):
                where = f"piece {piece.number + 1} of {piece.file.name}"
                plan.tell(f"{subject}: the shard of {where} is missing or truncated, and will be made again")
            if piece.need_text(plan):
                item: pretokenize.Item = {"key": key, "piece": piece.text}
                plan.want(step, item, settings=settings, size=piece.record["bytes"])
            else:
                plan.later(step)
    if template and complete:
        listed = [shard for file in files for shard in file]
        review_refusals(plan, source, tokenizer_name, listed)
        warn_of_template(plan, source, tokenizer_name, listed)
    return files if complete else None


@once("source")
def tokenized_source(plan: Planner, name: str, dataset_name: str) -> TokenizedSource | None:
    """A source's part in a dataset, once all of its shards are there."""
    spec = plan.config.datasets[dataset_name]
    files = shards(plan, name, spec.tokenizer)
    if files is None:
        return None
    ranked = sorted((*_rank(file), number) for number, file in enumerate(files))
    as_listed = [shard for file in files for shard in file]
    by_content = [shard for *_, number in ranked for shard in files[number]]
    key = make_key("shards", [sha256 for _, hashes, _ in ranked for sha256 in hashes])
    documents, held_out = -sum(rank[0] for rank in ranked), name in spec.validation.sources
    return TokenizedSource(name, held_out, spec.sources.get(name), as_listed, by_content, key, documents)


def _rank(file: list[Tokenized]) -> tuple[int, list[str]]:
    documents, hashes = 0, list[str]()
    for shard in file:
        documents += shard.record["documents"]
        files = shard.record["files"]
        hashes += (files[name]["sha256"] for name in ("tokens", "index", "mask", "examples") if name in files)
    return -documents, hashes
