"""The record of a named tokenizer: fetched, or trained on cleaned text."""

from typing import TYPE_CHECKING

from tokenonce.plan.data.folders import tokenizer_from
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import make_key
from tokenonce.store.records import TokenizerRecord

if TYPE_CHECKING:
    from tokenonce.stages import train_tokenizer


@once("tokenizer")
def tokenizer(plan: Planner, name: str) -> TokenizerRecord | None:
    subject, spec = Subject("tokenizer", name), plan.config.tokenizers[name]
    if spec.train is None:
        return tokenizer_from(plan, subject, spec)
    corpora = [corpus(plan, source) for source in dict.fromkeys(spec.train.sources)]
    if all(text.complete for text in corpora):
        pieces = sorted((piece for text in corpora for piece in text.pieces()), key=lambda piece: piece.text["content"])
        training = spec.train.keyed("vocab_size", "style", "sample", "seed")
        key = make_key("trained tokenizer", training, [piece.text["content"] for piece in pieces])
        if record := plan.finished("tokenizer", key, "train_tokenizer"):
            return record
        lacking = [piece for piece in pieces if not piece.need_text(plan)]
        if not lacking:
            texts = [piece.text for piece in pieces]
            item: train_tokenizer.Item = {"key": key, "pieces": texts, "training": training}
            plan.want(Step("train_tokenizer", subject), item, size=sum(text["bytes"] for text in texts))
            return None
    plan.later(Step("train_tokenizer", subject))
    return None
