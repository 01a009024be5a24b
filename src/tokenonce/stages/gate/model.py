"""Whether the model suits the run. A transformers model is measured without memory, and run only in miniature."""

import math
from typing import Any

import safetensors
import torch
from torch import nn

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.config.extras import require_extra
from tokenonce.config.objective import CAUSAL, Attention
from tokenonce.config.training import Execution, Training
from tokenonce.model.attention import check_attention
from tokenonce.model.build import CONTEXT_NAMES, context_length, position_offset
from tokenonce.model.experts import check_experts
from tokenonce.model.memory.machine import device_of
from tokenonce.model.origin import Origin, objective_in, without_lora
from tokenonce.model.probe import check_causal
from tokenonce.model.scorer import Scorer
from tokenonce.model.torchscript import is_torchscript
from tokenonce.stages.gate.devices import check_devices, may_seek_gpu, on_another_device
from tokenonce.stages.gate.item import Item
from tokenonce.stages.gate.outline import SMALL_FAILS, blaming, miniature_of, outline_of
from tokenonce.stages.gate.trial import try_training
from tokenonce.store import Store


def checked_outline(store: Store, item: Item) -> Scorer:
    """The run's model, if it suits the run: on the meta device, or a user's module as it is.

    It takes its loss as training will. Nothing of `execution` is applied to it.
    """
    origin = item["model"]
    outline = outline_of(store, origin)
    model = outline_of(store, without_lora(origin)).model if "lora" in origin else outline.model
    for name, parent in item["parents"].items():
        if parent != without_lora(origin):
            _check_alike(model, origin, outline_of(store, parent, f"the model of {name}").model, parent, name, item)
    if item["train"]:
        execution = Execution.restore(item["execution"])
        check_attention(outline, execution.attention, Training.restore(item["train"]))
        check_experts(None if outline.own_code else outline.model, execution.experts)
    if outline.own_code:
        _try_own_module(store, outline, item)
    else:
        _check_limits(model, item)
        _check_weights(store, origin, model)
        if trial := miniature_of(outline, origin):
            with blaming(*SMALL_FAILS):
                _try(trial, torch.arange(8, 24).view(2, 8)[:, : context_length(trial.model)], item)
    scalars = [name for name, weight in model.named_parameters() if not weight.ndim]
    if scalars and item["execution"].get("sharding"):
        raise UserError(f"`sharding: fsdp` cannot divide the scalar {scalars[0]}. Give it the shape [1].")
    if item["execution"].get("tensorboard"):
        require_extra("tensorboard", "tensorboard", "`tensorboard: true`")
    if item["execution"].get("wandb"):
        require_extra("wandb", "wandb", "`execution.wandb`")
    return outline


def _check_alike(
    model: nn.Module, origin: Origin, other: nn.Module, other_origin: Origin, name: str, item: Item
) -> None:
    ours, theirs = _traits(model, origin, item["averages"]), _traits(other, other_origin, item["averages"])
    for trait in {**ours, **theirs}:
        if ours.get(trait) != theirs.get(trait):
            difference = f"{trait} is {theirs.get(trait, 'absent')}, against {ours.get(trait, 'none')}"
            if item["averages"]:
                raise UserError(
                    f"cannot average unlike models: in {name}, {difference} in {next(iter(item['parents']))}. "
                    "Average runs that continue one model."
                )
            raise UserError(
                f"it cannot take the weights of {name}, whose {difference} here. "
                "Keep its objective, and let `config` change no shape."
            )


def _traits(model: Any, origin: Origin, with_settings: bool) -> Json:
    """What two models must share for one's weights to fit the other; `with_settings`, to mean the same there."""
    objective = CAUSAL if objective_in(origin).compares else objective_in(origin)
    traits: Json = {"objective": objective.name, "class": type(model).__name__}
    if with_settings and "factory" not in origin:
        harmless = ("drop", "token_id", "initializer", "_name_or_path", "version", "architectures", "dtype", "cache")
        traits |= {
            name: value for name, value in model.config.to_dict().items() if not any(w in name for w in harmless)
        }
    return traits | {f"shape of {name}": list(tensor.shape) for name, tensor in model.state_dict().items()}


