"""Direct preference optimization (Rafailov et al., 2023), from log-probabilities of the reference that are stored."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from tokenonce.model.loss import CHUNK_ELEMENTS

FIGURES = ("reward_accuracy", "reward_margin", "reward_chosen", "reward_rejected")  # as the log calls them


def pair_sums(losses: Tensor, rows: Tensor, reference: Tensor, beta: float) -> Tensor:
    """The loss and then the FIGURES, each summed over a batch whose rows are chosen and rejected in turn.

    `rows` has the row of each token's loss. A row that only fills the batch has NaN in `reference`.
    """
    # A sum in order, since adding at indices is not repeatable on a GPU.
    running = functional.pad(losses.double().cumsum(0), (1, 0))
    ends = torch.searchsorted(rows, torch.arange(len(reference) + 1, device=rows.device))
    chosen, rejected = (beta * (-running[ends].diff() - reference.nan_to_num())).view(-1, 2).T
    figures = [-functional.logsigmoid(chosen - rejected), chosen > rejected, chosen - rejected, chosen, rejected]
    return (torch.stack(figures) * ~reference[::2].isnan()).sum(1).float()


def token_losses(hidden: Tensor, head: nn.Linear, targets: Tensor) -> Tensor:
    """A pair's weight in the gradient is known only after all of its tokens, so each chunk's logits are made twice."""
    size = max(1, CHUNK_ELEMENTS[hidden.device.type] // 2 // len(head.weight))
    chunks = zip(hidden.split(size), targets.split(size), strict=True)
    return torch.cat([checkpoint(_losses, *chunk, head.weight, head.bias, use_reentrant=False) for chunk in chunks])


def _losses(hidden: Tensor, targets: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return functional.cross_entropy(functional.linear(hidden, weight, bias).float(), targets, reduction="none")
