"""The processes that train one model, and the little that they say to each other outside the gradients."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from tokenonce.config.errors import UserError
from tokenonce.model.device import choose_device

JOINING_SECONDS = 120  # the other ranks may still be importing torch
PATIENCE = timedelta(minutes=30)  # the others wait while rank 0 hashes a large model
# If DDP were a group's last owner, it would join gloo's threads while holding the GIL that they wait for.
_GROUPS: list[object] = []


@dataclass(frozen=True)
class Ranks:
    rank: int
    count: int
    device: torch.device
    per_node: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def sum(self, values: Tensor) -> Tensor:
        values = values.to(self.device, non_blocking=True)
        if self.count > 1:
            dist.all_reduce(values)
        return values

    def any(self, flag: bool) -> bool:
        return bool(self.sum(torch.tensor(float(flag))))

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        self.any(False)

    def hand_in(self, topic: str, text: str, unless: threading.Event) -> list[str] | None:
        """Rank 0 gets all ranks' texts, unless the event comes first. No collective, so any thread may call it."""
        if self.count == 1:
            return [text]
        board: Any = dist.group.WORLD.get_group_store()  # type: ignore[union-attr]
        keys = [f"{topic}/{rank}" for rank in range(self.count)]
        board.set(keys[self.rank], text)
        if not self.leads:
            return None
        while not board.check(keys):  # a call that blocked would keep other threads from the store
            if unless.wait(0.02):
                return None
        return [board.get(key).decode() for key in keys]

    def fail(self, message: str) -> NoReturn:
        """Stop on an error that every rank has met. Rank 0 reports it, and must not be ended before it has."""
        if self.leads:
            raise UserError(message)
        time.sleep(5)
        raise SystemExit(1)


@contextmanager
def joined() -> Iterator[Ranks]:
    """Join the ranks that the environment describes, as torchrun's does."""
    count = int(os.environ.get("WORLD_SIZE", 1))
    ranks = Ranks(
        int(os.environ.get("RANK", 0)), count, choose_device(), int(os.environ.get("LOCAL_WORLD_SIZE", count))
    )
    if ranks.count > 1 and ranks.device.type == "cuda":
        dist.init_process_group("nccl", timeout=PATIENCE, device_id=ranks.device)  # on ROCm, this name means RCCL
    elif ranks.count > 1:
        dist.init_process_group("gloo", timeout=PATIENCE)
    _GROUPS.append(dist.group.WORLD)
    yield ranks
    if ranks.count > 1:  # not after an error, when this could wait for ranks that will never come
        ranks.wait()
        dist.destroy_process_group()
