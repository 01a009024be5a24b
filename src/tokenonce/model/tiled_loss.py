"""A head's float32 cross-entropy and its gradients through oneDNN, a tile of the vocabulary at a time.

torch gives float32 products to MKL, which leaves AVX-512 unused on AMD's processors. oneDNN, which torch also holds, is
faster there, but reads and writes only whole tensors. So the probabilities are kept tile by tile, and nothing is copied
into or out of long rows. The choice rests on the processor and never on a timing, so that a resumed run rounds alike.
"""

import functools

import torch
from torch import Tensor

TILE_TOKENS = 512  # for each thread. oneDNN returns fresh memory, which is cheap only while it fits the cache.
LEAST_WORK = 1 << 27  # multiplications that repay oneDNN for compiling a kernel for their shape


@functools.cache
def prefers_onednn() -> bool:
    if not (torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")):
        return False
    name = torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""
    return "AMD" in name and torch.backends.cpu.get_cpu_capability() == "AVX512"


def tiles_for(hidden: Tensor, weight: Tensor) -> list[slice]:
    """The parts of the vocabulary for oneDNN to take in turn, or none if it is not to be used."""
    plain = type(hidden) is Tensor and hidden.is_cpu and hidden.dtype == torch.float32
    if not (plain and len(hidden) * weight.numel() >= LEAST_WORK and prefers_onednn()):
        return []
    size = TILE_TOKENS * torch.get_num_threads()
    return [slice(start, start + size) for start in range(0, len(weight), size)]


def tile_logits(hidden: Tensor, weight: Tensor, bias: Tensor | None, tile: slice) -> Tensor:
    return _linear(hidden, weight[tile], None if bias is None else bias[tile])


def loss_and_gradients(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, z_loss: float, chunk: int, trains_weight: bool
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    """The summed loss, and the gradients of `hidden`, `weight` and `bias`, from `chunk` rows at a time."""
    tiles, buffer = tiles_for(hidden, weight), hidden.new_empty(len(weight) * chunk)
    of_hidden, of_weight = -weight[targets], weight.new_zeros(weight.shape) if trains_weight else None
    of_bias = None if bias is None else -torch.bincount(targets, minlength=len(bias)).float()
    right = -(hidden * of_hidden).sum(1) + (0 if bias is None else bias[targets])
    bias = None if bias is None else bias.clamp(min=-1e30)  # a tile of nothing but -inf has no softmax
    total = hidden.new_zeros(())
    for start in range(0, len(hidden), chunk):
        rows = slice(start, start + chunk)
        own, by_feature = hidden[rows].contiguous(), hidden[rows].T.contiguous()
        room = buffer[: len(weight) * len(own)].view(len(weight), -1)
        parts = [room[tile].view(len(own), -1) for tile in tiles]
        pairs = [_softmax(tile_logits(own, weight, bias, tile), part) for tile, part in zip(tiles, parts, strict=True)]
        tops, above_tops = (torch.stack(figures) for figures in zip(*pairs, strict=True))
        highest = tops.amax(0)
        log_sums = tops - highest + above_tops  # taken from the highest logit, so that large logits lose no digits
        above_highest = log_sums.logsumexp(0)
        total += (highest - right[rows] + above_highest).sum()
        shares = log_sums.softmax(0) * (1 + 2 * z_loss * (highest + above_highest))
        for tile, part, share in zip(tiles, parts, shares, strict=True):
            part *= share[:, None]
            of_hidden[rows].add_(_linear(part, weight[tile].T))
            if of_weight is not None:
                of_weight[tile].view(len(by_feature), -1).add_(_linear(by_feature, part.T))
            if of_bias is not None:
                of_bias[tile].add_(part.sum(0))
    if of_weight is None:
        return total, of_hidden, None, of_bias
    for tile in tiles:  # each was summed as its transpose, which is how oneDNN gives it
        of_weight[tile] = of_weight[tile].view(weight.shape[1], -1).clone().T
    return total, of_hidden, of_weight.index_add_(0, targets, hidden, alpha=-1), of_bias


def _softmax(logits: Tensor, out: Tensor) -> tuple[Tensor, Tensor]:
    """Gives each row's highest logit, and by how much its `logsumexp` is above that."""
    return logits.amax(1), -torch.softmax(logits, 1, out=out).amax(1).log()


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As torch.compile calls oneDNN. The public way copies both operands into another layout, and the result back."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
