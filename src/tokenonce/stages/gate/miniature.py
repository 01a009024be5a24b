"""A model of the same design as a large one, small enough to run on any CPU."""

import contextlib
from typing import Any

import torch
from torch import nn

from tokenonce.config.base import Json
from tokenonce.config.objective import Objective
from tokenonce.model.build import from_config, skeleton

MOST_PARAMETERS = 40_000_000
VOCABULARY = 256
LAYERS = 2
HEAD_WIDTH = 8


def miniature(model: Any, objective: Objective) -> nn.Module | None:
    """A small model as it is. A large one with fewer layers and tokens, and narrower if need be, or else None."""
    torch.manual_seed(0)
    if _is_small(model):
        return from_config(model.config, objective)
    for narrow in (False, True):
        with contextlib.suppress(Exception):  # the cut may be at fault, so this must not be held against the user
            config = type(model.config).from_dict(_cut(model.config, narrow))
            if _is_small(skeleton(config, objective)):
                small = from_config(config, objective)
                small(torch.arange(8, 16)[None])
                return small
    return None


def _is_small(model: nn.Module) -> bool:
    return sum(weight.numel() for weight in model.parameters()) <= MOST_PARAMETERS


def _cut(config: Any, narrow: bool) -> Json:
    settings, layers = config.to_dict(), config.num_hidden_layers
    for name, value in settings.items():
        if name.endswith("token_id") and isinstance(value, int) and value >= VOCABULARY:
            settings[name] = 0
        elif name.endswith("layer_types") and isinstance(value, list):
            settings[name] = value[:LAYERS]
    smaller = {"vocab_size": VOCABULARY, "num_hidden_layers": min(layers, LAYERS)}
    if narrow:
        smaller |= {"hidden_size": config.num_attention_heads * HEAD_WIDTH, "head_dim": HEAD_WIDTH}
        smaller |= {name: 32 for name, value in settings.items() if name.endswith("intermediate_size") and value}
    smaller = {config.attribute_map.get(name, name): value for name, value in smaller.items()}
    return settings | {name: value for name, value in smaller.items() if name in settings}
