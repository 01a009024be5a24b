"""What a run's objective and its dataset's conversations ask of each other."""

from collections.abc import Mapping
from dataclasses import replace

from tokenonce.config.base import Invalid
from tokenonce.config.lineage import Runs, objective_of, reference_owner
from tokenonce.config.objective import OBJECTIVES, Targets
from tokenonce.config.run import Run
from tokenonce.config.source import Source


def fitted_to_sources(runs: Runs, name: str, sources: Mapping[str, Source]) -> Run:
    """The run with the packing that its dataset's `sources` call for, once it is found to suit them."""
    run, objective = runs[name], OBJECTIVES[objective_of(runs, name)]
    chats = [source for source, spec in sources.items() if spec.has_conversations]
    if chats and objective.targets is not Targets.NEXT_TOKEN:
        raise Invalid(
            f"'{objective.name}' cannot learn from the conversations of '{chats[0]}'", "runs", name, "objective"
        )
    if objective.compares:
        _check_preference(runs, name, sources)
    elif run.train and run.train.keyed("beta"):
        raise Invalid("only counts with `objective: preference`", "runs", name, "train", "beta")
    if run.train and chats and (objective.compares or run.train.packing == "packed"):
        # Conversations never see each other, and each side of a pair has a sequence to itself.
        return replace(run, train=replace(run.train, packing="documents" if objective.compares else "isolated"))
    return run


def _check_preference(runs: Runs, name: str, sources: Mapping[str, Source]) -> None:
    run, at = runs[name], ("runs", name)
    for source in (source for source, spec in sources.items() if not spec.has_pairs):
        message = f"'preference' needs pairs, and the source '{source}' has no `chosen` and `rejected`"
        raise Invalid(message, *at, "objective")
    owner = runs[reference_owner(runs, name)]
    if not owner.train:
        raise Invalid("'preference' goes with `train`. To score a model that is not tuned, remove it", *at, "objective")
    if owner.model.type or owner.model.factory:
        raise Invalid("'preference' tunes a model that has learnt already. Give it `pretrained` or `run`", *at, "model")
    for setting in run.train.keyed("z_loss", "loss_on") if run.train else ():
        raise Invalid("has no meaning with `objective: preference`; remove it", *at, "train", setting)
