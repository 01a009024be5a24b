"""Finding the model that a run starts from, and the one that it ends with.

A model's record is enough to derive later keys, so a run stays finished when the weights of its parents are gone.
"""

from dataclasses import asdict, dataclass, replace
from typing import cast

from tokenonce.config.errors import UserError
from tokenonce.config.lineage import is_built, lora_of, objective_of
from tokenonce.config.rates import Rates, rates_of
from tokenonce.config.training import SCHEDULE
from tokenonce.model.origin import Origin
from tokenonce.plan.planner import Planner, once
from tokenonce.plan.restore import last_record, remember_record
from tokenonce.plan.runs import experts, models
from tokenonce.plan.runs.gate import data_of, gate
from tokenonce.store.course import Course
from tokenonce.store.keys import corrected_key, make_key
from tokenonce.store.records import RunRecord, TokenizerFacts

_ENDLESS = 10**12


@dataclass(frozen=True)
class KnownModel:
    origin: Origin
    record: RunRecord | None  # none for a model that is taken as it is
    is_stored: bool  # or else the store has lost some of it


def finished_model(plan: Planner, name: str) -> KnownModel | None:
    model = final_model(plan, name)
    return model if model and model.is_stored else None


@once("run")
def final_model(plan: Planner, name: str) -> KnownModel | None:
    start = starting_model(plan, name)
    if not plan.config.runs[name].train:
        return start
    key, tokenizer = training_key(plan, name), models.tokenizer_of(plan, name)
    if not (start and key and tokenizer):
        return None
    model = _recorded(plan, key, "train", start.origin, tokenizer)
    if not (model and model.is_stored):
        plan.used["working", key] = {}  # so that `gc` spares its checkpoints
    return model


@once("run")
def starting_model(plan: Planner, name: str) -> KnownModel | None:
    run = plan.config.runs[name]
    if run.continues and lora_of(plan.config.runs, name):  # the parent's state has adapters for the parent's own start
        start = starting_model(plan, str(run.model.run))
        return start and replace(start, origin={**start.origin, "config": start.origin["config"] | run.model.config})
    start = _plain_start(plan, name)
    if start and run.train:  # a causal model may go on to preferences, and back
        start = replace(start, origin={**start.origin, "objective": objective_of(plan.config.runs, name)})
    return start and replace(start, origin=models.adapted(plan, name, start.origin))


def _plain_start(plan: Planner, name: str) -> KnownModel | None:
    run, parts = plan.config.runs[name], ingredients(plan, name)
    if parts is None:
        return None
    first = parts[0].origin
    if is_built(run):
        return _recorded(plan, building_key([part.origin for part in parts]), "build_model", first, first["tokenizer"])
    origin: Origin = {**first, "config": run.model.config} if run.model.parents else first
    return KnownModel(origin, None, parts[0].is_stored)


def ingredients(plan: Planner, name: str) -> list[KnownModel] | None:
    """The models that a run's first weights come from: its parents', or else its own design."""
    design = models.design(plan, name)
    spec = plan.config.runs[name].model
    found = [model_at(plan, parent, step) for parent in spec.parents for step in spec.step or [None]]
    parents = [parent for parent in found if parent]
    if design is None or len(parents) < len(found):
        return None
    parents.sort(key=lambda model: make_key("order", models.content(model.origin)))  # sums depend on their order
    return parents or [KnownModel(design, None, is_stored=True)]


def model_at(plan: Planner, name: str, step: int | None) -> KnownModel | None:
    """For another run to start from. Under `-R train`, none until its steps have been taken again."""
    own = course(plan, name) if step else None
    if step is None or (own and step == own.steps):
        return final_model(plan, name)
    if own and step > own.steps:
        raise UserError(
            f"run '{name}' has {own.steps:,} steps, and another starts from its step {step:,}. Lower `step`."
        )
    return snapshot(plan, name, step) if own and not plan.forced("train", own.state_key(step)) else None


def snapshot(plan: Planner, name: str, step: int) -> KnownModel | None:
    own, start, tokenizer = course(plan, name), starting_model(plan, name), models.tokenizer_of(plan, name)
    if not (own and start and tokenizer):
        return None
    if step == own.steps:
        return final_model(plan, name)
    return _recorded(plan, own.snapshot_key(step), None, start.origin, tokenizer)


def _recorded(plan: Planner, key: str, rule: str | None, start: Origin, tokenizer: TokenizerFacts) -> KnownModel | None:
    stored = plan.finished("run", key, rule)
    if not (record := stored or cast(RunRecord | None, last_record(plan, "run", key, rule))):
        return None
    remember_record(plan, record)
    return KnownModel(models.with_weights(start, record, tokenizer), record, stored is not None)


