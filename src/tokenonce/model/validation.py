"""A model's loss on the validation split, during training and after it."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

from tokenonce.data.dataset import Dataset
from tokenonce.model.batches.held_out import validation_rows
from tokenonce.model.batches.rows import Batch, Layout
from tokenonce.model.preference import FIGURES


@torch.no_grad()
def validation_sums(
    loss_of: Callable[[Batch], Tensor],
    dataset: Dataset,
    layout: Layout,
    rows_at_once: int,
    trim: bool,
    rank: int = 0,
    ranks: int = 1,
    advance: Callable[[int], None] = lambda tokens: None,
) -> Tensor:
    """This rank's summed loss and count of scored tokens or pairs, for each source. Pairs add their FIGURES.

    All ranks make equally many passes. `advance` hears how many of the split's tokens each pass has dealt with, over
    all ranks.
    """
    sums = torch.zeros(len(dataset.sources), 2 + len(FIGURES) * layout.objective.compares, dtype=torch.float64)
    for source in range(len(dataset.sources)):
        rows, left = validation_rows(dataset, source, layout), len(dataset.extent("validation", source))
        while of_all_ranks := list(itertools.islice(rows, rows_at_once * ranks)):
            batch = layout.batch(of_all_ranks[rank::ranks] or [layout.filler()], trim)
            loss, *figures = loss_of(batch).view(-1).tolist()
            sums[source] += torch.tensor([loss, batch.counted, *figures], dtype=torch.float64)
            seen = min(sum(len(row.ids) for row in of_all_ranks), left)  # a row may hold a token of the one before
            advance(seen)
            left -= seen
    return sums
