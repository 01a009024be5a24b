"""Cross-entropy straight from hidden states, a chunk of rows at a time, so that the logits are never all in memory.

With a large vocabulary, the logits and their gradient outweigh the rest of a small model. The gradient of a summed
cross-entropy is known as soon as a chunk's logits are, so it is taken there, and nothing is computed twice.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tokenonce.model import tiled_loss

# Logits in a chunk. A GPU needs large products to be busy.
CHUNK_ELEMENTS = {"cpu": 1 << 24, "cuda": 1 << 28}
ALIGNMENT = 64  # products are much slower into rows of an odd length, such as GPT-2's 50,257
FP16_RANGE = 2.0**15
FEATURE_SUM = 32.0  # over a chunk's rows. It divides fp16's range between the two operands of a product.


@dataclass(frozen=True)
class TrainingLoss:
    """The sum of the scored tokens' losses, in a pass that has a backward pass.

    `z_loss` weighs a penalty on each token's squared `logsumexp(logits)`. It is in the gradient and not in the value,
    which stays the cross-entropy that is logged.
    """

    z_loss: float = 0.0

    def from_hidden(self, hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
        return summed_loss(hidden, weight, bias, targets, self.z_loss)

    def from_logits(self, logits: Tensor, targets: Tensor) -> Tensor:
        logits = logits.float()
        if not self.z_loss:
            return torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
        log_sums = logits.logsumexp(1)
        penalty = self.z_loss * log_sums.square().sum()
        return (log_sums - logits.gather(1, targets[:, None])[:, 0]).sum() + (penalty - penalty.detach())


def summed_loss(hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, z_loss: float = 0.0) -> Tensor:
    """`cross_entropy(linear(hidden, weight, bias), targets, reduction="sum")`, under autocast too."""
    return _SummedLoss.apply(hidden, weight, bias, targets, z_loss)


@torch.no_grad()
def token_scores(hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each target's loss, and whether it is the likeliest token."""
    losses = hidden.new_empty(len(targets), dtype=torch.float32)
    likeliest = torch.empty_like(targets, dtype=torch.bool)
    for rows, logits in _chunks(*_lowered(hidden, weight, bias)):
        log_probabilities = _in_float32(torch.log_softmax, logits)
        losses[rows] = -log_probabilities.gather(1, targets[rows, None])[:, 0]
        likeliest[rows] = -losses[rows] >= log_probabilities.amax(1)
        del log_probabilities  # before the next chunk's are made
    return losses, likeliest


class _SummedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, z_loss: float
    ) -> Tensor:
        hidden, weight, bias = _lowered(hidden, weight, bias)
        trains_weight = context.needs_input_grad[1]  # a frozen head saves a third of the products
        if tiled_loss.tiles_for(hidden, weight):
            total, *context.gradients = tiled_loss.loss_and_gradients(
                hidden, weight, bias, targets, z_loss, _chunk_rows(hidden, weight), trains_weight
            )
            return total
        total = hidden.new_zeros((), dtype=torch.float32)
        of_hidden = torch.zeros_like(hidden, dtype=torch.float32)
        of_weight = torch.zeros_like(weight, dtype=torch.float32) if trains_weight else None
        of_bias = None if bias is None else torch.zeros_like(bias, dtype=torch.float32)
        for rows, logits in _chunks(hidden, weight, bias):
            losses, of_logits, bound = _losses_and_gradient(logits, targets[rows, None], z_loss)
            total += losses.sum()
            if of_bias is not None:
                of_bias += of_logits.sum(0)[: len(weight)]
            if hidden.dtype == torch.float16:
                _add_in_fp16(of_hidden[rows], of_weight, of_logits, bound, logits, hidden[rows], weight)
            else:
                _add_gradients(
                    of_hidden[rows], of_weight, logits.copy_(of_logits)[:, : len(weight)], hidden[rows], weight
                )
            del of_logits  # before the next chunk's is made
        context.gradients = of_hidden, of_weight, of_bias
        return total

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        gradients = context.__dict__.pop("gradients")  # they are scaled in place, so a second pass must fail
        return *(None if gradient is None else gradient.mul_(scale) for gradient in gradients), None, None


