"""A classifier's scores. It is tried out, and all of its ids are made, on a CPU before it takes a GPU."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from tokenonce.config.errors import UserError, some, suggest
from tokenonce.config.training import Resources
from tokenonce.plan.data import folders
from tokenonce.plan.data.sources import Piece, corpus
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Step, Subject
from tokenonce.stages.download import choose
from tokenonce.store.keys import files_key, make_key
from tokenonce.store.records import ClassifierIdsRecord, ClassifierRecord, Files, ScoreSlice

if TYPE_CHECKING:
    from tokenonce.stages.classify import items as classify
    from tokenonce.stages.tokenize_classifier import worker as tokenize


@dataclass
class Tried:
    model: Files
    tokenizer: Files
    facts: ClassifierRecord
    column: int  # of the score that is asked for

    @cached_property
    def tokenizer_key(self) -> str:
        """The model's config only chooses the class, so classifiers that were tuned from one model share their ids."""
        own = {name: file for name, file in self.tokenizer.items() if name != "config.json"}
        return make_key("classifier's tokenizer", files_key(own), self.facts["tokenizer_class"])


@once("source")
def classifier(plan: Planner, source: str, name: str) -> Tried | None:
    subject, spec = Subject("source", source), plan.config.sources[source].scores[name]
    step = Step("tokenize_classifier", subject, Subject("score", name))
    record = folders.pretrained(plan, subject, str(spec.classifier), spec.revision, "classifier")
    if record is None:
        plan.later(step)
        return None
    model = record["files"]
    tokenizer = {file: model[file] for file in choose.tokenizer_files(model, "")}
    key = make_key("classifier", files_key(model), spec.max_length)
    if facts := plan.finished("classifier", key, step.rule):
        return Tried(model, tokenizer, facts, _column(f"{subject}: the score '{name}'", spec.label, facts["labels"]))
    settings: tokenize.Settings = {"model": model, "tokenizer": tokenizer, "max_length": spec.max_length}
    plan.want(step, {"key": key, "makes": "classifier"}, settings=settings)
    return None


def classified(plan: Planner, source: str, name: str) -> dict[str, ScoreSlice] | None:
    """By the content of each piece."""
    step = Step("classify", Subject("source", source), Subject("score", name))
    tried, text, spec = classifier(plan, source, name), corpus(plan, source), plan.config.sources[source].scores[name]
    if not text.complete:
        plan.later(step._replace(rule="tokenize_classifier"))
    if tried is None:
        plan.later(step)
        return None
    precision = spec.precision or "fp32"
    scorer_key = make_key("classifier", files_key(tried.model), tried.facts["max_length"], precision)
    found: dict[str, ScoreSlice] = {}
    lacking: dict[str, ClassifierIdsRecord | None] = {}
    for piece in (piece for piece in text.pieces() if piece.text["documents"]):
        key = make_key("classified", piece.text["content"], scorer_key)
        if record := plan.finished("classified", key, step.rule):
            found[piece.text["content"]] = {"file": record["files"]["0"], "start": tried.column * record["positions"]}
        else:
            lacking[key] = _ids(plan, step._replace(rule="tokenize_classifier"), tried, piece)
    if not (text.complete and all(lacking.values())):  # one job for all, since each waits in the queue
        plan.later(step)
        return None
    resources = spec.resources or Resources()
    settings: classify.Settings = {
        "model": tried.model,
        "may_pad": tried.facts["may_pad"],
        "precision": precision,
        "gpus_per_node": resources.gpus_per_node,
    }
    for key, ids in lacking.items():
        assert ids
        item: classify.Item = {"key": key, "ids": ids["files"]}
        plan.want(step, item, settings=settings, resources=resources, size=ids["tokens"])
    return None if lacking else found


def _ids(plan: Planner, step: Step, tried: Tried, piece: Piece) -> ClassifierIdsRecord | None:
    max_length = tried.facts["max_length"]
    key = make_key("classifier ids", piece.text["content"], tried.tokenizer_key, max_length)
    if record := plan.finished("classifier_ids", key, step.rule):
        return record
    if piece.need_text(plan):
        settings: tokenize.Settings = {"model": tried.model, "tokenizer": tried.tokenizer, "max_length": max_length}
        item: tokenize.Item = {"key": key, "piece": piece.text}
        plan.want(step, item, settings=settings, size=piece.text["bytes"])
    else:
        plan.later(step)
    return None


def _column(score: str, label: str | None, labels: list[str]) -> int:
    if label is None:
        if len(labels) > 1:
            raise UserError(f"{score} needs a `label`, since its classifier has {len(labels)}: {some(labels)}.")
        return 1
    alike = [known for known in labels if known == label] or [
        known for known in labels if known.lower() == label.lower()
    ]
    if len(alike) != 1:
        raise UserError(f"{score}: its classifier has no label '{label}'; {suggest(label, labels)}")
    return labels.index(alike[0])
