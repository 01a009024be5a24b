"""The job `evaluate`. Its task names one model, and each item is something to score it on."""

import functools
import json
import math
import time

import torch

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.data.dataset import Dataset
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.model.batches.held_out import scores_all_text
from tokenonce.model.batches.rows import Layout
from tokenonce.model.device import choose_device, device_name, explaining_memory
from tokenonce.model.scorer import Scorer, as_tensors, load_scorer
from tokenonce.model.validation import validation_sums
from tokenonce.stages.evaluate.tasks import score_task
from tokenonce.store import Store

TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 16384}


def open_worker(job: Job) -> Worker:
    return lambda item: run(job, item)


def run(job: Job, item: Json) -> None:
    if not job.force and job.store.finished("score", item["key"]):
        return
    began, device = time.monotonic(), choose_device()
    with explaining_memory("The model is scored in float32 on one device: give the run one with more memory."):
        scorer, context = _loaded(str(job.store.root), json.dumps(job.settings["model"]), device)
        if item["type"] == "validation":
            facts = _validate(job.store, item, scorer, context, device)
        else:
            facts = score_task(job.store, item, scorer, device)
    seconds = round(time.monotonic() - began, 2)
    job.store.commit("score", item["key"], {}, **facts, device=device_name(device), seconds=seconds)


@functools.lru_cache(1)
def _loaded(store: str, origin: str, device: torch.device) -> tuple[Scorer, int]:
    """The task's model and its context length, loaded once for all items."""
    scorer = load_scorer(Store(store), json.loads(origin))
    context = scorer.context()
    return scorer.to(device), context


def _validate(store: Store, item: Json, scorer: Scorer, context: int, device: torch.device) -> Json:
    dataset = Dataset(store, store.record("dataset", item["dataset"]) or {})
    layout = Layout(item["tokenizer"], scorer.objective, **{"length": context, **item["layout"]})
    rows_at_once = max(1, TOKENS_AT_ONCE[device.type] // layout.length)
    sums = validation_sums(
        lambda batch: scorer(**as_tensors(batch, device)), dataset, layout, rows_at_once, trim=not scorer.own_code
    )
    if not sums.isfinite().all():
        raise UserError("the validation loss is not finite: the model's weights have diverged or are damaged.")
    sizes = [source["validation"]["bytes"] if scores_all_text(layout) else 0 for source in dataset.sources]
    return {
        "metrics": _metrics(sums.sum(0), sum(sizes)),
        "sources": [_metrics(row, size) for row, size in zip(sums, sizes, strict=True)],
        "sequence_length": layout.length,
    }


def _metrics(sums: torch.Tensor, size: int) -> Json:
    loss, tokens = sums.tolist()
    if not tokens:
        return {}
    per_byte = {"bits_per_byte": loss / size / math.log(2)} if size else {}
    return {"loss": loss / tokens, "perplexity": math.exp(min(loss / tokens, 700)), **per_byte, "tokens": int(tokens)}
