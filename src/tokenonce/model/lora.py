"""LoRA: peft's adapters in a model whose own weights are frozen, and the way back to a plain model."""

import functools
import math
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.config.lora import Lora
from tokenonce.model.batches.order import derive
from tokenonce.model.lazy import Lazy, rows_of
from tokenonce.model.optimizers import hidden_matrices

_BASE, _DOWN, _UP = ".base_layer.", ".lora_A.default.weight", ".lora_B.default.weight"
_SAVED_PREFIX = "base_model.model."


class Choice(NamedTuple):
    """Modules, by their full names."""

    adapted: list[str]
    whole: list[str]


def choose(model: nn.Module, lora: Lora) -> Choice:
    """The modules of a plain model that the settings name."""
    modules = {name: module for name, module in model.named_modules() if name and _has_weights(module)}
    whole = _with_tied(modules, _matching(modules, lora.train_whole))
    # An adapter on a weight that another module shares could not be merged for one of them alone.
    owners = Counter(weight for module in modules.values() for weight in module.parameters(recurse=False))
    matrices = {weight for weight in hidden_matrices(model) if owners[weight] == 1}
    linear = [name for name, m in modules.items() if isinstance(m, nn.Linear | Conv1D) and m.weight in matrices]
    free = [name for name in linear if not _is_within(name, whole)]
    return Choice(_matching(free, lora.targets) if lora.targets else free, whole)


def check_names(model: nn.Module, lora: Lora) -> None:
    """peft passes over a misspelt name in silence, as long as another is right."""
    modules = [name for name, module in model.named_modules() if name and _has_weights(module)]
    for name in lora.train_whole:
        if not _matching(modules, [name]):
            raise UserError(f"model.lora.train_whole: the model has no module '{name}'. It has {_ends(modules)}.")
    offered = choose(model, Lora(train_whole=lora.train_whole)).adapted
    if not offered:
        raise UserError("model.lora: no linear layer is left to take an adapter. Remove `lora`, or its `train_whole`.")
    for name in lora.targets:
        if _matching(offered, [name]):
            continue
        if _matching(modules, [name]):
            raise UserError(
                f"model.lora.targets: '{name}' cannot take an adapter, though `train_whole` can name it. "
                f"The layers that can are {_ends(offered)}."
            )
        raise UserError(f"model.lora.targets: the model has no layer '{name}'. Its linear layers are {_ends(offered)}.")


def add_adapters(model: nn.Module, lora: Lora) -> None:
    """Freeze a plain model, and put adapters into it, on the device of the layers that they adapt."""
    import peft

    choice = choose(model, lora)
    with warnings.catch_warnings(action="ignore"):
        peft.inject_adapter_in_model(peft.LoraConfig(**_settings(model, lora, choice.adapted)), model)
    for name in choice.adapted:
        layer: Any = model.get_submodule(name)
        layer.cast_input_dtype_enabled = False  # or under autocast each input would be copied to float32, and back
    for name in choice.whole:  # peft's `modules_to_save` would hold a frozen copy too, and untie what is tied
        model.get_submodule(name).requires_grad_()
    model.train(model.training)


def first_weights(model: nn.Module, plain: Mapping[str, Lazy], seed: int) -> dict[str, Lazy]:
    """Those of a model with adapters, given those that it had without. An adapter's depend on its name and the seed."""
    weights = {}
    for name, tensor in model.state_dict().items():
        if name.endswith((_DOWN, _UP)):
            weights[name] = Lazy(tensor.shape, torch.float32, functools.partial(_drawn, name, tensor.shape, seed))
        elif (before := name.replace(_BASE, ".")) in plain:
            weights[name] = plain[before]
    return weights


def has_adapters(model: nn.Module) -> bool:
    return any(name.endswith(_DOWN) for name, _ in model.named_parameters())


def count_parameters(model: nn.Module) -> int:
    """As the model has them once its adapters are merged."""
    return sum(weight.numel() for name, weight in model.named_parameters() if not name.endswith((_DOWN, _UP)))


def lowerable(model: Any) -> set[Tensor]:
    """The frozen weights that autocast would lower at each use, so that holding them lowered changes no result."""
    return {weight for weight in multiplied(model) if not weight.requires_grad} if has_adapters(model) else set()


def multiplied(model: Any) -> set[Tensor]:
    """The weights of a transformers model that are used only in products, which autocast takes in its own type."""
    head = {model.get_output_embeddings().weight} - set(model.get_input_embeddings().parameters())
    return hidden_matrices(model) | head


