"""The record of a named tokenizer: fetched, or trained on cleaned text."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING

from tokenonce.config.errors import UserError, readable_size
from tokenonce.config.tokenizer import LOTS, TokenizerTraining
from tokenonce.data.tokenizers.files import read_text
from tokenonce.plan.data.corrections import Doubted
from tokenonce.plan.data.folders import tokenizer_from
from tokenonce.plan.data.groups import groups_of
from tokenonce.plan.data.sources import Piece, corpus
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.restore import ask_to_restore, last_record, remember_record
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import files_key, make_key
from tokenonce.store.records import Piece as StoredPiece
from tokenonce.store.records import TokenizerRecord

if TYPE_CHECKING:
    from tokenonce.stages import train_tokenizer
    from tokenonce.stages.download.items import TemplateItem

MOST_TEMPLATE_BYTES = 10**6
SIFT_BYTES = 2 * 10**9  # of text for each item. A corpus with no more is not sifted.
SPARE_SHARE, SPARE_LOTS = 0.25, 16  # beyond the lots that the sample is expected to take
TRAINING_RATE = 700_000  # bytes of the sample each second, as measured on one core


@once("tokenizer")
def tokenizer(plan: Planner, name: str) -> TokenizerRecord | None:
    subject, spec = Subject("tokenizer", name), plan.config.tokenizers[name]
    if spec.chat_template is None:
        return as_it_comes(plan, name)
    template = read_template(subject, spec.chat_template)
    if (own := as_it_comes(plan, name)) is None:
        return None
    key = make_key("with chat template", own["key"], files_key(own["files"]), template)
    if not (record := plan.finished("tokenizer", key)):
        item: TemplateItem = {"key": key, "do": "chat template", "tokenizer": own, "template": template}
        plan.want(Step("train_tokenizer" if spec.train else "download", subject), item)
    return record


def read_template(subject: Subject, path: str) -> str:
    if not os.path.isfile(path):
        raise UserError(f"{subject}: there is no file {os.path.abspath(path)}. Correct `chat_template`.")
    if not 0 < os.path.getsize(path) <= MOST_TEMPLATE_BYTES or path.endswith(".json"):
        raise UserError(f"{subject}: {path} is no chat template. Set `chat_template` to a file of Jinja alone.")
    try:
        return read_text(Path(path))
    except PermissionError:
        raise UserError(f"{subject}: you may not read {path}. Ask its owner for access.") from None
    except UserError as error:
        raise UserError(f"{subject}: {error}") from None


def as_it_comes(plan: Planner, name: str) -> TokenizerRecord | None:
    """Without the `chat_template` that the config may give it."""
    subject, spec = Subject("tokenizer", name), plan.config.tokenizers[name]
    if spec.train is None:
        found = tokenizer_from(plan, subject, spec)
        if found is None or isinstance(found, Doubted):
            return None
        for notice in found.get("notices", ()):
            plan.tell(f"warning: {subject}: {notice}")
        return found
    step, sample = Step("train_tokenizer", subject), spec.train.sample
    corpora = [corpus(plan, source) for source in dict.fromkeys(spec.train.sources)]
    if all(text.complete for text in corpora):
        pieces = sorted((piece for text in corpora for piece in text.pieces()), key=lambda piece: piece.text["content"])
        training = spec.train.keyed("vocab_size", "style", "pattern", "sample", "seed")
        key = make_key("trained tokenizer", training, [piece.text["content"] for piece in pieces])
        if record := plan.finished("tokenizer", key, "train_tokenizer"):
            remember_record(plan, record)
            return record
        if ask_to_restore(plan, step, last_record(plan, "tokenizer", key, step.rule)):
            return None
        sample = min(sample, _size(pieces))
        if (texts := _holding_the_sample(plan, step, pieces, spec.train)) is not None:
            item: train_tokenizer.Item = {"key": key, "pieces": texts, "training": training}
            plan.want(step, item, size=sum(text["bytes"] for text in texts))
    if step not in plan.work:
        plan.later(step)
    _check_runtime(plan, subject, sample)
    return None


def correction(plan: Planner, name: str) -> str | None:
    """Why a tokenizer's ids are not, or may not stay, those that an earlier release stored."""
    spec = plan.config.tokenizers[name]
    found = None if spec.train else tokenizer_from(plan, Subject("tokenizer", name), spec)
    return found.reason if isinstance(found, Doubted) else found.get("correction") if found else None


def _holding_the_sample(
    plan: Planner, step: Step, pieces: list[Piece], training: TokenizerTraining
) -> list[StoredPiece] | None:
    """Pieces that have the same sample as these: what is sifted from them, or themselves if that saves little."""
    size = _size(pieces)
    lots = math.ceil(LOTS * training.sample * (1 + SPARE_SHARE) / size) + SPARE_LOTS if size > SIFT_BYTES else LOTS
    while lots < LOTS // 2:
        groups = groups_of(pieces, lambda piece: piece.text["bytes"], SIFT_BYTES)
        found = [_sifted(plan, step, group, training.seed, lots) for group in groups]
        sifted = [piece for piece in found if piece]
        if len(sifted) < len(found):
            return None
        if sum(piece["bytes"] for piece in sifted) > training.sample:
            return sifted
        lots *= 8  # the text repeats itself so much that it fills few lots
    return _texts(plan, pieces)


def _sifted(plan: Planner, step: Step, pieces: list[Piece], seed: int, lots: int) -> StoredPiece | None:
    key = make_key("passages", seed, lots, [piece.text["content"] for piece in pieces])
    if record := plan.finished("passages", key, step.rule):
        return {
            "file": record["files"]["text"],
            "content": record["content"],
            "documents": record["documents"],
            "bytes": record["bytes"],
        }
    if (texts := _texts(plan, pieces)) is not None:
        item: train_tokenizer.Sift = {"key": key, "pieces": texts, "seed": seed, "lots": lots}
        plan.want(step, item, size=_size(pieces))
    return None


def _texts(plan: Planner, pieces: list[Piece]) -> list[StoredPiece] | None:
    lacking = [piece for piece in pieces if not piece.need_text(plan)]
    return None if lacking else [piece.text for piece in pieces]


def _size(pieces: list[Piece]) -> int:
    return sum(piece.text["bytes"] for piece in pieces)


def _check_runtime(plan: Planner, subject: Subject, sample: int) -> None:
    """The training cannot resume. Its size is known from the config, so this need not wait until it can run."""
    minutes, runtime = math.ceil(sample / TRAINING_RATE / 60), plan.cluster.cpu.runtime
    if plan.on_slurm and minutes > runtime:
        plan.tell(
            f"warning: {subject}: `train_tokenizer` may never finish. Training on a sample of {readable_size(sample)} "
            f"may take {minutes:,} minutes, and a job ends after {runtime:,}. Raise `cpu.runtime` in the cluster file, "
            "or lower `sample`."
        )
