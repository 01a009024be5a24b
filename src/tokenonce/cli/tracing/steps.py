"""From a step to its documents."""

from collections.abc import Iterator
from typing import Literal, NotRequired

from tokenonce.cli.tracing.runs import Place, Traced
from tokenonce.config.errors import UserError


class Seen(Place):
    """What one sequence of a batch holds of one document."""

    text: str
    sequence: int
    start: int  # of the document's tokens
    end: int
    document_tokens: int
    ids: list[int]
    mask: NotRequired[list[bool]]  # of a conversation: which of `ids` the assistant gives
    side: NotRequired[Literal["chosen", "rejected"]]  # of a pair


def documents_of(run: Traced, step: int) -> Iterator[Seen]:
    if not 1 <= step <= run.last:
        raise UserError(f"run '{run.name}' has no step {step:,}. Its steps are numbered from 1 to {run.last:,}.")
    dataset = run.history.dataset
    for sequence, span, row, document in run.history.excerpts(step):
        seen: Seen = {
            **run.place(span.shard, row),
            "text": run.text(span, document),
            "sequence": sequence,
            "start": span.start - document.start,
            "end": span.end - document.start,
            "document_tokens": document.end - document.start,
            "ids": dataset.ids(*span).tolist(),
        }
        if chat := dataset.shards[span.shard].get("chat"):
            seen["mask"] = dataset.mask(*span).tolist()
            if chat["pairs"]:
                seen["side"] = "chosen" if span.start == document.start else "rejected"
        yield seen
