"""Scoring a model on a dataset's validation split."""

import math

import torch

from tokenonce.config.errors import UserError
from tokenonce.data.dataset import stored_dataset
from tokenonce.job.job import Job
from tokenonce.model.batches.held_out import scores_all_text
from tokenonce.model.batches.rows import Layout
from tokenonce.model.scorer import Scorer, as_tensors
from tokenonce.model.validation import validation_sums
from tokenonce.stages.evaluate.items import RowSettings, ValidationItem
from tokenonce.store.records import Metrics, ScoreFacts

TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 16384}


def score_validation(job: Job, item: ValidationItem, scorer: Scorer, context: int, device: torch.device) -> ScoreFacts:
    dataset = stored_dataset(job.store, item["dataset"])
    row_settings: RowSettings = {"length": context, **item["layout"]}
    layout = Layout(item["tokenizer"], scorer.objective, **row_settings)
    rows_at_once = max(1, TOKENS_AT_ONCE[device.type] // layout.length)
    job.progress.expect(len(dataset.extent("validation")))
    sums = validation_sums(
        lambda batch: scorer(**as_tensors(batch, device)),
        dataset,
        layout,
        rows_at_once,
        trim=not scorer.own_code,
        advance=job.progress.advance,
    )
    if not sums.isfinite().all():
        raise UserError("the validation loss is not finite: the model's weights have diverged or are damaged.")
    sizes = [source["validation"]["bytes"] if scores_all_text(layout) else 0 for source in dataset.sources]
    return {
        "metrics": _metrics(sums.sum(0), sum(sizes)),
        "sources": [_metrics(row, size) for row, size in zip(sums, sizes, strict=True)],
        "sequence_length": layout.length,
    }


def _metrics(sums: torch.Tensor, size: int) -> Metrics:
    loss, tokens = sums.tolist()
    if not tokens:
        return {}
    per_byte = {"bits_per_byte": loss / size / math.log(2)} if size else {}
    return {"loss": loss / tokens, "perplexity": math.exp(min(loss / tokens, 700)), **per_byte, "tokens": int(tokens)}