def _losses_and_gradient(logits: Tensor, targets: Tensor, z_loss: float) -> tuple[Tensor, Tensor, Tensor | float]:
    """Each row's loss, the logits' gradient in float32, and a bound on the sum of a row's magnitudes in it."""
    highest, right = logits.amax(1, keepdim=True).float(), logits.gather(1, targets).float()
    gradient = _in_float32(torch.softmax, logits)
    # The largest probability gives the softmax's denominator, and saves a second pass of exponentials.
    above_highest = -gradient.amax(1, keepdim=True).log()
    bound: Tensor | float = 2.0
    if z_loss:
        stretch = 1 + 2 * z_loss * (highest + above_highest)
        gradient *= stretch
        bound = 1 + stretch.abs().amax()
    return highest - right + above_highest, gradient.scatter_(1, targets, gradient.gather(1, targets) - 1), bound


def _add_gradients(
    of_hidden: Tensor, of_weight: Tensor | None, of_logits: Tensor, hidden: Tensor, weight: Tensor
) -> None:
    """`of_hidden` and `of_weight` are float32, whatever the type of the others."""
    if hidden.dtype == torch.float32:
        of_hidden.addmm_(of_logits, weight)
        if of_weight is not None:
            of_weight.addmm_(of_logits.T, hidden)
    else:
        of_hidden += of_logits @ weight
        if of_weight is not None:
            of_weight += of_logits.T @ hidden


def _add_in_fp16(
    of_hidden: Tensor,
    of_weight: Tensor | None,
    of_logits: Tensor,
    bound: Tensor | float,
    room: Tensor,
    hidden: Tensor,
    weight: Tensor,
) -> None:
    """Loss scaling comes too late for these products, so their operands are scaled here to fit fp16's range.

    Unscaled, small probabilities would round to 0, and a sum over thousands of rows would pass 65,504.
    """
    lift = FP16_RANGE / bound / torch.linalg.vector_norm(weight, torch.inf).float().clamp(min=FEATURE_SUM)
    lifted = room.copy_(of_logits.mul_(lift))[:, : len(weight)]
    of_hidden.addcdiv_(lifted @ weight, lift)
    if of_weight is not None:
        shrink = FEATURE_SUM / hidden.abs().sum(0, dtype=torch.float32).clamp(min=1e-6)
        of_weight.addcdiv_(lifted.T @ (hidden * shrink).half(), lift * shrink)


def _in_float32(softmax: Callable[..., Tensor], logits: Tensor) -> Tensor:
    return softmax(logits, 1, out=logits) if logits.dtype == torch.float32 else softmax(logits, 1, dtype=torch.float32)


def _lowered(hidden: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
    device = hidden.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
    return hidden.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)


def _chunk_rows(hidden: Tensor, weight: Tensor) -> int:
    chunks = max(1, -(-len(hidden) * len(weight) // CHUNK_ELEMENTS[hidden.device.type]))
    return max(1, -(-len(hidden) // chunks))


def _chunks(hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Iterator[tuple[slice, Tensor]]:
    """Logits, padded with -inf. Each chunk overwrites the last, since fresh memory is slow."""
    count, size = len(hidden), _chunk_rows(hidden, weight)
    buffer = hidden.new_empty(size, -(-len(weight) // ALIGNMENT) * ALIGNMENT)
    for start in range(0, count, size):
        rows = slice(start, min(start + size, count))
        logits = buffer[: rows.stop - start]
        logits[:, len(weight) :] = -torch.inf
        _write_logits(logits[:, : len(weight)], hidden[rows], weight, bias)
        yield rows, logits


def _write_logits(logits: Tensor, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    if tiles := tiled_loss.tiles_for(hidden, weight):
        for tile in tiles:
            logits[:, tile] = tiled_loss.tile_logits(hidden, weight, bias, tile)
    elif bias is None:
        torch.mm(hidden, weight.T, out=logits)
    else:
        torch.addmm(bias, hidden, weight.T, out=logits)