def _check_limits(model: Any, item: Item) -> None:
    config, origin = model.config.get_text_config(), item["model"]
    _check_vocabulary(
        config.vocab_size, item, "Leave `vocab_size` out of a new model's `config`, or use its tokenizer."
    )
    settings = config.to_dict()  # a config raises when it is asked for a setting that differs between its layers
    heads, shared = (
        settings.get(config.attribute_map.get(name, name)) for name in ("num_attention_heads", "num_key_value_heads")
    )
    if isinstance(heads, int) and isinstance(shared, int) and shared and heads % shared:
        raise UserError(
            f"{heads} attention heads cannot share {shared} key heads. Set `num_key_value_heads` in `config`."
        )
    context = context_length(model)
    if context and item["length"] and item["length"] > context:
        name = next(config.attribute_map.get(name, name) for name in CONTEXT_NAMES if hasattr(config, name))
        offset = position_offset(model)
        why = f" ({name} is {context + offset:,}, and positions start at {offset})" if offset else ""
        cure = f", or give the model a `config` with `{name}: {item['length'] + offset}` when it is new"
        raise UserError(
            f"a `sequence_length` of {item['length']:,} is too long for the model, which takes {context:,}{why}. "
            f"Lower it{cure if 'type' in origin else ''}."
        )


def _check_vocabulary(size: int, item: Item, cure: str) -> None:
    if (needed := item["tokenizer"]["vocab_size"]) > size:
        raise UserError(f"the tokenizer has {needed:,} tokens, too many for the model's vocabulary of {size:,}. {cure}")


def _check_weights(store: Store, origin: Origin, model: nn.Module) -> None:
    """Only the headers of a pretrained model's files are read."""
    if "weights" not in origin:
        return
    stored, needed = 0, sum(weight.numel() for weight in model.parameters())
    for name, file in origin["weights"].items():
        if name.endswith(".safetensors"):
            with blaming(f"{name} is damaged", "Replace it."), safetensors.safe_open(store.path(file), "pt") as held:
                stored += sum(math.prod(held.get_slice(key).get_shape()) for key in held.keys())  # noqa: SIM118
    if stored < needed:
        raise UserError(
            f"the model needs {needed:,} weights, and its files hold {stored:,}. "
            "Use one that is not quantized, and was saved with its language-modelling head."
        )


def _try_own_module(store: Store, scorer: Scorer, item: Item) -> None:
    """Nothing tells what a user's module takes, so it is run as it is, on one sequence."""
    largest, on_gpu = item["tokenizer"]["vocab_size"] - 1, "hardware" in item and device_of(item["hardware"]) == "cuda"
    moved = on_another_device(scorer) if on_gpu and not may_seek_gpu(store, item["model"]["factory"]) else None
    ids = torch.arange(item["length"] or scorer.context())[None] % 64 % largest
    failure = f"the model fails on a sequence of {ids.shape[1]:,} ids"
    with blaming(failure, "It should take [batch, length] ids; is `sequence_length` too long?"), torch.no_grad():
        shape = scorer.logits(ids).shape
    if shape[:2] != ids.shape:
        raise UserError(f"the model should return logits of the shape [1, {ids.shape[1]}, vocabulary], not {[*shape]}.")
    _check_vocabulary(shape[2], item, "Use the tokenizer that the model was made for.")
    ids[0, -1] = largest
    if moved:
        check_devices(moved, ids)
    for setting in ("sharding", "compile"):
        if item["execution"].get(setting) and is_torchscript(scorer.model):
            raise UserError(f"a TorchScript model cannot be used with `{setting}`. Remove that from `execution`.")
    if item["train"] and not any(weight.requires_grad for weight in scorer.parameters()):
        raise UserError("the model has no parameters to train. A frozen or optimized TorchScript file has lost them.")
    with blaming(
        "the model fails on a batch of 2 sequences", "It should take any number, and all the tokenizer's ids."
    ):
        _try(scorer, ids.repeat(2, 1), item)


def _try(scorer: Scorer, ids: torch.Tensor, item: Item) -> None:
    if scorer.objective.attention is Attention.CAUSAL:
        check_causal(scorer, ids)
    if item["train"]:
        training, execution = Training.restore(item["train"]), Execution.restore(item["execution"])
        try_training(scorer, ids, training, execution, item["hardware"])
