"""A run's state on one rank: taken up from a checkpoint, and left as another or as the run's record."""

import shutil
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
import transformers
from torch import Tensor

from tokenonce import __version__
from tokenonce.config.base import Json
from tokenonce.config.rates import Rates, rates_of
from tokenonce.config.training import Execution, Training
from tokenonce.data.dataset import Dataset, stored_dataset
from tokenonce.job.job import Job
from tokenonce.model.batches.mixture import Mixture, Place, open_mixture, places_after
from tokenonce.model.batches.reference import Reference
from tokenonce.model.batches.rows import Layout, training_layout
from tokenonce.model.device import DTYPES, choose_precision, device_name
from tokenonce.model.origin import objective_in
from tokenonce.model.parallel import place
from tokenonce.model.ranks import Ranks
from tokenonce.stages.train import checkpoint
from tokenonce.stages.train.fit import Fit, choose_fit
from tokenonce.stages.train.item import Item
from tokenonce.stages.train.keeping import Keeper, keep_copy, open_keeper
from tokenonce.stages.train.learner import Learner, make_learner
from tokenonce.stages.train.log import Log, open_log
from tokenonce.stages.train.speed import token_cost
from tokenonce.stages.train.start import LOG, Start, find_start, stored_state


@dataclass
class Reached:
    """How far a run has come. A checkpoint holds this beside its tensors."""

    drawn: list[int]
    step: int = 0
    tokens: int = 0
    trained_tokens: int = 0  # of those, the ones that had a loss. An older checkpoint does not say.
    device_seconds: float = 0  # wall time, times the ranks
    checked: bool = True  # whether all its data was checked as it was read. An older checkpoint does not say.
    unlogged: Json | None = None  # the step's line for the log, while that waits for its validation
    last_line: Json | None = None  # the step's line, for a run that takes this up and logs other steps
    has_optimizer: bool = True  # a checkpoint of the last step needs none
    before: int = 0  # the steps of the runs that it continues
    places: list[Place] | None = None  # as in a Mixture


@dataclass
class Session:
    """What one rank has at hand between its start and its stop."""

    folder: Path
    execution: Execution
    dataset: Dataset
    layout: Layout
    mixture: Mixture
    learner: Learner
    fit: Fit
    reached: Reached
    log: Log | None
    writer: checkpoint.Writer
    keeper: Keeper
    rates: Rates
    last_step: int  # of this job
    start: Start | None
    clock: float  # when `reached.device_seconds` was last brought up to date

    @property
    def trim(self) -> bool:
        return not (self.learner.scorer.own_code or self.execution.compile)

    def count_time(self) -> None:
        before, self.clock = self.clock, time.monotonic()
        self.reached.device_seconds += (self.clock - before) * self.learner.ranks.count


def resume(job: Job, item: Item, folder: Path, ranks: Ranks) -> Session:
    clock = time.monotonic()
    training, execution = Training.restore(item["train"]), Execution.restore(item["execution"])
    dataset = stored_dataset(job.store, item["dataset"])
    objective = objective_in(item["model"])
    reference = Reference(dataset, item["reference"]) if objective.compares else None
    layout = training_layout(item["tokenizer"], objective, training, reference)
    mixture = open_mixture(dataset, item["weights"], training, item["stretches"], objective.compares)
    precision, fit = choose_precision(training.precision, ranks.device), choose_fit(item, folder, ranks)
    start, keeper, continued = (
        find_start(job, item, folder, ranks),
        open_keeper(job, item, ranks),
        item.get("continued"),
    )
    placed = place(
        job.store,
        item["model"],
        execution,
        ranks,
        DTYPES[precision],
        training.seed,
        isolates=training.packing == "isolated",  # the gate tried only a miniature
        resumes=bool(start or continued),
    )
    placed.holds_gradients = fit.holds_gradients
    placed.scorer.train()
    learner = make_learner(placed, training, precision, ranks)
    reached = Reached([0] * len(mixture.parts))
    if start:
        state = start.found.state
        reached = Reached(**{"checked": False, "has_optimizer": state["step"] < mixture.steps, **state["progress"]})
        _load(learner, start.found, reached.has_optimizer)
        if ranks.leads:
            taken_up = "starting from shared steps" if start.log else "resuming from the checkpoint"
            job.say(f"{taken_up} at step {reached.step:,} of {mixture.steps:,}.")
    elif continued:
        found, _ = stored_state(job.store, continued["state"], ranks)
        reached = _after(Reached(**found.state["progress"]), continued["parts"])
        _load(learner, found, has_optimizer=True)
    writer = checkpoint.Writer(folder, execution.keep_checkpoints, ranks, job.progress.saved)
    learner.before_update.append(writer.release)
    log = _open_log(job, item, folder, reached, start, mixture.steps) if ranks.leads else None
    rates = Rates(**item["rates"]) if "rates" in item else rates_of(training, mixture.steps)
    mixture, last_step = replace(mixture, places=reached.places), item.get("until") or mixture.steps
    return Session(
        folder,
        execution,
        dataset,
        layout,
        mixture,
        learner,
        fit,
        reached,
        log,
        writer,
        keeper,
        rates,
        last_step,
        start,
        clock,
    )


