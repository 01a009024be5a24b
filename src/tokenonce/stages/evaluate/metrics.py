"""From tokens' losses to a task's metrics, each with its standard error where there is more than one sample."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from tokenonce.config.objective import Objective, Targets
from tokenonce.data.tasks.windows import Window
from tokenonce.store.records import Metrics, TaskType

Scored = tuple[int, np.ndarray, np.ndarray]  # a window's number; each scored token's loss, and if it was the likeliest


def task_metrics(
    kind: TaskType, objective: Objective, rows: np.ndarray, windows: Sequence[Window], scored: Iterable[Scored]
) -> Metrics:
    """`rows` are the task's continuations."""
    pseudo = objective.targets is Targets.MASKED_TOKENS
    losses, likeliest = np.zeros(len(windows)), np.zeros(len(windows), bool)
    for number, token_losses, token_likeliest in scored:
        losses[number], likeliest[number] = token_losses.sum(dtype=np.float64), token_likeliest.all()
    if kind == "multiple_choice":
        metrics = _choices(rows, losses)
    elif kind == "last_word":
        metrics = _mean("accuracy", likeliest) | _with_perplexity(_mean("loss", losses))
    else:
        # Neighbouring tokens are alike, so the samples are windows, unless there is only one.
        sizes = np.array([len(window.scored) for window in windows])
        loss = _mean("loss", losses, sizes) if len(windows) > 1 else _mean("loss", token_losses)
        metrics = _with_perplexity(loss)
        if not pseudo:  # a pseudo-likelihood is no code length
            scale = sizes.sum() / rows["bytes"].sum() / math.log(2)
            metrics |= {name.replace("loss", "bits_per_byte"): float(value * scale) for name, value in loss.items()}
        metrics["tokens"] = int(sizes.sum())
    return {**metrics, "items": int(rows["item"][-1]) + 1, **({"pseudo": True} if pseudo else {})}


def _choices(rows: np.ndarray, losses: np.ndarray) -> Metrics:
    starts = np.flatnonzero(np.diff(rows["item"], prepend=-1))

    def is_right(costs: np.ndarray) -> np.ndarray:
        return rows["right"][np.lexsort((costs, rows["item"]))[starts]]  # a tie goes to the first choice

    return {
        **_mean("accuracy", is_right(losses)),
        **_mean("accuracy_norm", is_right(losses / rows["characters"])),
        "chance": float(np.mean(1 / np.bincount(rows["item"]))),
    }


def _mean(name: str, sums: np.ndarray, sizes: np.ndarray | None = None) -> Metrics:
    """The mean over samples that each sum `sizes` values, or else one."""
    count = len(sums)
    sizes = np.ones(count) if sizes is None else sizes
    mean = float(sums.sum(dtype=np.float64) / sizes.sum())
    if count == 1:
        return {name: mean}
    variance = np.square(sums - mean * sizes).sum() * count / (count - 1)
    return {name: mean, f"{name}_stderr": float(math.sqrt(variance) / sizes.sum())}


def _with_perplexity(loss: Metrics) -> Metrics:
    perplexity = math.exp(min(loss["loss"], 600))  # much beyond that, it or its error overflows a float
    error = {"perplexity_stderr": perplexity * loss["loss_stderr"]} if "loss_stderr" in loss else {}
    return {**loss, "perplexity": perplexity, **error}
