"""Placing a model on the ranks: a copy on each (DDP), or a slice of each weight (FSDP2). The model knows of neither."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from tokenonce.config.sharding import shard_count, shard_dimension
from tokenonce.config.training import Execution
from tokenonce.model.layers import apply_execution, layers_of
from tokenonce.model.lora import lowerable, multiplied
from tokenonce.model.origin import Origin
from tokenonce.model.outline import outline, replace_values
from tokenonce.model.parts import spread
from tokenonce.model.probe import check_isolation
from tokenonce.model.ranks import Ranks
from tokenonce.model.scorer import Scorer, scorer_of
from tokenonce.model.stand_in import stand_in
from tokenonce.store import Store
from tokenonce.store.damage import checking


@dataclass
class Placed:
    """A model on its rank's device."""

    scorer: Scorer
    wrapped: Any  # what to call: the scorer, under DDP or FSDP
    holds_gradients: bool = False  # whether FSDP has room for whole gradients

    @contextlib.contextmanager
    def accumulating(self, last: bool) -> Iterator[None]:
        """Copies exchange gradients once a step. Shards do so every time, unless they may hold them whole."""
        if hasattr(self.wrapped, "set_requires_gradient_sync"):
            self.wrapped.set_requires_gradient_sync(last or not self.holds_gradients)
            self.wrapped.set_requires_all_reduce(last)
        waits = isinstance(self.wrapped, DistributedDataParallel) and not last
        with self.wrapped.no_sync() if waits else contextlib.nullcontext():
            yield

    def reshard(self) -> None:
        """FSDP keeps the outermost weights whole from a forward pass to its backward pass, which validation lacks."""
        if hasattr(self.wrapped, "reshard"):
            self.wrapped.reshard()


def is_sharded(execution: Execution, ranks: Ranks) -> bool:
    return shard_count(execution, ranks.count, ranks.per_node) > 1


def place(
    store: Store,
    origin: Origin,
    execution: Execution,
    ranks: Ranks,
    dtype: torch.dtype,
    seed: int = 0,
    trains: bool = True,
    isolates: bool = False,
    resumes: bool = False,
    as_in_training: bool = False,
) -> Placed:
    """An origin's model on the ranks, in evaluation mode. All of them must ask.

    One that `trains` holds its weights in float32 and computes in `dtype`. One that is only scored holds them in
    `dtype`, and if it is sharded, all ranks must call it equally often. If it is scored `as_in_training`, it holds in
    `dtype` only those that autocast would lower anyway. One that `isolates` must keep packed documents apart. One that
    `resumes` is left without values, for a checkpoint to give them, unless it has adapters: then a checkpoint lacks the
    frozen weights, most of which are held in `dtype`.
    """
    resumes = resumes and "lora" not in origin
    if resumes and "factory" in origin:
        origin = origin.copy()
        origin.pop("weights", None)
    with _checking_in_shares(store, origin, ranks, resumes):
        model, weights = outline(store, origin, seed)
        scorer = scorer_of(model, origin)
        _probe(scorer, ranks, isolates)
        lowered = lowerable(model)
        if not trains:
            scorer.requires_grad_(False)
            lowered = {weight for weight in scorer.parameters() if weight.is_floating_point()}
        if as_in_training:
            lowered = set() if scorer.own_code else multiplied(model)
        for frozen in lowered:
            frozen.data = frozen.data.to(dtype)
        apply_execution(scorer, execution, ranks.device)
        if is_sharded(execution, ranks):
            _shard(scorer if trains else scorer.model, execution, ranks, dtype)
        for weight in scorer.parameters():
            if weight.is_meta:
                replace_values(weight, torch.empty_like(weight, device=ranks.device))
        if not is_sharded(execution, ranks):
            scorer.to(ranks.device)
        if not resumes:
            spread(weights, scorer.model.state_dict(), ranks)
    if not trains or ranks.count == 1 or is_sharded(execution, ranks):
        return Placed(scorer, scorer)
    # Looking for unused weights suits experts and users' modules. It also keeps DDP from regrouping gradients after
    # its first step, which would change the order of sums, so that a resumed run differed in its last bits.
    options: dict[str, Any] = {"find_unused_parameters": True, "gradient_as_bucket_view": True}
    return Placed(scorer, DistributedDataParallel(scorer, init_sync=False, **options))


def whole(tensor: Any) -> Tensor:
    """A tensor in full, if it is sharded. Then every rank must ask."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


@contextlib.contextmanager
def _checking_in_shares(store: Store, origin: Origin, ranks: Ranks, resumes: bool) -> Iterator[None]:
    """Each of an origin's files is hashed by one rank while the block reads them. No rank goes on before all are."""
    files = {} if "factory" in origin else origin.get("weights", {})  # a module's are checked as it is built
    read = [file for name, file in files.items() if not (resumes and name.endswith(".safetensors"))]
    try:
        with checking(store, sorted(read, key=lambda file: -file["size"])[ranks.rank :: ranks.count]):
            yield
    except (OSError, EOFError, ValueError, KeyError, TypeError):
        with checking(store, files.values()):  # the cause may be damage to a file in another rank's share
            raise
    ranks.wait()


def _probe(scorer: Scorer, ranks: Ranks, isolates: bool) -> None:
    """Rank 0 runs a stand-in on its CPU, as the gate ran a miniature, to choose the loss and to check isolation."""
    if ranks.leads:
        tried = scorer if scorer.own_code else stand_in(scorer)
        tried.choose_loss()
        if isolates:
            check_isolation(tried)
        scorer.from_hidden = tried.from_hidden
    scorer.from_hidden = ranks.any(scorer.from_hidden)


def _shard(root: nn.Module, execution: Execution, ranks: Ranks, dtype: torch.dtype) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
    from torch.distributed.tensor import Shard

    shards = shard_count(execution, ranks.count, ranks.per_node)
    axes = {"copies": ranks.count // shards, "shards": shards} if shards < ranks.count else {"shards": shards}
    mesh = init_device_mesh(ranks.device.type, tuple(axes.values()), mesh_dim_names=tuple(axes))
    # Autocast decides what the layers are given, so FSDP leaves their inputs alone.
    policy = MixedPrecisionPolicy(param_dtype=dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
    for unit in (*layers_of(root), root):
        fully_shard(
            unit,
            mesh=mesh,
            mp_policy=policy,
            shard_placement_fn=lambda weight: Shard(shard_dimension(weight.shape, shards)),
        )
