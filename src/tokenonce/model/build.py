"""From an origin to a torch module."""

import dataclasses
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
from torch import nn
from transformers.models.auto import modeling_auto

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError, some, suggest
from tokenonce.config.kernels import for_any_device
from tokenonce.config.objective import OBJECTIVES, Attention, Objective, Targets
from tokenonce.model.factory import call_factory
from tokenonce.model.origin import Origin, objective_in
from tokenonce.store import Store
from tokenonce.store.damage import checking

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

TYPES = {
    Targets.NEXT_TOKEN: modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    Targets.MASKED_TOKENS: modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
}
CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len")
# Configs act on these without declaring them.
_UNDECLARED = {"attn_implementation", "head_dim", "rope_scaling", "rope_theta", "tie_word_embeddings"}


def build(store: Store, origin: Origin, seed: int = 0) -> nn.Module:
    """The whole model, in float32 on the CPU. `seed` decides new weights. It has no adapters.

    `outline` is the way to a large one, and to one that is to be trained.
    """
    torch.manual_seed(seed)
    with checking(store, origin.get("weights", {}).values()):
        return _build(store, origin)


def _build(store: Store, origin: Origin) -> nn.Module:
    if "factory" in origin:
        module = call_factory(store, origin)
        if "weights" in origin:
            module.load_state_dict(safetensors.torch.load_file(weights_folder(store, origin) / "model.safetensors"))
        return module
    config = configure(store, origin)
    if "weights" not in origin:
        return from_config(config, objective_in(origin))
    return from_stored(auto_class(objective_in(origin)), weights_folder(store, origin), config)


def from_stored(kind: Any, folder: Path | None, config: Any, **options: Any) -> nn.Module:
    model, report = kind.from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        **options,
    )
    if report["missing_keys"]:
        raise UserError(
            f"the stored model has no weights for {some(sorted(report['missing_keys']), 3)}. "
            "Use one that was saved with its language-modelling head."
        )
    return model


def skeleton(config: Any, objective: Objective) -> nn.Module:
    """The model with shapes but no memory."""
    with torch.device("meta"):
        return from_config(config, objective)


def from_config(config: Any, objective: Objective) -> nn.Module:
    return auto_class(objective).from_config(config, dtype=torch.float32, trust_remote_code=False)


def weights_folder(store: Store, origin: Origin) -> Path:
    return store.folder({"files": origin["weights"]})


def configure(store: Store, origin: Origin) -> Any:
    """The transformers config of an origin."""
    objective, given = objective_in(origin), for_any_device(origin["config"])
    if "weights" in origin:
        stored, _ = transformers.PreTrainedConfig.get_config_dict(weights_folder(store, origin))
        kind = _config_class(stored.get("model_type", ""), objective)
        config = kind.from_dict({**stored, **_checked(kind, given)})
    else:
        kind = _config_class(origin["type"], objective)
        config = _new_config(kind, _checked(kind, given), origin)
    # BERT's kin have a causal class too, which sees the answer unless it is told to be a decoder.
    is_causal = objective.attention is Attention.CAUSAL
    if config.model_type in TYPES[Targets.MASKED_TOKENS] and getattr(config, "is_decoder", False) != is_causal:
        raise _unsuited(config.model_type, objective)
    return config


def position_offset(model: nn.Module) -> int:
    """The number of the first position. RoBERTa's kin count on from their padding id, which makes it 2."""
    for name, module in model.named_modules():
        if name.endswith("position_embeddings") and getattr(module, "padding_idx", None) is not None:
            return int(module.padding_idx) + 1
    return 0


def context_length(model: Any) -> int | None:
    """The longest sequence that a transformers model takes, if it has a limit."""
    config = model.config.get_text_config()
    limit = next((getattr(config, name) for name in CONTEXT_NAMES if getattr(config, name, None)), 0)
    return limit - position_offset(model) if limit > 0 else None


def _new_config(kind: Any, given: Json, origin: Origin) -> Any:
    tokenizer, default = origin["tokenizer"], kind()
    derived = {
        "vocab_size": tokenizer["vocab_size"],
        "bos_token_id": tokenizer["bos_id"] if tokenizer["start_id"] is None else tokenizer["start_id"],
        "eos_token_id": tokenizer["eos_id"],
        # Models never train the padding token's embedding, so the end token must not stand in for it.
        "pad_token_id": None if tokenizer["pad_id"] == tokenizer["eos_id"] else tokenizer["pad_id"],
    }
    settings = {kind.attribute_map.get(name, name): value for name, value in derived.items()} | given
    for name in CONTEXT_NAMES:
        if origin["length"] and (getattr(default, name, None) or 0) > 0:
            offset = position_offset(skeleton(kind(**settings), objective_in(origin)))
            settings.setdefault(kind.attribute_map.get(name, name), origin["length"] + offset)
    return kind(**settings)


def _checked(kind: Any, given: Json) -> Json:
    """The user's settings under the config's own names. transformers would take a misspelt one in silence."""
    fields = {field.name: field.type for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}
    known = {*fields, *kind().to_dict(), *kind.attribute_map, *_UNDECLARED}
    for name in given:
        if name not in known:
            raise UserError(f"model.config: a {kind.model_type} model has no '{name}'; {suggest(name, sorted(known))}")
    named = {kind.attribute_map.get(name, name): value for name, value in given.items()}
    whole = [name for name, value in named.items() if type(value) is int and fields.get(name) in (float, float | None)]
    return named | {name: float(named[name]) for name in whole}  # transformers refuses 0 where it wants 0.0


def _config_class(model_type: str, objective: Objective) -> Any:
    if model_type in TYPES[objective.targets]:
        return transformers.CONFIG_MAPPING[model_type]
    if any(model_type in types for types in TYPES.values()):
        raise _unsuited(model_type, objective)
    raise UserError(
        f"transformers {transformers.__version__} has no {objective.name} language model of the type "
        f"'{model_type}'; {suggest(model_type, TYPES[objective.targets])}"
    )


def _unsuited(model_type: str, objective: Objective) -> UserError:
    other = next(name for name, known in OBJECTIVES.items() if known.targets is not objective.targets)
    return UserError(
        f"the objective '{objective.name}' does not suit this {model_type} model, which is {other}. "
        f"Set `objective: {other}`, or choose another model."
    )


def auto_class(objective: Objective) -> Any:
    if objective.targets is Targets.NEXT_TOKEN:
        return transformers.AutoModelForCausalLM
    return transformers.AutoModelForMaskedLM
