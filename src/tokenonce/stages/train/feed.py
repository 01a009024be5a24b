"""A rank's share of each step's batch, read a step ahead."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from tokenonce.model.batches.mixture import Mixture
from tokenonce.model.batches.order import derive
from tokenonce.model.batches.rows import Batch, Layout

T = TypeVar("T")


class Share(NamedTuple):
    batches: list[Batch]  # equally many on every rank
    tokens: int  # padding aside
    drawn: list[int]  # how many sequences each part of the mixture has given, once this step is done


def shares(
    mixture: Mixture, layout: Layout, drawn: Sequence[int], rank: int, ranks: int, micro_batch_size: int, trim: bool
) -> Iterator[Share]:
    seed = mixture.training.seed
    most_rows = -(-mixture.training.batch_size // ranks)
    for turns, drawn_after in mixture.turns(drawn):
        rows = [layout.row(mixture.read(turn), derive("mask", seed, *turn)) for turn in turns[rank::ranks]]
        groups = [rows[first : first + micro_batch_size] for first in range(0, most_rows, micro_batch_size)]
        batches = [layout.batch(group or [layout.filler()], trim) for group in groups]
        yield Share(batches, sum(len(row.ids) for row in rows), drawn_after)


def read_ahead(items: Iterator[T], depth: int = 2) -> Generator[T, None, None]:
    """An endless iterator's items, made in a thread while the caller works."""
    with ThreadPoolExecutor(1) as reader:
        coming = [reader.submit(next, items) for _ in range(depth)]
        for slot in itertools.cycle(range(depth)):
            item = coming[slot].result()
            coming[slot] = reader.submit(next, items)
            yield item
