"""A dataset's exports. Records tell whether the other trainer could use one, so a refusal comes before any file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from tokenonce.config.errors import UserError
from tokenonce.config.export import Export
from tokenonce.plan.data.datasets import Prepared, dataset
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Step, Subject
from tokenonce.plan.views import view_key
from tokenonce.stages.export.tokenizer import lacks_class
from tokenonce.stages.export.trainers import KEEP_SOURCES_APART, TRAINERS, sequences, shortfall, token_type
from tokenonce.stages.export.view import ExportedSource, ExportView, is_whole
from tokenonce.store.records import DatasetRecord

if TYPE_CHECKING:
    from tokenonce.stages.export.worker import Item


@once("dataset")
def export(plan: Planner, name: str, form: str) -> bool:
    """Whether the dataset's export in this format is current."""
    subject, spec = Subject("dataset", name), plan.config.datasets[name]
    step, record = Step("export", subject, Subject("format", form)), tokenizer(plan, spec.tokenizer)
    if record and not token_type(form, record["vocab_size"]):
        raise UserError(
            f"{subject}: a {form} export cannot hold the {record['vocab_size']:,} ids of tokenizer "
            f"'{spec.tokenizer}': nanoGPT reads uint16, which has 65,536. Choose another format or tokenizer."
        )
    if pairs := [source for source in spec.all_sources if plan.config.sources[source].has_pairs]:
        raise UserError(
            f"{subject}: no {form} export is written, because source '{pairs[0]}' holds pairs of answers, and the "
            "other trainer would learn the rejected ones too. Remove `export`, or leave that source out."
        )
    prepared = dataset(plan, name)
    if prepared is None:
        plan.later(step)
        return False
    sources = _sources(plan, name, prepared)
    if refusal := _refusal(form, spec.export[form], prepared.record, sources):
        raise UserError(f"{subject}: no {form} export is written, because {refusal}")
    folder = plan.results / "datasets" / name / "export" / form
    view = _view(form, folder, prepared, sources)
    item: Item = {"key": view_key(folder, view), "path": str(folder), "view": view}
    if is_whole(folder, item["key"]) and not plan.forced("export", item["key"]):
        if not lacks_class(folder):
            return True
        plan.tell(f"{subject}: the tokenizer of its {form} export is mended for transformers 4. Its tokens stay.")
    if form != "huggingface" and any("chat" in shard for shard in prepared.record["shards"]):
        plan.tell(
            f"warning: {subject}: a {form} export cannot hold the masks of conversations, so {TRAINERS[form]} will "
            "train on every token, and so on the user's turns too. A huggingface export holds them."
        )
    if form == "dolma" and not _has_lines(plan, prepared):
        plan.later(step)
    else:
        plan.want(step, item, size=sum(shard["files"]["tokens"]["size"] for shard in prepared.record["shards"]))
    return False


def _sources(plan: Planner, name: str, prepared: Prepared) -> list[ExportedSource]:
    """In the order of `open_dataset`. Shares are among the sources that have something to train on."""
    weights = {
        number: weight
        for number, weight in enumerate(prepared.weights or ())
        if weight and prepared.record["sources"][number]["train"]["tokens"]
    }
    shares = {number: round(weight / sum(weights.values()), 12) for number, weight in weights.items()}
    shares = shares if len(shares) > 1 else {}
    listed = [prepared.names.index(source) for source in plan.config.datasets[name].all_sources]
    return [
        {
            "name": prepared.names[number],
            "number": number,
            "weight": shares.get(number),
            "shards": [prepared.number_of(shard) for shard in prepared.sources[number].as_listed],
        }
        for number in listed
    ]


def _refusal(form: str, batch: Export, record: DatasetRecord, sources: list[ExportedSource]) -> str | None:
    tokens = {source["name"]: record["sources"][source["number"]]["train"]["tokens"] for source in sources}
    if not any(tokens.values()):
        return "no document is left to train on. Add a source, or hold less out."
    length = batch.sequence_length
    if length is None:
        return None
    if missing := shortfall(form, tokens.values(), length, batch.batch_size or 1):
        return f"{missing}. Add text, or lower batch_size or sequence_length, in `export` and in the trainer."
    for source in sources:
        if form in KEEP_SOURCES_APART and source["weight"] and not sequences(form, tokens[source["name"]], length):
            return (
                f"source '{source['name']}' has a share, and its {tokens[source['name']]:,} tokens make no sequence "
                f"of {length:,} for {TRAINERS[form]}. Add text to it, or leave it out."
            )
    held = sum(source["validation"]["tokens"] for source in record["sources"])
    if form == "nanogpt" and 0 < held <= length:
        return (
            f"val.bin would have {held:,} tokens, and nanoGPT needs {length + 1:,}. Raise the dataset's `validation`."
        )
    return None


def _view(form: str, folder: Path, prepared: Prepared, sources: list[ExportedSource]) -> ExportView:
    dtype = token_type(form, prepared.tokenizer["vocab_size"])
    assert dtype
    view: ExportView = {
        "format": form,
        "folder": os.path.abspath(folder),  # the lines to paste name it
        "key": prepared.key,
        "record": prepared.record["key"],
        "tokenizer": prepared.tokenizer["key"],
        "dtype": dtype,
        "sources": sources,
    }
    if form == "dolma":
        view["origins"] = {str(number): shard.piece.provenance[:3] for number, shard in enumerate(prepared.shards)}
    return view


def _has_lines(plan: Planner, prepared: Prepared) -> bool:
    """Whether the store still tells each document's line. If not, its file is cut again."""
    lacking = [
        piece.file
        for piece in (shard.piece for shard in prepared.shards)
        if piece.file.cut and (file := piece.file.cut["files"].get(f"{piece.number}.origins"))
        if not plan.store.holds(file)
    ]
    for raw in lacking:
        raw.need_cut(plan)
    return not lacking