def merged(
    plain: Mapping[str, Tensor], trained: Mapping[str, Tensor], model: nn.Module, lora: Lora
) -> dict[str, Tensor]:
    """The state of the plain `model`, with what was `trained` in it. Its values are computed as they are read."""
    state = {name: trained.get(name, tensor) for name, tensor in plain.items()}
    for layer in (name.removesuffix(_DOWN) for name in trained if name.endswith(_DOWN)):
        left, right, name = trained[layer + _UP], trained[layer + _DOWN], f"{layer}.weight"
        if isinstance(model.get_submodule(layer), Conv1D):  # it holds its matrix transposed
            left, right = right.T, left.T
        read = functools.partial(_merged_rows, plain[name], left, right, lora.scale)
        state[name] = Lazy(plain[name].shape, torch.float32, read)
    return state


def as_adapter(trained: Mapping[str, Tensor], model: Any, lora: Lora) -> tuple[Json, dict[str, Tensor]]:
    """What peft reads from an adapter's two files. `model` is the plain one."""
    choice, plain = choose(model, lora), model.state_dict()
    config = _settings(model, lora, choice.adapted) | {"peft_type": "LORA", "inference_mode": True}
    config |= {"modules_to_save": choice.whole or None, "task_type": "CAUSAL_LM" if model.can_generate() else None}
    buffers = {name: tensor for name, tensor in plain.items() if _is_within(name, choice.whole)}
    return config, {
        _SAVED_PREFIX + re.sub(r"(\.lora_[AB])\.default", r"\1", name): tensor
        for name, tensor in (buffers | dict(trained)).items()
    }


def _settings(model: nn.Module, lora: Lora, adapted: list[str]) -> Json:
    """For peft's config. Programs that serve adapters expect short names, so they are used if they name no more.

    In a model with experts, peft would take `down_proj` for theirs too.
    """
    ends = sorted({name.rpartition(".")[2] for name in adapted})
    has_experts = any(weight.ndim == 3 for weight in hidden_matrices(model))
    are_exact = not has_experts and _matching(dict(model.named_modules()), ends) == adapted
    alpha = lora.alpha or 2 * lora.rank
    return {
        "r": lora.rank,
        "lora_alpha": int(alpha) if alpha == int(alpha) else alpha,
        "lora_dropout": lora.dropout,
        "target_modules": ends if are_exact else adapted,
        "fan_in_fan_out": all(isinstance(model.get_submodule(name), Conv1D) for name in adapted),
        "bias": "none",
    }


def _drawn(name: str, shape: torch.Size, seed: int, rows: slice) -> Tensor:
    """As peft draws them: the first matrix as a linear layer's, and the second zero, so the model starts unchanged."""
    values, bound = torch.zeros(shape, device="cpu"), 1 / math.sqrt(shape[1])
    if name.endswith(_DOWN):
        values.uniform_(-bound, bound, generator=torch.Generator().manual_seed(derive("lora", seed, name)))
    return values[rows]


def _merged_rows(weight: Tensor, left: Tensor, right: Tensor, scale: float, rows: slice) -> Tensor:
    """Summed in float64, so that the result does not show the order in which a processor adds."""
    return torch.addmm(rows_of(weight, rows).double(), left[rows].double(), right.double(), alpha=scale).float()


def _matching(names: Iterable[str], ends: Collection[str]) -> list[str]:
    return [name for name in names if any(f".{name}".endswith(f".{end}") for end in ends)]


def _with_tied(modules: Mapping[str, nn.Module], names: list[str]) -> list[str]:
    """These modules and all that share a weight with them, without those that lie within another."""
    weights = {weight for name in names for weight in modules[name].parameters()}
    sharing = [name for name, module in modules.items() if not weights.isdisjoint(module.parameters(recurse=False))]
    if added := [name for name in sharing if not _is_within(name, names)]:
        return _with_tied(modules, names + added)
    return [name for name in modules if name in names and not _is_within(name.rpartition(".")[0], names)]


def _is_within(name: str, modules: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for module in modules)


def _has_weights(module: nn.Module) -> bool:
    return next(module.parameters(), None) is not None


def _ends(names: Iterable[str]) -> str:
    ends = (name.rpartition(".")[2] for name in names)
    return ", ".join(dict.fromkeys(end for end in ends if not end.isdecimal()))
