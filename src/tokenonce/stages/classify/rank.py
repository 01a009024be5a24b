"""One rank's part in a `classify` job. The ranks share out each piece, and rank 0 stores the scores."""

import time
from functools import partial

import numpy as np

from tokenonce.data.arrays import map_array
from tokenonce.data.scores import count_scored, write_scores
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.model.classifier import Classifier
from tokenonce.model.device import DTYPES, device_name, scoring_precision
from tokenonce.model.ranks import Ranks
from tokenonce.model.shared_passes import SharedPasses, rank_worker
from tokenonce.stages.classify.items import Item, Settings
from tokenonce.store.damage import check

LESS_MEMORY = "Lower the score's `max_length`, set `precision: bf16`, or ask for a larger GPU under its `resources`."


def open_rank(job: Job) -> Worker:
    settings: Settings = job.settings

    def open_model(ranks: Ranks) -> Worker:
        dtype = DTYPES[scoring_precision(settings["precision"], ranks.device, "precision")]
        return partial(_classify, job, ranks, Classifier(job.store, settings["model"], ranks.device, dtype))

    return rank_worker(job, "classified", open_model, LESS_MEMORY)


def _classify(job: Job, ranks: Ranks, classifier: Classifier, item: Item) -> None:
    settings: Settings = job.settings
    ids, lengths = (map_array(check(job.store, item["ids"][name])) for name in ("ids", "lengths"))
    bounds, began = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), time.monotonic()

    def score(numbers: np.ndarray) -> np.ndarray:
        return classifier.scores([ids[bounds[number] : bounds[number + 1]] for number in numbers])

    cure = "Check its weights." if settings["precision"] == "fp32" else "Set the score's `precision` to fp32."
    not_finite = f"the classifier gives scores that are not numbers in {settings['precision']}. {cure}"
    scores = SharedPasses(job, ranks, score, classifier.columns, not_finite, settings["may_pad"]).run(
        item["key"], lengths
    )
    if ranks.leads:
        how = {"device": device_name(ranks.device), "ranks": ranks.count, "seconds": round(time.monotonic() - began, 2)}
        counts = {"positions": len(lengths), "scored": count_scored(scores[:, 0])}
        job.store.commit("classified", item["key"], {"0": write_scores(job.store, scores.T.ravel())}, **counts, **how)
