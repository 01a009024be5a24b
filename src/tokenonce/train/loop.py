"""The training loop, from the newest checkpoint to the run's record."""

import math
import shutil
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import transformers

from tokenonce import __version__
from tokenonce.batches.mixture import Mixture, open_mixture
from tokenonce.batches.rows import Layout, training_layout
from tokenonce.dataset import Dataset
from tokenonce.files import remove
from tokenonce.keys import Json
from tokenonce.model.device import device_name, explaining_memory
from tokenonce.model.probe import check_isolation
from tokenonce.model.save import keep_weights
from tokenonce.model.validation import validation_sums
from tokenonce.spec.training import Execution, Training
from tokenonce.task import Task
from tokenonce.train import checkpoint
from tokenonce.train.feed import read_ahead, shares
from tokenonce.train.learner import Learner, make_learner
from tokenonce.train.log import Log
from tokenonce.train.parallel import load_for_rank, reshard, whole_state
from tokenonce.train.ranks import Ranks, joined
from tokenonce.train.schedule import learning_rate
from tokenonce.train.speed import Meter, flops_per_token, peak_flops

CHECKPOINT_SECONDS = 15 * 60
MICRO_BATCH_TOKENS = 16384
LESS_MEMORY = (
    "Under the run's `execution`, lower `micro_batch_size`, or set `activation_checkpointing: true` or "
    "`sharding: fsdp`. The run then resumes."
)


@dataclass
class Progress:
    """What a checkpoint holds besides tensors."""

    drawn: list[int]
    step: int = 0
    tokens: int = 0
    device_seconds: float = 0  # wall time, times the ranks


