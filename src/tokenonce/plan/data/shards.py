"""A source's token shards: one for each piece of cleaned text and tokenizer, whoever else needs it too."""

from dataclasses import dataclass

from tokenonce.config.base import Json
from tokenonce.plan.data.sources import Piece, corpus
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner, Subject, once
from tokenonce.store.keys import make_key


@dataclass
class Tokenized:
    piece: Piece
    shard: Json

    @property
    def text(self) -> Json:
        return self.piece.text

    def need_text(self, plan: Planner) -> bool:
        return self.piece.need_text(plan)


def shard_key(piece: Piece, tokenizer_record: Json) -> str:
    assert piece.record
    return make_key("shard", piece.record["content"], tokenizer_record["content"])


@once
def shards(plan: Planner, source: str, tokenizer_name: str) -> list[list[Tokenized]] | None:
    """The shards of each file, once all are there."""
    subject = Subject("source", source)
    text, record = corpus(plan, source), tokenizer(plan, tokenizer_name)
    complete = text.complete and record is not None
    if not complete:
        plan.later("pretokenize", subject)
    if record is None:
        return None
    settings, files = {"tokenizer": record}, []
    for file in text.files:
        files.append(found := list[Tokenized]())
        for piece in file.pieces:
            if not piece.record or not piece.record["documents"]:
                continue
            key = shard_key(piece, record)
            if shard := plan.have("pretokenize", "shard", key):
                found.append(Tokenized(piece, shard))
                continue
            complete = False
            if (old := plan.store.record("shard", key)) and not plan.store.intact(old):
                where = f"piece {piece.number + 1} of {piece.file.name}"
                plan.notices.append(f"{subject}: the shard of {where} is missing or truncated, and will be made again")
            if piece.need_text(plan):
                item = {"piece": piece.text}
                plan.want("pretokenize", subject, key, item, settings=settings, size=piece.record["bytes"])
            else:
                plan.later("pretokenize", subject)
    return files if complete else None
