"""What a model may look at, and what it must predict. Code asks for whichever of the two it depends on."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

ObjectiveName = Literal["causal", "masked", "preference"]  # as in the config, in keys and in records


class Attention(Enum):
    CAUSAL = auto()  # a position sees itself and those before it
    BIDIRECTIONAL = auto()


class Targets(Enum):
    NEXT_TOKEN = auto()
    MASKED_TOKENS = auto()


@dataclass(frozen=True)
class Objective:
    name: ObjectiveName
    attention: Attention
    targets: Targets
    compares: bool = False  # the likelihoods of two answers, and not each token's


CAUSAL = Objective("causal", Attention.CAUSAL, Targets.NEXT_TOKEN)
MASKED = Objective("masked", Attention.BIDIRECTIONAL, Targets.MASKED_TOKENS)
PREFERENCE = Objective("preference", Attention.CAUSAL, Targets.NEXT_TOKEN, compares=True)
OBJECTIVES: dict[str, Objective] = {objective.name: objective for objective in (CAUSAL, MASKED, PREFERENCE)}
