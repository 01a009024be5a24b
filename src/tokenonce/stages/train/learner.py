"""A model with its optimizer, on one rank, and the step that they take."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from tokenonce.config.base import Json
from tokenonce.config.training import Training
from tokenonce.model.batches.order import derive
from tokenonce.model.batches.rows import Batch
from tokenonce.model.device import DTYPES
from tokenonce.model.lora import has_adapters
from tokenonce.model.loss import TrainingLoss
from tokenonce.model.optimizers import make_optimizer
from tokenonce.model.parallel import Placed, whole
from tokenonce.model.ranks import Ranks
from tokenonce.model.scorer import Scorer, as_tensors

LEAST_SCALE = 1.0  # a gradient that overflows fp16 unscaled has diverged


@dataclass
class Learner:
    placed: Placed
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    training: Training
    precision: str
    ranks: Ranks
    before_update: list[Callable[[], None]] = field(default_factory=list)  # until then, a step changes no `tensors()`

    @property
    def scorer(self) -> Scorer:
        return self.placed.scorer

    def loss(self, batch: Batch) -> Tensor:
        device = self.ranks.device
        with torch.autocast(device.type, DTYPES[self.precision], enabled=self.precision != "fp32"):
            return self.placed.wrapped(**as_tensors(batch, device))

    def step(self, number: int, batches: list[Batch], rate: float) -> tuple[Tensor, Tensor]:
        """Gives this rank's part of the step's mean loss and of any other figures, and the whole gradient's norm."""
        total, norm = self._take_gradient(number, batches)
        # A step that overflows fp16 is taken again with half the scale. Skipping it would leave its batch unlearnt.
        while self.precision == "fp16" and not norm.isfinite():
            scale = self.scaler.get_scale()
            if scale <= LEAST_SCALE or self.ranks.any(not total[0].isfinite()):
                return total, norm
            self.scaler.update(scale / 2)
            self.optimizer.zero_grad()
            total, norm = self._take_gradient(number, batches)
        if self.training.clip:
            nn.utils.clip_grads_with_norm_(self.scorer.parameters(), self.training.clip, norm)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        for call in self.before_update:
            call()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return total, norm

    def check_step(self, number: int, loss: float, norm: float) -> None:
        """Stop a run that has diverged. All ranks give the same figures."""
        if math.isfinite(loss) and math.isfinite(norm):
            return
        cause = f"the {'gradient' if math.isfinite(loss) else 'loss'} is not finite at step {number:,}"
        cure = "Lower `learning_rate` or lengthen `warmup`"
        if self.precision == "fp16":
            cause += ": it overflows fp16 even with no loss scaling" if math.isfinite(loss) else ""
            cure += ", or set `precision` to bf16 or fp32"
        self.ranks.fail(f"{cause}. {cure}. `tokenonce trace RUN --step N` shows a step's text.")

    def tensors(self) -> dict[str, Tensor]:
        """All that a checkpoint holds as tensors. Loading writes into these."""
        names = {tensor: name for name, tensor in self.scorer.model.state_dict(keep_vars=True).items()}
        if has_adapters(self.scorer.model):  # what is frozen comes from the origin again
            names = {tensor: name for tensor, name in names.items() if tensor.requires_grad}
        state = {f"model.{name}": tensor.detach() for tensor, name in names.items()}
        for weight, moments in self.optimizer.state.items():
            state |= {f"{kind}.{names[weight]}": tensor for kind, tensor in moments.items()}
        return {name: tensor if tensor.ndim else tensor.view(1) for name, tensor in state.items()}

    def restore_scale(self, saved: Json) -> None:
        if saved:  # an earlier release lowered the scale without limit
            self.scaler.load_state_dict(saved | {"scale": max(saved["scale"], LEAST_SCALE)})

    def _take_gradient(self, number: int, batches: list[Batch]) -> tuple[Tensor, Tensor]:
        self._seed_dropout(number)
        # Each token or pair weighs the same, whichever rank and micro-batch it is in.
        counted = self.ranks.sum(torch.tensor(sum(batch.counted for batch in batches))).clamp(min=1)
        total = torch.zeros(1, device=self.ranks.device)
        for batch in batches:
            with self.placed.accumulating(last=batch is batches[-1]):
                part = self.loss(batch).view(-1) / counted
                self.scaler.scale(part[0] * self.ranks.count).backward()  # DDP and FSDP divide by the ranks
            total = total + part.detach()
        self.scaler.unscale_(self.optimizer)
        gradients = [weight.grad for weight in self.scorer.parameters() if weight.grad is not None]
        return total, whole(nn.utils.get_total_norm(gradients))

    def _seed_dropout(self, step: int) -> None:
        """Seeded anew at each step, the generators need no place in a checkpoint."""
        seed = derive("dropout", self.training.seed, step, self.ranks.rank)
        torch.default_generator.manual_seed(seed)
        if self.ranks.device.type == "cuda":
            torch.cuda.manual_seed(seed)


def make_learner(placed: Placed, training: Training, precision: str, ranks: Ranks) -> Learner:
    placed.scorer.loss, placed.scorer.beta = TrainingLoss(training.z_loss), training.beta
    optimizer = make_optimizer(placed.scorer.model, training, precision, replicated=ranks.count > 1)
    scaler = torch.amp.GradScaler(ranks.device.type, enabled=precision == "fp16")
    return Learner(placed, optimizer, scaler, training, precision, ranks)
