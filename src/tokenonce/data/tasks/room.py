"""How much of a task's text a model can score at once. The planner asks too, so this needs no NumPy."""

from tokenonce.config.objective import Objective, Targets
from tokenonce.store.records import TokenizerFacts


def scoring_room(tokenizer: TokenizerFacts, objective: Objective, context: int) -> int:
    """The most tokens that one window scores. A masked model also sees its start and end tokens."""
    if objective.targets is Targets.NEXT_TOKEN:
        return context
    return context - (1 if tokenizer["start_id"] is None else 2)
