"""The tokens at which a model ends an answer. They lie in its generation_config.json, and so pass to its heirs."""

from collections.abc import Sequence
from typing import Any

_CHATS = "trained_on_conversations"  # our one setting in that file


def add_stops(model: Any, stops: Sequence[int]) -> None:
    """Have a model that was trained on conversations say so, and end its answers at these ids as well."""
    if stops and (config := getattr(model, "generation_config", None)):
        config.eos_token_id = list(dict.fromkeys([*end_ids(model), *stops]))
        config._from_model_config = False  # or transformers would drop the next setting as it loads them
        setattr(config, _CHATS, True)


def stops_of(model: Any) -> list[int]:
    """Empty, unless the model was trained on conversations here."""
    return end_ids(model) if getattr(getattr(model, "generation_config", None), _CHATS, False) else []


def end_ids(model: Any) -> list[int]:
    ids = model.generation_config.eos_token_id
    return [ids] if isinstance(ids, int) else list(ids or ())
