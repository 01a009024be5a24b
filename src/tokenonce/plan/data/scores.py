"""A source's scores: each is stored once for a piece and a scorer's content, whatever selects by it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tokenonce.config.errors import UserError
from tokenonce.config.extras import require_extra
from tokenonce.plan.data import classifiers, folders
from tokenonce.plan.data.code import user_function
from tokenonce.plan.data.raw_files import RawFile, cut_settings
from tokenonce.plan.data.sources import Corpus, Piece, corpus
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import files_key, make_key
from tokenonce.store.records import DocumentScoresRecord, ScoreSlice

if TYPE_CHECKING:
    from tokenonce.stages.score_documents import fields, worker


@dataclass
class Scores:
    """One score of all of a source's documents."""

    of: Callable[[Piece], ScoreSlice]


def source_scores(plan: Planner, source: str) -> dict[str, Scores] | None:
    """By name, once all are there."""
    asked = {name: scores(plan, source, name) for name in plan.config.sources[source].scores}
    found = {name: of_name for name, of_name in asked.items() if of_name}
    return found if len(found) == len(asked) else None


def awaits_a_scorer(plan: Planner, source: str) -> bool:
    """Whether a score will ask for the source's text once its model or code is there."""
    specs = plan.config.sources[source].scores
    return not all(
        classifiers.classifier(plan, source, name) if spec.classifier else spec.field or _scorer(plan, source, name)
        for name, spec in specs.items()
    )


@once("source")
def scores(plan: Planner, source: str, name: str) -> Scores | None:
    spec, text = plan.config.sources[source].scores[name], corpus(plan, source)
    if spec.classifier:
        classified = classifiers.classified(plan, source, name)
        return None if classified is None else Scores(lambda piece: classified[piece.text["content"]])
    step = Step("score_documents", Subject("source", source), Subject("score", name))
    records = _from_field(plan, step, spec.field, text) if spec.field else _from_text(plan, step, text)
    if records is None or not text.complete:
        plan.later(step)
        return None
    if records and not any(record["scored"] for record in records.values()):
        why = next(filter(None, (record.get("why_missing") for record in records.values())), None)
        cure = "Correct `field`." if spec.field else "Its function must return numbers."
        raise UserError(f"{step.subject}: no document has the score '{name}'. {why + ' ' if why else ''}{cure}")
    if spec.field:
        return Scores(lambda piece: {"file": records[piece.file.name]["files"][str(piece.number)], "start": 0})
    return Scores(lambda piece: {"file": records[piece.text["content"]]["files"]["0"], "start": 0})


def _from_text(plan: Planner, step: Step, text: Corpus) -> dict[str, DocumentScoresRecord] | None:
    """By the content of each piece."""
    assert step.using
    scorer = _scorer(plan, step.subject.name, step.using.name)
    if scorer is None:
        return None
    settings, scorer_key = scorer
    records, complete = {}, True
    for piece in (piece for piece in text.pieces() if piece.text["documents"]):
        key = make_key("document scores", piece.text["content"], scorer_key)
        if record := plan.finished("document_scores", key, step.rule):
            records[piece.text["content"]] = record
            continue
        if complete and "fasttext" in settings:
            _require_fasttext(step.subject, step.using.name)
        complete = False
        if piece.need_text(plan):
            item: worker.Item = {"key": key, "piece": piece.text}
            plan.want(step, item, settings=settings, size=piece.text["bytes"])
    return records if complete else None


@once("source")
def _scorer(plan: Planner, source: str, name: str) -> tuple[worker.Settings, str] | None:
    """What a job scores texts with, and the key of its content."""
    subject, spec = Subject("source", source), plan.config.sources[source].scores[name]
    if spec.filter:
        step = spec.filter.step(plan.config.sources[source].language)
        return {"filter": step}, make_key("filter", step)
    if spec.function:
        code = user_function(plan, subject, "function", spec.function, spec.args, spec.files)
        return code and ({"function": code}, make_key("function", {**code, "files": files_key(code["files"])}))
    assert spec.fasttext and spec.label
    if not (plan.store.root / "records/document_scores").exists():  # or they may have been made on another machine
        _require_fasttext(subject, name)
    model = folders.model_file(plan, subject, spec.fasttext)
    if model is None:
        return None
    key = make_key("fasttext", model["sha256"], spec.label.removeprefix("__label__"))
    return {"fasttext": {"model": model, "label": spec.label}}, key


def _require_fasttext(source: Subject, name: str) -> None:
    require_extra("fasttext", "fasttext", f"{source}: the score '{name}'")


def _from_field(plan: Planner, step: Step, field: str, text: Corpus) -> dict[str, DocumentScoresRecord] | None:
    """By the name of each file."""
    records, complete = {}, True
    for file in (file.raw for file in text.files if file.pieces):
        assert file.cut
        key = make_key("field scores", file.cut["key"], field)
        if record := plan.finished("document_scores", key, step.rule):
            records[file.name] = record
        else:
            complete = False
            _want_field(plan, step, field, key, file)
    return records if complete else None


def _want_field(plan: Planner, step: Step, field: str, key: str, file: RawFile) -> None:
    assert file.cut
    file.needed = True
    if (where := file.to_read(plan, step)) is None:
        return
    item: fields.FieldItem = {
        "key": key,
        "name": file.name,
        "file": where,
        "sha256": str(file.sha256) if isinstance(where, str) else where["sha256"],
        "as_text": file.stays_markup,
        "documents": [piece["documents"] for piece in file.cut["pieces"]],
    }
    settings: worker.Settings = {"field": {"name": field, "reading": cut_settings(plan, step.subject.name)["reading"]}}
    plan.want(step, item, settings=settings, size=file.size or 0)
