"""The training loop, from the newest checkpoint to the run's record."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import torch
from torch._dynamo.exc import TorchDynamoException

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.job.events import Progress
from tokenonce.job.job import Job
from tokenonce.model.device import explaining_memory
from tokenonce.model.factory import describe
from tokenonce.model.preference import FIGURES
from tokenonce.model.ranks import JOINING_SECONDS, joined
from tokenonce.model.validation import validation_sums
from tokenonce.stages.train.feed import read_ahead, shares
from tokenonce.stages.train.fit import shrinking
from tokenonce.stages.train.item import Item
from tokenonce.stages.train.session import Session, commit, relogs, resume, save
from tokenonce.stages.train.speed import open_meter
from tokenonce.stages.train.start import LOG
from tokenonce.store.files import remove

CHECKPOINT_SECONDS = 15 * 60
LESS_MEMORY = (
    "Under the run's `execution`, lower `micro_batch_size`, or set `activation_checkpointing: true` or "
    "`sharding: fsdp`. The run then resumes."
)


def train(job: Job, item: Item, folder: Path, should_stop: Callable[[], bool]) -> bool:
    """Whether the run is finished. If not, it was asked to stop, and has a checkpoint."""
    with ExitStack() as stack:
        with job.progress.pausing("joining", usual=JOINING_SECONDS):
            ranks = stack.enter_context(joined())
        stack.enter_context(explaining_memory(LESS_MEMORY))
        session = resume(job, item, folder, ranks)
        try:
            with shrinking(job, session.fit):
                _take_steps(session, should_stop, job.progress)
        except TorchDynamoException as error:
            raise UserError(f"torch.compile failed: {describe(error)}. Remove `compile` to resume.") from None
        finally:
            session.writer.close()
            if session.log:
                session.log.close()
        if session.reached.step < session.last_step:
            if ranks.leads:
                job.say(f"stopped with a checkpoint at step {session.reached.step:,} of {session.mixture.steps:,}.")
            return False
        if "until" not in item:
            with job.progress.pausing("saving the model"):
                commit(job, item["key"], session)
        if ranks.leads:
            remove(folder / "checkpoints")
        return True


def _take_steps(session: Session, should_stop: Callable[[], bool], progress: Progress) -> None:
    learner, reached, execution = session.learner, session.reached, session.execution
    ranks, keeper, last_step = learner.ranks, session.keeper, session.last_step
    meter = open_meter(learner.scorer, session.layout, learner.precision, ranks)
    if ranks.leads:
        progress.expect(last_step, done=reached.step)
    _settle_start(session, progress)
    has_masks = session.dataset.has_conversations()
    mine = (ranks.rank, ranks.count, session.fit.micro_batch_size, session.trim)
    with closing(read_ahead(shares(session.mixture, session.layout, reached.drawn, *mine))) as feed:
        for step in range(reached.step + 1, last_step + 1):
            meter.start_step()
            share = next(feed)
            meter.data_came()
            rate = session.rates.at(step)
            part, norm = learner.step(reached.before + step, share.batches, rate)
            overdue = not execution.checkpoint_every and time.monotonic() - session.clock > CHECKPOINT_SECONDS
            # One exchange, so that all ranks log, save and stop at the same step.
            counts = share.tokens, sum(len(batch.targets) for batch in share.batches)
            news = torch.tensor([*counts, should_stop(), overdue], dtype=torch.float64, device=ranks.device)
            loss, *figures, tokens, trained, stop, due = ranks.sum(torch.cat([part.double(), news])).tolist()
            learner.check_step(step, loss, norm.item())
            reached.step, reached.drawn = step, share.drawn
            reached.tokens += int(tokens)
            reached.trained_tokens += int(trained)
            meter.end_step(int(tokens))
            ends, is_kept = bool(stop) or step == last_step, step in keeper.states
            progress.advance(1, note=f"loss {loss:.4f}, {meter.tokens_per_second:,.0f} tokens/s")
            reached.last_line = None
            if is_kept or _is_logged(session, step):
                line = {"step": step, "loss": loss, "learning_rate": rate, "tokens": reached.tokens}
                line |= {"trained_tokens": reached.trained_tokens} if has_masks else {}
                line |= dict(zip(FIGURES, figures, strict=False))
                line |= meter.read() | {"ranks": ranks.count, "gradient_norm": norm.item()}
                reached.last_line = line | {"micro_batch_size": session.fit.micro_batch_size}
                _log(session, reached.last_line)
            if ends or is_kept:  # at once: a time limit may be near, and saving the model may fail
                with progress.pausing("last checkpoint"):
                    save(session)
                    session.writer.finish()
                    if is_kept and ranks.leads:
                        keeper.keep_state(session.writer.written(step), session.folder / LOG)
                if ends and step < last_step:
                    return
            _finish_step(session, progress)
            if not (ends or is_kept) and (due or _falls_on(step, execution.checkpoint_every)):
                with progress.pausing("checkpoint"):
                    save(session)


def _settle_start(session: Session, progress: Progress) -> None:
    """The job that took the last step may have been killed before all that follows from it was done."""
    reached, start = session.reached, session.start
    if start and not start.is_state and reached.has_optimizer and session.learner.ranks.leads:
        session.keeper.keep_state(start.found, session.folder / LOG)
    if relogs(start, reached) and reached.last_line:
        reached.unlogged = None
        _log(session, reached.last_line, is_news=False)
    _finish_step(session, progress)


def _finish_step(session: Session, progress: Progress) -> None:
    reached = session.reached
    if reached.step in session.keeper.snapshots:
        with progress.pausing("snapshot"):
            session.keeper.keep_snapshot(session.learner.scorer, reached.step, reached.tokens)
    _validate_if_owed(session, progress)


def _is_logged(session: Session, step: int) -> bool:
    execution = session.execution
    return (
        step in (1, session.mixture.steps)
        or _falls_on(step, execution.log_every)
        or _falls_on(step, execution.evaluate_every)
    )


def _log(session: Session, line: Json, is_news: bool = True) -> None:
    if _falls_on(line["step"], session.execution.evaluate_every):
        session.reached.unlogged = line
    elif session.log and _is_logged(session, line["step"]):
        session.log.write(line, is_news)


def _falls_on(step: int, every: int | None) -> bool:
    return every is not None and step % every == 0


def _validate_if_owed(session: Session, progress: Progress) -> None:
    learner, ranks, line = session.learner, session.learner.ranks, session.reached.unlogged
    if line is None:
        return
    learner.scorer.eval()
    mine = (session.fit.micro_batch_size, session.trim, ranks.rank, ranks.count)
    with progress.pausing("validation"):
        sums = ranks.sum(validation_sums(learner.loss, session.dataset, session.layout, *mine))
    loss, count, *figures = sums.sum(0).tolist()
    learner.scorer.train()
    learner.placed.reshard()
    if session.log:
        named = zip(("loss", *FIGURES), (loss, *figures), strict=False)
        session.log.write(line | {f"validation_{name}": total / count for name, total in named if count})
    session.reached.unlogged = None
