"""One way to ask any model for its loss on a batch, whoever wrote it and whichever its objective."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel
from transformers.activations import NewGELUActivation

from tokenonce.config.errors import UserError
from tokenonce.config.objective import Attention, Objective
from tokenonce.model import experts, loss, preference, varlen
from tokenonce.model.batches.rows import Batch
from tokenonce.model.build import build, context_length, position_offset
from tokenonce.model.origin import Origin, objective_in
from tokenonce.store import Store

DEFAULT_CONTEXT = 1024  # for a model that states no limit


def load_scorer(store: Store, origin: Origin, seed: int = 0) -> "Scorer":
    """An origin's model on the CPU, in evaluation mode."""
    scorer = scorer_of(build(store, origin, seed), origin)
    scorer.choose_loss()
    return scorer


def scorer_of(model: nn.Module, origin: Origin) -> "Scorer":
    """An origin's model, or a miniature or skeleton of it, with the wishes in its `config` that the model lacks."""
    scorer = Scorer(model, objective_in(origin), own_code="factory" in origin)
    if isinstance(kernel := origin["config"].get("attn_implementation"), str):
        scorer.configured_attention = kernel
    if origin["config"].get("output_router_logits") is False:
        scorer.balance = 0.0
    return scorer


class Scorer(nn.Module):
    """Called with a Batch's tensors, it gives the sum of the scored tokens' losses, or the `pair_sums` of pairs.

    DDP and FSDP wrap this module rather than the model, so that the head's weights are at hand for the loss.
    """

    def __init__(self, model: nn.Module, objective: Objective, own_code: bool = False) -> None:
        super().__init__()
        self.model: Any = model
        self.objective = objective
        self.own_code = own_code  # it is given ids alone, and always at the full length, at which it may be traced
        self.from_hidden = False
        self.loss = loss.TrainingLoss()
        self.beta = 0.0  # of a run that learns from pairs
        self.offset = 0 if own_code else position_offset(model)
        self.balance = None if own_code else experts.balance_weight(model)  # None if there is no such loss
        self.configured_attention: str | None = None
        self.varlen = False  # whether packed documents go without a dense mask, where the device can
        if not own_code:
            experts.choose_experts(model, "auto")
        for module in model.modules():
            for name, child in module.named_children():
                if type(child) is NewGELUActivation:  # the same function, in one kernel rather than eight
                    setattr(module, name, nn.GELU("tanh"))
        self.eval()

    @torch.no_grad()
    def choose_loss(self) -> None:
        """Skip the model's own head if its logits are that head's output, untouched.

        Some models scale or cap them. Some add a bias, which is zero at first, and fits only rows as wide as logits.
        """
        head = self.model.get_output_embeddings() if isinstance(self.model, PreTrainedModel) else None
        if self.own_code or type(head) is not nn.Linear:
            return
        ids = torch.arange(4, 6, device=head.weight.device)[None]
        hidden_width = head.in_features + (head.in_features == head.out_features)
        self.from_hidden = all(self._passes_on(head, ids, width) for width in (head.out_features, hidden_width))

    def train(self, mode: bool = True) -> "Scorer":
        """Pairs are learnt without dropout or other noise: the reference had none, so it would count as a reward."""
        return super().train(mode and not self.objective.compares)

    def forward(
        self,
        ids: Tensor,
        scored: Tensor,
        targets: Tensor,
        real: Tensor | None = None,
        positions: Tensor | None = None,
        reference: Tensor | None = None,
    ) -> Tensor:
        if reference is not None:
            losses = self._token_losses(ids, scored, targets, real)
            return preference.pair_sums(losses, scored // ids.shape[1], reference, self.beta)
        if not torch.is_grad_enabled():
            return self.token_scores(ids, scored, targets, real, positions)[0].sum(dtype=torch.float64)
        routing = {"output_router_logits": True} if self.balance else {}
        output, rows = self._scored_rows(ids, scored, real, positions, **routing)
        if self.from_hidden:
            head = self.model.get_output_embeddings()
            total = self.loss.from_hidden(rows, head.weight, head.bias, targets)
        else:
            total = self.loss.from_logits(rows, targets)
        if self.balance:  # in the gradient alone, so that the loss which is logged stays the cross-entropy
            penalty = self.balance * experts.imbalance(self.model, output, ids, scored, real)
            total = total + (penalty - penalty.detach())
        return total

    @torch.no_grad()
    def token_scores(
        self, ids: Tensor, scored: Tensor, targets: Tensor, real: Tensor | None = None, positions: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each scored token's loss, and whether it was the likeliest. Logits are computed for those tokens alone."""
        _, rows = self._scored_rows(ids, scored, real, positions)
        if self.from_hidden:
            head = self.model.get_output_embeddings()
            return loss.token_scores(rows, head.weight, head.bias, targets)
        return functional.cross_entropy(rows.float(), targets, reduction="none"), rows.argmax(1) == targets

    def logits(self, ids: Tensor, real: Tensor | None = None, positions: Tensor | None = None) -> Tensor:
        return _logits_in(self._call(ids, real, positions))

    def context(self) -> int:
        """The length at which to score a model that was not trained here."""
        if not self.own_code:
            return context_length(self.model) or DEFAULT_CONTEXT
        length = DEFAULT_CONTEXT
        while length > 2:
            with contextlib.suppress(Exception), torch.no_grad():  # only trying tells what a user's module takes
                self.logits(torch.zeros(1, length, dtype=torch.long))
                break
            length //= 2
        return length

    def _token_losses(self, ids: Tensor, scored: Tensor, targets: Tensor, real: Tensor | None) -> Tensor:
        if not torch.is_grad_enabled():
            return self.token_scores(ids, scored, targets, real)[0]
        _, rows = self._scored_rows(ids, scored, real, None)
        if self.from_hidden:
            return preference.token_losses(rows, self.model.get_output_embeddings(), targets)
        return functional.cross_entropy(rows.float(), targets, reduction="none")

    def _passes_on(self, head: nn.Module, ids: Tensor, width: int) -> bool:
        marker = torch.linspace(-1e3, 1e3, 2 * width, device=ids.device).view(1, 2, -1)
        with _replaced(head, lambda hidden: marker.clone()), contextlib.suppress(RuntimeError, IndexError, UserError):
            return torch.equal(self.logits(ids), marker)
        return False

    def _scored_rows(
        self, ids: Tensor, scored: Tensor, real: Tensor | None, positions: Tensor | None, **options: Any
    ) -> tuple[Any, Tensor]:
        """The model's output, and its hidden states or else its logits at the scored positions."""
        head = self.model.get_output_embeddings() if self.from_hidden else None
        with _replaced(head, _unchanged) if head else contextlib.nullcontext():
            output = self._call(ids, real, positions, **options)
        rows = _logits_in(output).flatten(0, 1)
        return output, rows if len(scored) == len(rows) else rows.index_select(0, scored)

    def _call(self, ids: Tensor, real: Tensor | None, positions: Tensor | None, **options: Any) -> Any:
        if self.own_code:
            # TorchScript would rewrite its graph after a few steps, and a resumed run would round differently.
            with torch.jit.optimized_execution(False):
                return self.model(ids)
        causal = self.objective.attention is Attention.CAUSAL
        if causal or self.model.config.is_encoder_decoder:
            options["use_cache"] = False
        if positions is not None:
            options["position_ids"] = positions + self.offset
            self.varlen = self.varlen and varlen.take_up(self.model, ids.device)
            if self.varlen:
                with varlen.packed(positions, real, causal):
                    return self.model(input_ids=ids, **options)
        # A causal model never sees padding on the right, and transformers tells its documents apart by their positions.
        if positions is not None and not causal:
            document = (positions == 0).cumsum(1)
            apart = document[:, None, :, None] != document[:, None, None, :]
            options["attention_mask"] = torch.zeros_like(apart, dtype=torch.float32).masked_fill_(apart, -torch.inf)
        elif real is not None and not causal:
            options["attention_mask"] = real.long()
        return self.model(input_ids=ids, **options)


def as_tensors(batch: Batch, device: torch.device) -> dict[str, Tensor]:
    arrays = {name: array for name, array in batch._asdict().items() if array is not None}
    return {name: torch.from_numpy(array).to(device, non_blocking=True) for name, array in arrays.items()}


def _logits_in(output: Any) -> Tensor:
    if isinstance(output, dict):
        output = output.get("logits")
    elif isinstance(output, tuple | list) and output:
        output = getattr(output, "logits", output[0])
    if not isinstance(output, Tensor) or output.ndim != 3:
        found = f"the shape {list(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
        raise UserError(f"the model should return logits of the shape [batch, length, vocabulary], not {found}.")
    return output


def _unchanged(hidden: Tensor) -> Tensor:
    return hidden


@contextlib.contextmanager
def _replaced(module: Any, forward: Callable[[Tensor], Tensor]) -> Iterator[None]:
    module.forward = forward
    try:
        yield
    finally:
        del module.forward
