"""A few numbers for each of many inputs, from passes that the ranks share out and that a later job resumes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from tokenonce.data.arrays import map_array
from tokenonce.data.scores import write_scores
from tokenonce.job.job import Item, Job
from tokenonce.job.savepoint import Savepoint
from tokenonce.job.stages import Worker
from tokenonce.model.device import explaining_memory, is_out_of_memory
from tokenonce.model.ranks import JOINING_SECONDS, Ranks, joined
from tokenonce.store.damage import check
from tokenonce.store.records import HasFiles

PASS_TOKENS = {"cpu": 2048, "cuda": 32768}
PASSES_A_STRETCH = 16  # on each rank, between two chances to save


def rank_worker(job: Job, kind: str, open_model: Callable[[Ranks], Worker], less_memory: str) -> Worker:
    """One rank's worker. Rank 0 decides which items the store has, and the model is loaded only for the others."""
    stack = ExitStack()
    with job.progress.pausing("joining", usual=JOINING_SECONDS):
        ranks = stack.enter_context(joined())

    @cache
    def worker() -> Worker:
        with job.progress.pausing("loading the model"):
            return open_model(ranks)

    def work(item: Item) -> None:
        if not ranks.any(ranks.leads and job.may_skip(kind, item["key"])):
            with explaining_memory(less_memory):
                worker()(item)
            if ranks.leads:
                Savepoint[HasFiles](job, item["key"]).clear()
        if item is job.items[-1]:
            stack.close()

    return work


@dataclass
class SharedPasses:
    job: Job
    ranks: Ranks
    score: Callable[[np.ndarray], np.ndarray]  # a row of `columns` for each of these inputs, from one pass
    columns: int
    not_finite: str  # what to say if a number is not
    may_pad: bool = True
    together: int | None = None  # for a sharded model, the tokens of a pass. All ranks then make each, empty or not.

    def run(self, key: str, lengths: np.ndarray) -> np.ndarray:
        """A row for each input, of NaN if its length is 0. All ranks must ask."""
        job, ranks, savepoint = self.job, self.ranks, Savepoint[HasFiles](self.job, key)
        bounds = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        scores = np.empty((len(lengths), self.columns), np.float32)
        done = ranks.gather(self._resume(savepoint, scores) if ranks.leads else 0)[0]
        job.progress.expect(int(bounds[-1]), int(bounds[done]))
        stretch = PASS_TOKENS[ranks.device.type] * PASSES_A_STRETCH * ranks.count
        while done < len(lengths):
            end = min(int(np.searchsorted(bounds, bounds[done] + stretch)), len(lengths))
            scores[done:end], done = self._stretch(done, np.diff(bounds[done : end + 1])), end
            if ranks.leads and savepoint.due and done < len(lengths):
                savepoint.save({"files": {"rows": write_scores(job.store, scores[:done].ravel())}})
        return scores

    def _resume(self, savepoint: Savepoint[HasFiles], scores: np.ndarray) -> int:
        """Fill in what an earlier job has saved, and give the number of its rows."""
        saved = savepoint.load()
        if saved is None or not self.job.store.intact(saved):
            return 0
        rows = map_array(check(self.job.store, saved["files"]["rows"])).reshape(-1, self.columns)
        scores[: len(rows)] = rows
        return len(rows)

    def _stretch(self, first: int, lengths: np.ndarray) -> np.ndarray:
        ranks, scores = self.ranks, np.zeros((len(lengths), self.columns), np.float32)
        planned = list(passes(lengths, self.together or PASS_TOKENS[ranks.device.type], self.may_pad))
        planned += [np.empty(0, np.int64)] * (-len(planned) % ranks.count if self.together else 0)
        for turn, numbers in enumerate(planned):
            if turn % ranks.count == ranks.rank:
                scores[numbers] = self._as_memory_allows(first + numbers)
            if ranks.leads:
                self.job.progress.advance(int(lengths[numbers].sum()))
        scores = ranks.sum(torch.from_numpy(scores)).cpu().numpy()
        if not np.isfinite(scores).all():
            ranks.fail(self.not_finite)
        scores[lengths == 0] = np.nan
        return scores

    def _as_memory_allows(self, numbers: np.ndarray) -> np.ndarray:
        try:
            return self.score(numbers)
        except RuntimeError as error:
            if not is_out_of_memory(error) or len(numbers) == 1 or self.together:
                raise
        return np.concatenate([self._as_memory_allows(half) for half in np.array_split(numbers, 2)])


def passes(lengths: np.ndarray, most_tokens: int, may_pad: bool) -> Iterator[np.ndarray]:
    """The numbers of the inputs for each pass: the longest first, so that little is padding."""
    order = np.argsort(-lengths, kind="stable")
    order = order[lengths[order] > 0]
    while len(order):
        longest = int(lengths[order[0]])
        taken = order[: max(most_tokens // longest, 1)]
        taken = taken[lengths[taken] >= (longest * 3 // 4 if may_pad else longest)]
        yield taken
        order = order[len(taken) :]
