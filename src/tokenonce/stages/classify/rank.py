"""One rank's part in a `classify` job. The ranks share out each stretch of a piece, and rank 0 stores the scores."""

import time
from contextlib import ExitStack
from functools import cached_property

import numpy as np
import torch

from tokenonce.data.arrays import map_array
from tokenonce.data.scores import count_scored, write_scores
from tokenonce.job.job import Job
from tokenonce.job.savepoint import Savepoint
from tokenonce.model.classifier import Classifier, passes
from tokenonce.model.device import DTYPES, device_name, explaining_memory, is_out_of_memory, scoring_precision
from tokenonce.model.ranks import JOINING_SECONDS, joined
from tokenonce.stages.classify.items import Item, Settings
from tokenonce.store.damage import check
from tokenonce.store.records import HasFiles

PASS_TOKENS = {"cpu": 2048, "cuda": 32768}
PASSES_A_STRETCH = 16  # on each rank, between two chances to save
LESS_MEMORY = "Lower the score's `max_length`, set `precision: bf16`, or ask for a larger GPU under its `resources`."


class Rank:
    def __init__(self, job: Job) -> None:
        self._job, self._stack = job, ExitStack()
        self._settings: Settings = job.settings
        with job.progress.pausing("joining", usual=JOINING_SECONDS):
            self._ranks = self._stack.enter_context(joined())
        self._began = time.monotonic()

    def classify(self, item: Item) -> None:
        if not self._ranks.any(self._ranks.leads and self._job.may_skip("classified", item["key"])):
            with explaining_memory(LESS_MEMORY):
                self._classify(item)
        if item is self._job.items[-1]:
            self._stack.close()

    @cached_property
    def _classifier(self) -> Classifier:
        device = self._ranks.device
        dtype = DTYPES[scoring_precision(self._settings["precision"], device, "precision")]
        with self._job.progress.pausing("loading the model"):
            return Classifier(self._job.store, self._settings["model"], device, dtype)

    def _classify(self, item: Item) -> None:
        job, ranks, savepoint = self._job, self._ranks, Savepoint[HasFiles](self._job, item["key"])
        ids, lengths = (map_array(check(job.store, item["ids"][name])) for name in ("ids", "lengths"))
        bounds = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        scores = np.empty((len(lengths), self._classifier.columns), np.float32)
        done = ranks.gather(self._resume(savepoint, scores) if ranks.leads else 0)[0]
        job.progress.expect(len(ids), int(bounds[done]))
        stretch = PASS_TOKENS[ranks.device.type] * PASSES_A_STRETCH * ranks.count
        while done < len(lengths):
            end = min(int(np.searchsorted(bounds, bounds[done] + stretch)), len(lengths))
            scores[done:end], done = self._stretch(ids, bounds[done : end + 1]), end
            if ranks.leads and savepoint.due and done < len(lengths):
                savepoint.save({"files": {"rows": write_scores(job.store, scores[:done].ravel())}})
        if ranks.leads:
            file = write_scores(job.store, scores.T.ravel())
            how = {"device": device_name(ranks.device), "ranks": ranks.count}
            seconds, self._began = round(time.monotonic() - self._began, 2), time.monotonic()
            counts = {"positions": len(lengths), "scored": count_scored(scores[:, 0])}
            job.store.commit("classified", item["key"], {"0": file}, **counts, **how, seconds=seconds)
            savepoint.clear()

    def _resume(self, savepoint: Savepoint[HasFiles], scores: np.ndarray) -> int:
        """Fill in what an earlier job has saved, and give the number of its rows."""
        saved = savepoint.load()
        if saved is None or not self._job.store.intact(saved):
            return 0
        rows = map_array(check(self._job.store, saved["files"]["rows"])).reshape(-1, scores.shape[1])
        scores[: len(rows)] = rows
        return len(rows)

    def _stretch(self, ids: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        ranks, lengths = self._ranks, np.diff(bounds)
        scores = np.zeros((len(lengths), self._classifier.columns), np.float32)
        for turn, numbers in enumerate(passes(lengths, PASS_TOKENS[ranks.device.type], self._settings["may_pad"])):
            if turn % ranks.count == ranks.rank:
                scores[numbers] = self._pass([ids[bounds[number] : bounds[number + 1]] for number in numbers])
            self._job.progress.advance(int(lengths[numbers].sum()) if ranks.leads else 0)
        scores = ranks.sum(torch.from_numpy(scores)).cpu().numpy()
        if not np.isfinite(scores).all():
            precision = self._settings["precision"]
            cure = "Check its weights." if precision == "fp32" else "Set the score's `precision` to fp32."
            ranks.fail(f"the classifier gives scores that are not numbers in {precision}. {cure}")
        scores[lengths == 0] = np.nan
        return scores

    def _pass(self, documents: list[np.ndarray]) -> np.ndarray:
        try:
            return self._classifier.scores(documents)
        except RuntimeError as error:
            if not is_out_of_memory(error) or len(documents) == 1:
                raise
        half = len(documents) // 2
        return np.concatenate([self._pass(documents[:half]), self._pass(documents[half:])])