def _load(learner: Learner, found: checkpoint.Found, has_optimizer: bool) -> None:
    checkpoint.load(found, _tensors(learner, has_optimizer))
    learner.restore_scale(found.state["scale"])


def _after(parent: Reached, parts: list[int | None] | None) -> Reached:
    """The first step's place for a run that continues another."""
    before = parent.before + parent.step
    if parts is None:
        return Reached(parent.drawn, before=before, places=parent.places)
    return Reached([0] * len(parts), before=before, places=places_after(parent.places, parent.drawn, parts, before))


def relogs(start: Start | None, reached: Reached) -> bool:
    """Whether it is for this run to say if the step that it has taken up gets a line."""
    return bool(start and start.log and reached.last_line)


def _open_log(job: Job, item: Item, folder: Path, reached: Reached, start: Start | None, steps: int) -> Log:
    if start and start.log:
        shutil.copyfile(start.log, folder / LOG)
    logged = reached.step - bool(reached.unlogged or relogs(start, reached))
    return open_log(job, item, folder, logged, steps, is_copied=bool(start and start.log))


def save(session: Session) -> None:
    """Begin a checkpoint, which is written in the background."""
    learner, reached = session.learner, session.reached
    if session.log:
        session.log.flush()
    session.count_time()
    reached.has_optimizer = reached.step < session.mixture.steps or reached.step in session.keeper.states
    state: checkpoint.State = {"step": reached.step, "progress": asdict(reached), "scale": learner.scaler.state_dict()}
    # A forward pass may change buffers, and in a user's module weights too, as an embedding with `max_norm` does.
    model = learner.scorer.model
    restless = model.state_dict() if learner.scorer.own_code else dict(model.named_buffers(remove_duplicate=False))
    tensors = _tensors(learner, reached.has_optimizer)
    session.writer.start(tensors, state, {f"model.{name}" for name in restless})


def _tensors(learner: Learner, has_optimizer: bool) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in learner.tensors().items() if has_optimizer or name.startswith("model.")}


def commit(job: Job, key: str, session: Session) -> None:
    learner, ranks = session.learner, session.learner.ranks
    files, facts = session.keeper.keep_model(learner.scorer)
    if not ranks.leads:
        return
    files[LOG] = keep_copy(job.store, session.folder / LOG)
    session.count_time()
    job.store.commit(
        "run",
        key,
        files,
        **facts,
        steps=session.reached.step,
        tokens=session.reached.tokens,
        device_seconds=round(session.reached.device_seconds, 2),
        device=device_name(ranks.device),
        ranks=ranks.count,
        precision=learner.precision,
        flops_per_token=token_cost(learner.scorer, session.layout),
        checked=session.reached.checked,
        versions={"tokenonce": __version__, "torch": torch.__version__, "transformers": transformers.__version__},
    )
