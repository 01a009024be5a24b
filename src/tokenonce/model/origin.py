"""A model's origin: how the planner describes a model to jobs, and to keys. This module needs no torch."""

from typing import NotRequired, TypedDict

from tokenonce.config.base import Json
from tokenonce.config.lora import Lora
from tokenonce.config.objective import OBJECTIVES, Objective, ObjectiveName
from tokenonce.store.records import Files, TokenizerFacts, UserCode

ADAPTER = "adapter/adapter_model.safetensors"  # in the record of a run, beside the merged weights


class Origin(TypedDict):
    """A new transformers model has `type`, and a stored one `weights`.

    A user's module has `factory`, and once it is trained, `weights` too.
    """

    objective: ObjectiveName
    tokenizer: TokenizerFacts
    config: Json  # the user's settings for transformers
    type: NotRequired[str]
    length: NotRequired[int | None]  # of the sequences that a new model or a factory's is made for
    weights: NotRequired[Files]
    factory: NotRequired[UserCode]
    lora: NotRequired[Json]  # a Lora, in a stored model that is about to be trained with adapters


def lora_in(origin: Origin) -> Lora | None:
    return Lora.restore(origin["lora"]) if "lora" in origin else None


def without_lora(origin: Origin) -> Origin:
    plain = origin.copy()
    plain.pop("lora", None)
    return plain


def objective_in(origin: Origin) -> Objective:
    return OBJECTIVES[origin["objective"]]
