"""A model with its optimizer, on one rank, and the step that they take."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.config.training import Execution, Training
from tokenonce.model.batches.order import derive
from tokenonce.model.batches.rows import Batch
from tokenonce.model.scorer import Scorer, as_tensors
from tokenonce.stages.train.parallel import accumulating, distribute, whole
from tokenonce.stages.train.ranks import Ranks

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
MOMENTS = ("exp_avg", "exp_avg_sq")


def choose_precision(asked: str, device: torch.device) -> str:
    if device.type == "cpu":
        return "fp32" if asked == "auto" else asked
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    if asked == "bf16" and not has_bf16:
        raise UserError(f"the {torch.cuda.get_device_name(device)} has no bf16. Set `precision` to fp16 or auto.")
    return asked if asked != "auto" else "bf16" if has_bf16 else "fp16"


@dataclass
class Learner:
    scorer: Scorer
    wrapped: nn.Module  # what to call: the scorer, under DDP or FSDP
    optimizer: torch.optim.AdamW
    scaler: torch.amp.GradScaler
    training: Training
    precision: str
    ranks: Ranks

    def loss(self, batch: Batch) -> Tensor:
        device = self.ranks.device
        with torch.autocast(device.type, DTYPES[self.precision], enabled=self.precision != "fp32"):
            return self.wrapped(**as_tensors(batch, device))

    def step(self, number: int, batches: list[Batch], rate: float) -> tuple[Tensor, Tensor]:
        """Gives this rank's part of the step's mean loss, and the norm of the whole gradient."""
        self._seed_dropout(number)
        # Each token weighs the same, whichever rank and micro-batch it is in.
        scored = self.ranks.sum(torch.tensor(sum(len(batch.targets) for batch in batches))).clamp(min=1)
        total = torch.zeros((), device=self.ranks.device)
        for batch in batches:
            with accumulating(self.wrapped, last=batch is batches[-1]):
                part = self.loss(batch) / scored
                self.scaler.scale(part * self.ranks.count).backward()  # DDP and FSDP divide by the ranks
            total += part.detach()
        self.scaler.unscale_(self.optimizer)
        weights = [weight for weight in self.scorer.parameters() if weight.grad is not None]
        norm = whole(nn.utils.get_total_norm([weight.grad for weight in weights if weight.grad is not None]))
        if self.training.clip:
            nn.utils.clip_grads_with_norm_(weights, self.training.clip, norm)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return total, norm

    def tensors(self) -> dict[str, Tensor]:
        """All that a checkpoint holds as tensors. Loading writes into these."""
        names = {tensor: name for name, tensor in self.scorer.model.state_dict(keep_vars=True).items()}
        state = {f"model.{name}": tensor.detach() for tensor, name in names.items()}
        for weight, moments in self.optimizer.state.items():
            state |= {f"{kind}.{names[weight]}": tensor for kind, tensor in moments.items()}
        return {name: tensor if tensor.ndim else tensor.view(1) for name, tensor in state.items()}

    def restore_scale(self, saved: Json) -> None:
        if saved:
            self.scaler.load_state_dict(saved)

    def _seed_dropout(self, step: int) -> None:
        """Seeded anew at each step, the generators need no place in a checkpoint."""
        seed = derive("dropout", self.training.seed, step, self.ranks.rank)
        torch.default_generator.manual_seed(seed)
        if self.ranks.device.type == "cuda":
            torch.cuda.manual_seed(seed)


def make_learner(scorer: Scorer, training: Training, execution: Execution, ranks: Ranks) -> Learner:
    precision = choose_precision(training.precision, ranks.device)
    wrapped = distribute(scorer.train(), execution, ranks, DTYPES[precision])
    weights = [weight for weight in scorer.parameters() if weight.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": training.weight_decay},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(training.betas[0], training.betas[1]), fused=True)
    for weight in weights:  # AdamW would make these at its first step, too late for a checkpoint to be read into
        moments = {kind: torch.zeros_like(weight) for kind in MOMENTS}
        optimizer.state[weight] = {"step": torch.zeros((), device=ranks.device), **moments}
    scaler = torch.amp.GradScaler(ranks.device.type, enabled=precision == "fp16")
    return Learner(scorer, wrapped, optimizer, scaler, training, precision, ranks)
