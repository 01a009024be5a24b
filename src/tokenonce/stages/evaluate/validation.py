"""Scoring a model on a dataset's validation split."""

import math
from functools import partial

import torch

from tokenonce.config.objective import CAUSAL, PREFERENCE, Objective
from tokenonce.data.dataset import stored_dataset
from tokenonce.job.job import Job
from tokenonce.model.batches.held_out import scores_all_text
from tokenonce.model.batches.reference import Reference
from tokenonce.model.batches.rows import Batch, Layout
from tokenonce.model.preference import FIGURES, pair_sums
from tokenonce.model.scorer import Scorer, load_scorer
from tokenonce.model.validation import validation_sums
from tokenonce.stages.evaluate.items import RowSettings, ValidationItem
from tokenonce.stages.evaluate.model import Model
from tokenonce.store.records import Metrics, ScoreFacts


def score_validation(job: Job, item: ValidationItem, model: Model) -> ScoreFacts:
    dataset, scorer, ranks = stored_dataset(job.store, item["dataset"]), model.scorer, model.ranks
    row_settings: RowSettings = {"length": item["layout"].get("length") or _context(job, scorer), **item["layout"]}
    reference, scorer.beta = Reference(dataset, item["reference"]) if "reference" in item else None, item.get("beta", 0)
    layout = Layout(
        item["tokenizer"], PREFERENCE if reference else _of_tokens(scorer), **row_settings, reference=reference
    )
    rows_at_once = max(
        1, model.tokens_at_once(item["tokenizer"]["vocab_size"]) // layout.length // (1 + bool(reference))
    )
    job.progress.expect(len(dataset.extent("validation")))
    mine = (rows_at_once, not scorer.own_code, ranks.rank, ranks.count)
    sums = ranks.sum(validation_sums(partial(_loss, model), dataset, layout, *mine, job.progress.advance)).cpu()
    model.check_finite(sums.numpy(), "the validation loss")
    sizes = [
        source["validation"]["bytes"] if scores_all_text(layout) and not dataset.has_conversations(number) else 0
        for number, source in enumerate(dataset.sources)
    ]
    has_all_sizes = all(size or not count for size, count in zip(sizes, sums[:, 1].tolist(), strict=True))
    return {
        "metrics": _metrics(sums.sum(0), sum(sizes) * has_all_sizes),
        "sources": [_metrics(row, size) for row, size in zip(sums, sizes, strict=True)],
        "sequence_length": layout.length,
    }


def _context(job: Job, scorer: Scorer) -> int:
    """A user's module is tried on a CPU, since a position that it lacks would be fatal on a GPU."""
    return (load_scorer(job.store, job.settings["model"]) if scorer.own_code else scorer).context()


def _loss(model: Model, batch: Batch) -> torch.Tensor:
    arrays = {name: array for name, array in batch._asdict().items() if array is not None}
    reference = arrays.pop("reference", None)
    losses = torch.from_numpy(model.token_scores(places=arrays.pop("scored"), **arrays)[0])
    if reference is None:
        return losses.sum(dtype=torch.float64)
    rows = torch.from_numpy(batch.scored // batch.ids.shape[1])
    return pair_sums(losses, rows, torch.from_numpy(reference), model.scorer.beta)


def _of_tokens(scorer: Scorer) -> Objective:
    """A model that has learnt from pairs is a causal one on other data."""
    return CAUSAL if scorer.objective.compares else scorer.objective


def _metrics(sums: torch.Tensor, size: int) -> Metrics:
    loss, tokens, *figures = sums.tolist()
    if not tokens:
        return {}
    if figures:
        means = {
            name: total / tokens for name, total in zip(("preference_loss", *FIGURES), (loss, *figures), strict=True)
        }
        return {**means, "pairs": int(tokens)}
    per_byte = {"bits_per_byte": loss / size / math.log(2)} if size else {}
    return {"loss": loss / tokens, "perplexity": math.exp(min(loss / tokens, 700)), **per_byte, "tokens": int(tokens)}
