"""A pass of a model over fake tensors, computed as its device would compute it."""

import copy
import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

import torch
import transformers
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from tokenonce.config.training import Execution
from tokenonce.model import loss
from tokenonce.model.device import DTYPES
from tokenonce.model.layers import apply_execution, layers_of
from tokenonce.model.lora import lowerable
from tokenonce.model.memory.tally import Tally, telling_rows
from tokenonce.model.scorer import Scorer
from tokenonce.store.records import Moment

_TRACED = "tokenonce_traced"


@dataclass(frozen=True)
class Pass:
    device: str  # its type
    precision: str
    length: int
    scored_share: float  # of each row's positions
    lowered: bool  # whether the weights come in `precision`, or else autocast lowers them
    dense_mask: bool
    has_flash: bool  # whether a GPU would have flash attention
    execution: Execution
    z_loss: float
    trains: bool = True

    @property
    def scored(self) -> int:
        return max(1, round(self.length * self.scored_share))


def trace(outline: Scorer, traced: Pass) -> list[Moment]:
    """What the pass holds beside the weights and their gradients."""
    with FakeTensorMode(allow_non_fake_inputs=True), ExitStack() as stack:
        scorer = _fake_copy(outline, DTYPES[traced.precision], traced.lowered)
        scorer.train(traced.trains)
        trained = [weight for weight in scorer.parameters() if weight.requires_grad and traced.trains]
        gradients = [torch.empty_like(weight) for weight in trained]
        scorer.loss = loss.TrainingLoss(traced.z_loss)
        tally = Tally(_rows(outline, traced), [*scorer.state_dict().values(), *gradients])
        for weight, gradient in zip(trained, gradients, strict=True):
            weight.grad = gradient
            weight.register_post_accumulate_grad_hook(tally.gradient_came)
        # Experts that go one by one cannot be followed without data, and hold as much as grouped ones.
        apply_execution(scorer, replace(traced.execution, compile=False, experts="grouped_mm"), torch.device("cpu"))
        for layer in layers_of(scorer):
            layer.register_forward_pre_hook(lambda *_: tally.layer_begins())
        stack.enter_context(_attending_as(scorer, traced))
        stack.enter_context(_in_one_chunk(tally))
        with tally, torch.set_grad_enabled(traced.trains):
            ids = torch.empty(tally.rows, traced.length, dtype=torch.long)
            scored, targets = torch.empty(2, tally.rows * traced.scored, dtype=torch.long)
            with torch.autocast("cpu", DTYPES[traced.precision], enabled=traced.precision != "fp32"):
                total = scorer(ids, scored, targets)
            if traced.trains:
                total.backward()
    return tally.moments()


def _rows(outline: Scorer, traced: Pass) -> int:
    sizes = [size for tensor in (*outline.parameters(), *outline.buffers()) for size in tensor.shape]
    settings = {} if outline.own_code else outline.model.config.get_text_config().to_dict()
    sizes += [value for name, value in settings.items() if type(value) is int and not name.endswith("_id")]
    return telling_rows([*sizes, traced.length, traced.scored])


def _fake_copy(outline: Scorer, dtype: torch.dtype, lowers_all: bool) -> Scorer:
    lowered = set(outline.parameters()) if lowers_all else lowerable(outline.model)
    fakes: dict[int, Any] = {
        id(buffer): torch.empty(buffer.shape, dtype=buffer.dtype) for buffer in outline.buffers()
    } | {
        id(weight): nn.Parameter(
            torch.empty(weight.shape, dtype=dtype if weight in lowered else torch.float32), weight.requires_grad
        )
        for weight in outline.parameters()
    }
    return copy.deepcopy(outline, fakes)


@contextmanager
def _attending_as(scorer: Scorer, traced: Pass) -> Iterator[None]:
    """Given fake tensors, transformers would always make a mask. It makes none for a kernel that it does not know."""
    transformers.AttentionInterface.register(_TRACED, functools.partial(_attend, dense_mask=traced.dense_mask))
    for module in scorer.modules():
        config: Any = getattr(module, "config", None)
        if getattr(module, "_supports_attention_backend", False) and config._attn_implementation != "eager":
            config._attn_implementation = _TRACED
    attention = functional.scaled_dot_product_attention

    def fused(
        query: Tensor, key: Tensor, value: Tensor, attn_mask: Any = None, dropout_p: float = 0, **rest: Any
    ) -> Any:
        """A GPU's kernels, unlike a CPU's, keep no weights of attention for the sake of dropout."""
        is_plain = rest.get("enable_gqa") and not traced.has_flash  # no other fused kernel takes grouped queries
        with sdpa_kernel(SDPBackend.MATH) if is_plain else nullcontext():
            return attention(query, key, value, attn_mask, **rest)

    with patch.object(functional, attention.__name__, fused if traced.device == "cuda" else attention):
        yield


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any = None,
    *,
    dense_mask: bool,
    **options: Any,
) -> Any:
    rows, _, length, _ = query.shape
    if attention_mask is None and dense_mask:
        attention_mask = torch.empty(rows, 1, length, length, dtype=torch.bool)
    return sdpa_attention_forward(module, query, key, value, attention_mask, **options)


@contextmanager
def _in_one_chunk(tally: Tally) -> Iterator[None]:
    """The loss takes all rows at once, and the tally notes which of its tensors would have been cut into chunks."""
    summed_loss = loss.summed_loss

    def noted(hidden: Tensor, weight: Tensor, *others: Any, **options: Any) -> Any:
        tally.chunked_widths = range(len(weight), len(weight) + loss.ALIGNMENT)
        result = summed_loss(hidden, weight, *others, **options)
        tally.chunked_widths = range(0)
        return result

    with patch.dict(loss.CHUNK_ELEMENTS, cpu=1 << 62), patch.object(loss, summed_loss.__name__, noted):
        yield
