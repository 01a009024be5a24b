"""Scoring a model on a tokenized task."""

import time
from collections.abc import Iterator

import numpy as np
import torch
from tqdm import tqdm

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.data.arrays import map_array
from tokenonce.data.tasks.windows import Framing
from tokenonce.model.device import explaining_memory
from tokenonce.model.scorer import Scorer
from tokenonce.stages.evaluate.causal import causal_scores
from tokenonce.stages.evaluate.masked import masked_scores
from tokenonce.stages.evaluate.metrics import Scored, task_metrics
from tokenonce.stages.evaluate.passes import passes_for
from tokenonce.store import Store


def score_task(store: Store, item: Json, scorer: Scorer, device: torch.device) -> Json:
    """The facts of a "score" record. `item` has the task's `type` and `tokens`, a `tokenizer` and a `context`."""
    began = time.process_time()
    ids, rows = (map_array(store.path(item["tokens"][name])) for name in ("ids", "continuations"))
    windows = list(Framing(item["tokenizer"], scorer.objective, item["context"]).windows(ids, rows))
    passes = passes_for(scorer, item["tokenizer"], item["model_context"], device)
    scored = (causal_scores if scorer.objective == "causal" else masked_scores)(passes, windows)
    shown = tqdm(
        _finite(scored), item["name"], len(windows), unit=" windows", delay=30, mininterval=30, maxinterval=300
    )
    with explaining_memory(f"Set `max_length` below {item['context']:,} for the task '{item['name']}'."):
        metrics = task_metrics(item["type"], scorer.objective, rows, windows, shown)
    spent = round(
        time.process_time() - began, 3
    )  # without loading the model, which the first of a job's items pays for
    return {"metrics": metrics, "sequence_length": item["context"], "scoring_cpu_seconds": spent}


def _finite(scored: Iterator[Scored]) -> Iterator[Scored]:
    for each in scored:
        if not np.isfinite(each[1]).all():
            raise UserError("a task's loss is not finite: the model's weights have diverged or are damaged.")
        yield each
