"""The record of a named tokenizer: fetched, or trained on cleaned text."""

from tokenonce.config.base import Json
from tokenonce.plan.data.folders import tokenizer_from
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.planner import Planner, Subject, once
from tokenonce.store.keys import make_key


@once
def tokenizer(plan: Planner, name: str) -> Json | None:
    subject, spec = Subject("tokenizer", name), plan.config.tokenizers[name]
    if spec.train is None:
        return tokenizer_from(plan, subject, spec)
    corpora = [corpus(plan, source) for source in dict.fromkeys(spec.train.sources)]
    if all(each.complete for each in corpora):
        pieces = sorted((piece for each in corpora for piece in each.pieces()), key=lambda piece: piece.text["content"])
        training = spec.train.keyed("vocab_size", "style", "sample", "seed")
        key = make_key("trained tokenizer", training, [piece.text["content"] for piece in pieces])
        if record := plan.have("train_tokenizer", "tokenizer", key):
            return record
        lacking = [piece for piece in pieces if not piece.need_text(plan)]
        if not lacking:
            plan.want("train_tokenizer", subject, key, {"pieces": [p.text for p in pieces], "training": training})
            return None
    plan.later("train_tokenizer", subject)
    return None
