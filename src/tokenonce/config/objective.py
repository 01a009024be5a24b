"""What a model may look at, and what it must predict. Code asks for whichever of the two it depends on."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

ObjectiveName = Literal["causal", "masked"]  # as in the config, in keys and in records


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


CAUSAL = Objective("causal", Attention.CAUSAL, Targets.NEXT_TOKEN)
MASKED = Objective("masked", Attention.BIDIRECTIONAL, Targets.MASKED_TOKENS)
OBJECTIVES: dict[str, Objective] = {objective.name: objective for objective in (CAUSAL, MASKED)}
