"""Runs that start from other runs: the references between them, and what a run takes over from its parents."""

import graphlib
from collections.abc import Mapping
from typing import Literal

from tokenonce.config.base import Invalid, Json, typed_name
from tokenonce.config.dataset import Dataset
from tokenonce.config.errors import some, suggest
from tokenonce.config.lora import Lora
from tokenonce.config.objective import CAUSAL, OBJECTIVES, ObjectiveName, Targets
from tokenonce.config.run import Run
from tokenonce.config.training import Training

Runs = Mapping[str, Run]


def check_lineage(runs: Runs) -> None:
    for name, run in runs.items():
        for parent in run.model.parents:
            if parent not in runs:
                swept = [other for other in runs if other.startswith(f"{parent}-") and "=" in other]
                cure = f"its sweep makes {some(swept)}" if swept else suggest(parent, runs)
                where = ("runs", name, "model", "run" if run.model.run else "average")
                raise Invalid(f"there is no run '{parent}'; {cure}", *where)
    try:
        graphlib.TopologicalSorter({name: run.model.parents for name, run in runs.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        message = f"these runs start from each other in a cycle: {' -> '.join(cycle)}. Give one another model"
        raise Invalid(message, "runs", cycle[0], "model") from None
    for name, run in runs.items():
        if (run.train or run.model.type or run.model.factory) and not dataset_of(runs, name):
            raise Invalid("needs a `dataset`, for its tokens and its tokenizer", "runs", name)
        _check_branch(runs, name)
        _check_lora(runs, name)
        if run.save_precision == "pretrained" and not runs[first_ancestor(runs, name)].model.pretrained:
            raise Invalid(
                "this model began as no `pretrained` one; name a type, such as bf16", "runs", name, "save_precision"
            )
        targets = OBJECTIVES[objective_of(runs, name)].targets
        if run.train and run.train.keyed("mask_probability") and targets is not Targets.MASKED_TOKENS:
            raise Invalid("only counts with `objective: masked`", "runs", name, "train", "mask_probability")


def _check_branch(runs: Runs, name: str) -> None:
    run = runs[name]
    for parent in run.model.parents if run.model.step or run.continues else ():
        if not (theirs := runs[parent].train):
            raise Invalid(f"'{parent}' is not trained, so it has no steps and no optimizer", "runs", name, "model")
        if run.continues and objective_of(runs, name) != objective_of(runs, parent):
            message = (
                f"needs the objective of '{parent}', {objective_of(runs, parent)}. Remove it to start from its weights"
            )
            raise Invalid(message, "runs", name, "train", "continue")
        if run.train and run.continues and run.train.optimizer != theirs.optimizer:
            message = f"should be that of '{parent}', {theirs.optimizer}, whose state it continues"
            raise Invalid(message, "runs", name, "train", "optimizer")


def _check_lora(runs: Runs, name: str) -> None:
    run, where = runs[name], ("runs", name, "model", "lora")
    if run.model.lora and runs[first_ancestor(runs, name)].model.factory:
        raise Invalid("needs a transformers model, and this one comes from a `factory`", *where)
    if run.model.lora and run.continues:
        theirs = lora_of(runs, str(run.model.run))
        if not theirs or theirs.content() != run.model.lora.content():
            raise Invalid(
                f"differs from that of '{run.model.run}', which it continues; remove it, or `continue`", *where
            )


def lora_of(runs: Runs, name: str) -> Lora | None:
    """A run that continues another goes on with its adapters. Any other starts from the merged weights."""
    run = runs[name]
    return lora_of(runs, str(run.model.run)) if run.continues else run.model.lora


def dataset_of(runs: Runs, name: str) -> str | None:
    """A run's own dataset, else the one that its parents share."""
    if runs[name].dataset:
        return runs[name].dataset
    inherited = {dataset_of(runs, parent) for parent in runs[name].model.parents}
    return inherited.pop() if len(inherited) == 1 else None


def objective_of(runs: Runs, name: str) -> ObjectiveName:
    run, parents = runs[name], runs[name].model.parents
    if run.objective or not parents:
        return run.objective or CAUSAL.name
    theirs = objective_of(runs, parents[0])
    has_other_data = dataset_of(runs, name) != dataset_of(runs, parents[0]) and not run.continues
    return CAUSAL.name if OBJECTIVES[theirs].compares and has_other_data else theirs


def reference_owner(runs: Runs, name: str) -> str:
    """The run whose starting model a run's preferences are measured against: itself, unless it goes on from another."""
    run, parents = runs[name], runs[name].model.parents
    goes_on = parents and (run.continues or not run.train) and OBJECTIVES[objective_of(runs, parents[0])].compares
    return reference_owner(runs, parents[0]) if goes_on else name


def last_training(runs: Runs, name: str) -> Training | None:
    """The training that the run's model last had, which decides how it is validated."""
    parents = runs[name].model.parents
    return runs[name].train or (last_training(runs, parents[0]) if parents else None)


def shown_training(runs: Runs, name: str) -> Json | None:
    """A run's `train`, with the defaults that count for it, under the names that a config has."""
    if not (training := runs[name].train):
        return None
    beta = {"beta": training.beta} if OBJECTIVES[objective_of(runs, name)].compares else {}
    return {typed_name(setting): value for setting, value in (training.as_json() | beta).items()}


def first_ancestor(runs: Runs, name: str) -> str:
    """The run whose model gives this one its design."""
    parents = runs[name].model.parents
    return first_ancestor(runs, parents[0]) if parents else name


def starts_from(runs: Runs, name: str, ancestor: str) -> bool:
    """Every run also starts from itself."""
    return name == ancestor or any(starts_from(runs, parent, ancestor) for parent in runs[name].model.parents)


def is_built(run: Run) -> bool:
    """Whether its first weights are stored: those of an average, or of a new model that will not be trained."""
    return run.model.averages or not (run.train or run.model.run or run.model.pretrained)


def tokenizer_owner(runs: Runs, datasets: Mapping[str, Dataset], name: str) -> tuple[Literal["tokenizer", "run"], str]:
    """Where a run's tokenizer is named: under `tokenizers`, or as part of a run's pretrained model."""
    if dataset := dataset_of(runs, name):
        return "tokenizer", datasets[dataset].tokenizer
    parents = runs[name].model.parents
    return tokenizer_owner(runs, datasets, parents[0]) if parents else ("run", name)
