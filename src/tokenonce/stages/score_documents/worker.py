"""The `score_documents` job. Its settings name one scorer."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from numbers import Real
from typing import Any, TypedDict

import numpy as np

from tokenonce.config.base import Json
from tokenonce.config.languages import require_detector
from tokenonce.data.chat.conversation import text_of
from tokenonce.data.pieces import read_piece
from tokenonce.data.scores import count_scored, write_scores
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.stages.score_documents.fields import FieldSettings, read_field
from tokenonce.store import Store
from tokenonce.store.records import Piece, StoredFile, UserCode
from tokenonce.store.usercode import among_copies, blaming, load_function

Scorer = Callable[[list[str]], list[float]]
ROLE = "scoring function"


class FastText(TypedDict):
    model: StoredFile
    label: str


class Settings(TypedDict, total=False):
    """Exactly one of these."""

    field: FieldSettings
    fasttext: FastText
    filter: tuple[str, Json]
    function: UserCode


class Item(JobItem):
    piece: Piece


def open_worker(job: Job) -> Worker:
    settings: Settings = job.settings
    if "field" in settings:
        return partial(read_field, job, settings["field"])
    if "function" in settings:
        return partial(_score_piece, job, partial(_own_scorer, job.store, settings["function"]))
    if "fasttext" in settings:
        from tokenonce.stages.score_documents.fast_text import fasttext_scorer

        scorer = fasttext_scorer(job.store, settings["fasttext"]["model"], settings["fasttext"]["label"])
    else:
        scorer = _filter_scorer(*settings["filter"])
    return partial(_score_piece, job, lambda: nullcontext(scorer))


def _score_piece(job: Job, open_scorer: Callable[[], AbstractContextManager[Scorer]], item: Item) -> None:
    parts = []
    with open_scorer() as scorer:
        for batch in read_piece(job.store, item["piece"], job.progress.advance):
            parts.append(np.full(len(batch), np.nan))
            if kept := [at for at, document in enumerate(batch) if document]:
                parts[-1][kept] = scorer([text_of(batch[at]) for at in kept])
    values = np.concatenate(parts)
    job.store.commit(
        "document_scores", item["key"], {"0": write_scores(job.store, values)}, scored=count_scored(values)
    )


def _filter_scorer(name: str, settings: Json) -> Scorer:
    from tokenonce.data.filters.steps import make_judge

    require_detector([(name, settings)])
    judge = make_judge(name, settings)
    return lambda texts: [float(isinstance(verdict, str)) for verdict in judge(texts)]


@contextmanager
def _own_scorer(store: Store, code: UserCode) -> Iterator[Scorer]:
    with among_copies(store, [code]):
        function = load_function(ROLE, code)

        def score(texts: list[str]) -> list[float]:
            count = len(texts)
            with blaming(ROLE, code, "failed"):
                return _numbers(function(texts, **code["args"]), count)

        yield score


def _numbers(given: Any, count: int) -> list[float]:
    given = given.tolist() if hasattr(given, "tolist") else given  # an array or a tensor
    if not isinstance(given, list | tuple | Iterator):
        raise TypeError(f"it gets a list of texts, and should return a list of numbers, not {type(given).__name__}")
    values = [value.item() if getattr(value, "ndim", None) == 0 else value for value in given]
    if len(values) != count:
        raise ValueError(f"it was given {count:,} texts, and returned {len(values):,} values")
    for value in values:
        if not (value is None or isinstance(value, Real)):
            raise TypeError(f"each score should be a number or None, not {value!r:.60}")
    return [np.nan if value is None else float(value) for value in values]
