"""Finding out what a model does by running it, where its config cannot be trusted to say."""

import torch
from torch import Tensor

from tokenonce.config.errors import UserError
from tokenonce.config.objective import Attention
from tokenonce.model.scorer import Scorer


@torch.no_grad()
def check_causal(scorer: Scorer, ids: Tensor) -> None:
    """A causal model's predictions must not depend on later tokens."""
    half = ids.shape[1] // 2
    changed = ids.clone()
    changed[:, half:] = (ids[:, half:] - 1).abs()
    first, second = scorer.logits(ids)[:, :half], scorer.logits(changed)[:, :half]
    # A module with noise of its own, such as dropout that was traced in, differs even from itself.
    if not _alike(first, second) and _alike(first, scorer.logits(ids)[:, :half]):
        raise UserError(
            "the objective 'causal' does not suit this model: its predictions depend on later tokens, so it would "
            "see the answer. Give it a causal attention mask, or set `objective: masked`."
        )


@torch.no_grad()
def check_isolation(scorer: Scorer) -> None:
    """A document packed after another must get the logits that it gets alone."""
    config = None if scorer.own_code else scorer.model.config
    # The mask that parts a bidirectional model's documents would replace its sliding window.
    bidirectional = scorer.objective.attention is Attention.BIDIRECTIONAL
    if config and not (bidirectional and getattr(config, "local_attention", None)):
        ids = torch.arange(8, 16)[None]
        try:
            packed = scorer.logits(ids, positions=torch.tensor([[0, 1, 2, 0, 1, 2, 3, 4]]))
            if _alike(packed, torch.cat([scorer.logits(ids[:, :3]), scorer.logits(ids[:, 3:])], 1)):
                return
        except (TypeError, ValueError, RuntimeError, IndexError):
            pass  # it takes no positions, or no such mask
    raise UserError(
        "this model cannot keep packed documents apart, as `packing: isolated` asks and as conversations need. "
        "Use `packing: documents`, which gives each its own sequence, or for plain text `packed`."
    )


def _alike(first: Tensor, second: Tensor) -> bool:
    return bool((first - second).abs().max() <= 1e-4 * first.abs().max())
