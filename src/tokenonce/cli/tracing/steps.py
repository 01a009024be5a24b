"""From a step to its documents."""

from collections.abc import Iterator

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


def documents_of(run: Traced, step: int) -> Iterator[Seen]:
    if not 1 <= step <= run.last:
        raise UserError(f"run '{run.name}' has no step {step:,}. Its steps are numbered from 1 to {run.last:,}.")
    for sequence, span, row, document in run.history.excerpts(step):
        yield {
            **run.place(span.shard, row),
            "text": run.text(span, document),
            "sequence": sequence,
            "start": span.start - document.start,
            "end": span.end - document.start,
            "document_tokens": document.end - document.start,
            "ids": run.history.dataset.ids(*span).tolist(),
        }
