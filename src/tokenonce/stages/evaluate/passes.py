"""What a model can be given in one pass, and batches of rows to fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from tokenonce.config.objective import Attention
from tokenonce.model.loss import CHUNK_ELEMENTS
from tokenonce.model.scorer import Scorer
from tokenonce.store.records import TokenizerFacts

TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 16384}


@dataclass(frozen=True)
class Passes:
    scorer: Scorer
    tokenizer: TokenizerFacts
    context: int
    device: torch.device
    tokens_at_once: int
    padding: Literal["to longest", "to context", "none"]

    @property
    def pad_id(self) -> int:
        return self.tokenizer["eos_id"] if self.tokenizer["pad_id"] is None else self.tokenizer["pad_id"]

    def batches(self, sizes: Sequence[int] | np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """Rows of about one size, and their width. The longest come first, so that too little memory shows at once."""
        sizes = np.asarray(sizes)
        order, start = np.argsort(-sizes, kind="stable"), 0
        while start < len(order):
            width = self.context if self.padding == "to context" else int(sizes[order[start]])
            rows = order[start : start + max(1, self.tokens_at_once // width)]
            if self.padding == "none":
                rows = rows[sizes[rows] == width]
            elif self.padding == "to longest":  # a smaller batch is cheaper than one with much padding
                rows = rows[: max(np.sum(sizes[rows] >= 0.9 * width), self.tokens_at_once // width // 4)]
            yield rows, width
            start += len(rows)

    def token_scores(
        self, ids: np.ndarray, places: np.ndarray, targets: np.ndarray, **arrays: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As the scorer's, for places in any order. A target that is asked for twice at one place is computed once."""
        pairs, back = np.unique(places << 32 | targets.astype(np.int64), return_inverse=True)
        if len(pairs) == ids.size and (pairs >> 32 != np.arange(ids.size)).any():
            pairs = np.append(pairs, 0)  # the scorer takes as many places as tokens to mean each in turn
        given = {"ids": ids, "scored": pairs >> 32, "targets": pairs & 0xFFFFFFFF, **arrays}
        scores = self.scorer.token_scores(
            **{name: torch.from_numpy(array).to(self.device) for name, array in given.items()}
        )
        return scores[0].cpu().numpy()[back], scores[1].cpu().numpy()[back]


def passes_for(scorer: Scorer, tokenizer: TokenizerFacts, context: int, device: torch.device) -> Passes:
    tokens = TOKENS_AT_ONCE[device.type]
    if not scorer.from_hidden:  # it gives logits for every position
        tokens = min(tokens, 2 * CHUNK_ELEMENTS[device.type] // tokenizer["vocab_size"])
    padding: Literal["to longest", "to context", "none"] = "to longest"
    if scorer.own_code and not _takes_short_rows(scorer, context, device):
        padding = "to context"
    elif (
        scorer.own_code and scorer.objective.attention is Attention.BIDIRECTIONAL
    ):  # it cannot be told to ignore padding
        padding = "none"
    return Passes(scorer, tokenizer, context, device, tokens, padding)


@torch.no_grad()
def _takes_short_rows(scorer: Scorer, context: int, device: torch.device) -> bool:
    """A user's module may have been written, or traced, for one length."""
    ids = torch.arange(context, device=device)[None] % 8
    whole, is_causal = scorer.logits(ids), scorer.objective.attention is Attention.CAUSAL
    for length in (1, context // 2 + 1):
        try:
            part = scorer.logits(ids[:, :length])
        except Exception:  # whatever its code raises
            return False
        if part.shape[1] != length or (is_causal and not alike(whole[:, :length], part)):
            return False
    return True


def alike(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether logits differ by no more than rounding."""
    return bool((first - second).abs().max() <= 2e-5 * first.abs().max())