def building_key(origins: list[Origin]) -> str:
    return make_key("built", [models.content(origin) for origin in origins])


def training_key(plan: Planner, name: str) -> str | None:
    """None until all that the run is trained from is made."""
    key = _first_key(plan, name)
    return corrected_key(key) if key and _correction(plan, name) else key


def why_trained_again(plan: Planner, name: str) -> str | None:
    """If the store has the run only as an earlier release wrongly trained it."""
    key, fault = _first_key(plan, name), _correction(plan, name)
    is_outdated = key and fault and plan.store.record("run", key) and not finished_model(plan, name)
    return f"an earlier release {fault}" if is_outdated else None


def _correction(plan: Planner, name: str) -> str | None:
    training, design, start = plan.config.runs[name].train, models.design(plan, name), starting_model(plan, name)
    return experts.correction(plan.store, design, start.origin, training) if training and design and start else None


def _first_key(plan: Planner, name: str) -> str | None:
    training, inputs, followed = plan.config.runs[name].train, _inputs(plan, name), _followed(plan, name)
    if not (training and inputs):
        return None
    return make_key("run", *inputs, training.keyed(), *([asdict(followed)] if followed else []))


def _inputs(plan: Planner, name: str) -> list[object] | None:
    """What a run is trained from, by content."""
    start, data, tokenizer = starting_model(plan, name), data_of(plan, name), models.tokenizer_of(plan, name)
    state = [continued_state(plan, name)] if plan.config.runs[name].continues else []
    if not (start and data and tokenizer and all(state)):
        return None
    return [models.content(start.origin), data.key, models.tokenizer_key(tokenizer), *state]


@once("run")
def course(plan: Planner, name: str) -> Course | None:
    """None until all that the run is trained from is made, and its length is known."""
    steps = _steps(plan, name)
    return _course_of(plan, name, steps) if steps else None


def possible_states(plan: Planner, name: str) -> list[str]:
    """The keys of all stored states that a run of unknown length might start from."""
    endless = _course_of(plan, name, _ENDLESS)
    return list(map(endless.state_key, endless.stored_states(plan.store))) if endless else []


def _course_of(plan: Planner, name: str, steps: int) -> Course | None:
    training, inputs = plan.config.runs[name].train, _inputs(plan, name)
    if not (training and inputs and (schedule := _rates_over(plan, name, steps))):
        return None
    beginning = [inputs, training.unscheduled(), _correction(plan, name) is not None]
    trunk = make_key("trunk", beginning, schedule.peak, schedule.peak_step, schedule.before)
    fork = min(steps, max(0, schedule.falls_after - schedule.before))
    return Course(trunk, make_key("course", beginning, asdict(schedule)), fork, steps)


@once("run")
def rates(plan: Planner, name: str) -> Rates | None:
    steps = _steps(plan, name)
    return _rates_over(plan, name, steps) if steps else None


def _rates_over(plan: Planner, name: str, steps: int) -> Rates | None:
    run, followed = plan.config.runs[name], _followed(plan, name)
    if not run.train:
        return None
    if not followed:
        return rates_of(run.train, steps)
    return followed.following(run.train, next(iter(run.model.step), 0) or _steps(plan, str(run.model.run)) or 0, steps)


def continued_state(plan: Planner, name: str) -> str | None:
    """The key of the state that a run takes over."""
    run = plan.config.runs[name]
    theirs = course(plan, str(run.model.run)) if run.continues else None
    return theirs.state_key(next(iter(run.model.step), theirs.steps)) if theirs else None


def _followed(plan: Planner, name: str) -> Rates | None:
    """The parent's rates, for a run that continues it and changes nothing of its schedule."""
    run = plan.config.runs[name]
    theirs = plan.config.runs[str(run.model.run)].train if run.continues else None
    follows = run.train and theirs and run.train.keyed(*SCHEDULE) == theirs.keyed(*SCHEDULE)
    return rates(plan, str(run.model.run)) if follows else None


def _steps(plan: Planner, name: str) -> int | None:
    """Only the gate can turn `tokens` or `epochs` into steps. A finished run needs none for that."""
    if not (training := plan.config.runs[name].train) or training.steps:
        return training.steps if training else None
    model = final_model(plan, name)
    record = (model and model.record) or gate(plan, name, trained=False)
    return record and record["steps"]