@dataclass
class Session:
    """What one rank has at hand between its start and its stop."""

    folder: Path
    execution: Execution
    dataset: Dataset
    layout: Layout
    mixture: Mixture
    learner: Learner
    progress: Progress
    log: Log | None
    clock: float  # when `progress.device_seconds` was last brought up to date

    @property
    def micro_batch_size(self) -> int:
        share = -(-self.mixture.training.batch_size // self.learner.ranks.count)
        return min(share, self.execution.micro_batch_size or max(1, MICRO_BATCH_TOKENS // self.layout.length))

    @property
    def trim(self) -> bool:
        return not (self.learner.scorer.own_code or self.execution.compile)

    def count_time(self) -> None:
        before, self.clock = self.clock, time.monotonic()
        self.progress.device_seconds += (self.clock - before) * self.learner.ranks.count


def train(task: Task, item: Json, folder: Path, should_stop: Callable[[], bool]) -> bool:
    """Whether the run is finished. If not, it was asked to stop, and has a checkpoint."""
    with joined() as ranks, explaining_memory(LESS_MEMORY):
        session = _resume(task, item, folder, ranks)
        try:
            _take_steps(session, should_stop)
        finally:
            if session.log:
                session.log.close()
        if session.progress.step < session.mixture.steps:
            if ranks.leads:
                task.say(f"stopped with a checkpoint at step {session.progress.step:,} of {session.mixture.steps:,}.")
            return False
        _commit(task, item["key"], session)
        return True


def _resume(task: Task, item: Json, folder: Path, ranks: Ranks) -> Session:
    clock = time.monotonic()
    training, execution = Training.restore(item["train"]), Execution.restore(item["execution"])
    dataset = Dataset(task.store, task.store.record("dataset", item["dataset"]) or {})
    layout = training_layout(item["tokenizer"], item["model"]["objective"], training)
    mixture = open_mixture(dataset, item["weights"], training, item["stretches"])
    scorer = load_for_rank(task.store, item["model"], training.seed, execution, ranks)
    if ranks.leads and training.packing == "isolated":
        check_isolation(scorer)  # the gate tried only a miniature
    learner = make_learner(scorer, training, execution, ranks)
    progress = Progress([0] * len(mixture.parts))
    if saved := checkpoint.load(folder, learner.tensors(), ranks, task.say):
        progress = Progress(**saved["progress"])
        learner.restore_scale(saved["scale"])
        if ranks.leads:
            task.say(f"resuming from the checkpoint at step {progress.step:,} of {mixture.steps:,}.")
    board = Path(task.settings["results"], "tensorboard") if execution.tensorboard else None
    log = Log(folder / "log.jsonl", task.subject, progress.step, mixture.steps, board) if ranks.leads else None
    return Session(folder, execution, dataset, layout, mixture, learner, progress, log, clock)


def _take_steps(session: Session, should_stop: Callable[[], bool]) -> None:
    learner, progress, execution, steps = session.learner, session.progress, session.execution, session.mixture.steps
    ranks, meter = learner.ranks, _meter(session)
    mine = (ranks.rank, ranks.count, session.micro_batch_size, session.trim)
    with closing(read_ahead(shares(session.mixture, session.layout, progress.drawn, *mine))) as feed:
        for step in range(progress.step + 1, steps + 1):
            meter.start_step()
            share = next(feed)
            meter.data_came()
            rate = learning_rate(learner.training, step, steps)
            part, norm = learner.step(step, share.batches, rate)
            overdue = not execution.checkpoint_every and time.monotonic() - session.clock > CHECKPOINT_SECONDS
            # One exchange, so that all ranks log, save and stop at the same step.
            news = torch.tensor([share.tokens, should_stop(), overdue], dtype=torch.float64, device=ranks.device)
            loss, tokens, stop, due = ranks.sum(torch.cat([part.double()[None], news])).tolist()
            _check_finite(learner, step, loss, norm.item())
            progress.step, progress.drawn = step, share.drawn
            progress.tokens += int(tokens)
            meter.end_step(int(tokens))
            validation = _validate(session) if _falls_on(step, execution.evaluate_every) and not stop else {}
            if session.log:
                session.log.advance()
                if step in (1, steps) or _falls_on(step, execution.log_every) or validation:
                    line = {"step": step, "loss": loss, "learning_rate": rate, "tokens": progress.tokens}
                    gradient = {"gradient_norm": norm.item() if norm.isfinite() else None}
                    session.log.write(line | meter.read() | {"ranks": ranks.count} | gradient | validation)
            if stop or (step < steps and (due or _falls_on(step, execution.checkpoint_every))):
                _save(session)
            if stop:
                return


def _falls_on(step: int, every: int | None) -> bool:
    return every is not None and step % every == 0


def _meter(session: Session) -> Meter:
    ranks = session.learner.ranks
    peak = peak_flops(device_name(ranks.device), session.learner.precision)
    cost = peak and flops_per_token(session.learner.scorer, session.layout)
    return Meter(ranks.device, peak * ranks.count / cost if peak and cost else None)


def _check_finite(learner: Learner, step: int, loss: float, norm: float) -> None:
    # Under fp16 a gradient that overflows is skipped, and the loss is scaled down.
    if not math.isfinite(loss) or not (math.isfinite(norm) or learner.precision == "fp16"):
        what = "gradient" if math.isfinite(loss) else "loss"
        precision = ", or leave fp16 for another `precision`" if learner.precision == "fp16" else ""
        learner.ranks.fail(
            f"the {what} is not finite at step {step:,}. Lower `learning_rate` or lengthen `warmup`{precision}."
        )


def _validate(session: Session) -> Json:
    learner, ranks = session.learner, session.learner.ranks
    learner.scorer.eval()
    mine = (session.micro_batch_size, session.trim, ranks.rank, ranks.count)
    loss, tokens = ranks.sum(validation_sums(learner.loss, session.dataset, session.layout, *mine)).sum(0).tolist()
    learner.scorer.train()
    reshard(learner.wrapped)
    return {"validation_loss": loss / tokens} if tokens else {}


def _save(session: Session) -> None:
    learner, progress = session.learner, session.progress
    if session.log:
        session.log.flush()
    session.count_time()
    state = {"step": progress.step, "progress": asdict(progress), "scale": learner.scaler.state_dict()}
    checkpoint.save(session.folder, learner.tensors(), state, session.execution.keep_checkpoints, learner.ranks)


def _commit(task: Task, key: str, session: Session) -> None:
    learner, ranks = session.learner, session.learner.ranks
    state = whole_state(learner.scorer, ranks)
    if not ranks.leads:
        return
    files = keep_weights(task.store, learner.scorer, state)
    with task.store.draft() as draft:
        shutil.copyfile(session.folder / "log.jsonl", draft)
        files["log.jsonl"] = task.store.keep(draft, ".jsonl")
    session.count_time()
    task.store.commit(
        "run",
        key,
        files,
        parameters=sum(weight.numel() for weight in learner.scorer.parameters()),
        steps=session.progress.step,
        tokens=session.progress.tokens,
        device_seconds=round(session.progress.device_seconds, 2),
        device=device_name(ranks.device),
        ranks=ranks.count,
        precision=learner.precision,
        versions={"tokenonce": __version__, "torch": torch.__version__, "transformers": transformers.__version__},
    )
    remove(session.folder / "checkpoints")
