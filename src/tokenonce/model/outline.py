"""A model whose weights take no memory yet, and the way to come by them a piece at a time."""

import copy
import functools
import json
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from tokenonce.config.objective import Objective
from tokenonce.model.batches.order import derive
from tokenonce.model.build import build, configure, from_config, from_stored, skeleton, weights_folder
from tokenonce.model.lazy import ALL, Lazy, made_together
from tokenonce.model.lora import add_adapters, first_weights
from tokenonce.model.origin import Origin, lora_in, objective_in, without_lora
from tokenonce.model.tensor_files import read_header
from tokenonce.store import Store

# These four decide a new model's first weights, so they must not change.
MOST_BUILT_WHOLE = 150_000_000  # parameters
GROUPS = 64  # into which a larger model's tensors are put, within these bounds:
SMALLEST_GROUP, LARGEST_GROUP = 1 << 24, 1 << 29  # parameters


class Outline(NamedTuple):
    """A transformers model has its parameters on the meta device. A user's module is whole. Buffers are real."""

    model: nn.Module
    weights: dict[str, Lazy]  # in float32, by their names in the model. Tied ones are given once.

    def state(self) -> dict[str, Tensor]:
        """The state dict that the model would have, once it had its weights."""
        state = self.model.state_dict(keep_vars=True)
        values = {state[name]: lazy for name, lazy in self.weights.items()}
        return {name: values.get(tensor, tensor) for name, tensor in state.items()}


def outline(store: Store, origin: Origin, seed: int = 0) -> Outline:
    """`seed` decides new weights. Stored ones are not checked here, since they are not read here."""
    if lora := lora_in(origin):
        model, weights = outline(store, without_lora(origin), seed)
        add_adapters(model, lora)
        return Outline(model, first_weights(model, weights, seed))
    if "factory" in origin:
        return _of_whole(build(store, origin, seed))
    config = configure(store, origin)
    if "weights" not in origin:
        return _new(config, objective_in(origin), seed)
    if getattr(config, "quantization_config", None):  # only its own library can unpack it
        return _of_whole(build(store, origin, seed))
    return _stored(config, objective_in(origin), weights_folder(store, origin))


def unique_state(model: nn.Module) -> dict[str, Tensor]:
    """A state dict with each tensor under the first of its names."""
    names: dict[Tensor, str] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        names.setdefault(tensor, name)
    return {name: tensor for tensor, name in names.items()}


def replace_values(weight: nn.Parameter, values: Tensor) -> None:
    """Give a parameter another device or type. It stays the same object, so what is tied to it stays tied."""
    torch.utils.swap_tensors(weight, nn.Parameter(values, weight.requires_grad))


def _of_whole(model: nn.Module) -> Outline:
    return Outline(model, _at_hand(unique_state(model)))


def _at_hand(tensors: dict[str, Tensor]) -> dict[str, Lazy]:
    values = [tensor.detach() for tensor in tensors.values()]
    return _together(tensors, lambda names: values)


def _new(config: Any, objective: Objective, seed: int) -> Outline:
    """A group's weights come from building the model with all the others left out, so they are drawn as it wants."""
    model, numbers = _build_some(config, objective, seed, kept=())
    total = sum(weight.numel() for weight in model.parameters())

    def whole(names: Sequence[str]) -> list[Tensor]:
        torch.manual_seed(seed)
        return _picked(from_config(copy.deepcopy(config), objective), names)

    def group(names: Sequence[str], kept: set[int]) -> list[Tensor]:
        return _picked(_build_some(config, objective, derive("weights", seed, min(kept)), kept)[0], names)

    if total <= MOST_BUILT_WHOLE:
        return Outline(model, _together(unique_state(model), whole))
    weights: dict[str, Lazy] = {}
    for members in _groups(model, min(max(total // GROUPS, SMALLEST_GROUP), LARGEST_GROUP)):
        weights |= _together(members, functools.partial(group, kept={numbers[weight] for weight in members.values()}))
    return Outline(model, weights)


def _build_some(
    config: Any, objective: Objective, seed: int, kept: Container[int]
) -> tuple[nn.Module, dict[Tensor, int]]:
    """A new model, and its parameters' numbers in the order of their making. Those not `kept` are on meta."""
    numbers: dict[Tensor, int] = {}

    def count(module: nn.Module, name: str, weight: nn.Parameter) -> None:
        if numbers.setdefault(weight, len(numbers)) not in kept and not weight.is_meta:
            replace_values(weight, torch.empty_like(weight, device="meta"))

    torch.manual_seed(seed)
    with register_module_parameter_registration_hook(count):
        return from_config(copy.deepcopy(config), objective), numbers


def _groups(model: nn.Module, size: int) -> Iterator[dict[str, Tensor]]:
    """Neighbouring parameters of up to `size` elements together, and larger ones alone."""
    members: dict[str, Tensor] = {}
    for name, weight in model.named_parameters():
        if members and sum(member.numel() for member in members.values()) + weight.numel() > size:
            yield members
            members = {}
        members[name] = weight
    yield members


def _together(like: dict[str, Tensor], make: Callable[[list[str]], list[Tensor]]) -> dict[str, Lazy]:
    return dict(zip(like, made_together(list(like.values()), functools.partial(make, list(like))), strict=True))


def _picked(model: nn.Module, names: Sequence[str]) -> list[Tensor]:
    state = model.state_dict()
    return [state[name] for name in names]


def _stored(config: Any, objective: Objective, folder: Path) -> Outline:
    files = ["model.safetensors"]
    if not (folder / files[0]).exists():
        files = sorted(set(json.loads((folder / "model.safetensors.index.json").read_bytes())["weight_map"].values()))
    stored = {name: tensor.lazy() for file in files for name, tensor in read_header(folder / file)[0].items()}
    bare: Any = skeleton(config, objective)
    generation = None
    with suppress(OSError):
        generation = transformers.GenerationConfig.from_pretrained(folder)
    model = from_stored(type(bare), None, bare.config, state_dict=stored, generation_config=generation)
    weights = {}
    for name, weight in model.named_parameters():
        if isinstance(weight, Lazy):
            weights[name] = Lazy(weight.shape, weight.dtype, weight.read, weight.source)
            replace_values(weight, torch.empty(weight.shape, dtype=weight.dtype, device="meta"))
        else:  # transformers has made up one that may be missing
            weights |= _at_hand({name: weight})
    for buffer in model.buffers():
        if isinstance(buffer, Lazy):
            torch.utils.swap_tensors(buffer, buffer.read(ALL).clone())
    return Outline(model, weights)
