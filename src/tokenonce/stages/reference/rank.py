"""One rank's part in a `reference` job. It computes as training will, so that the first step's rewards are 0."""

import time

import numpy as np
import torch

from tokenonce.config.kernels import for_any_device
from tokenonce.config.objective import CAUSAL
from tokenonce.config.training import Execution
from tokenonce.data.dataset import stored_dataset
from tokenonce.data.scores import write_scores
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.model.batches.rows import Layout, Pack
from tokenonce.model.device import DTYPES, choose_precision, device_name
from tokenonce.model.origin import Origin
from tokenonce.model.parallel import is_sharded, place
from tokenonce.model.ranks import Ranks
from tokenonce.model.scorer import as_tensors
from tokenonce.model.shared_passes import SharedPasses, rank_worker
from tokenonce.stages.reference.items import Item, Settings

LESS_MEMORY = "Lower the run's `sequence_length`, or set `sharding: fsdp` under its `execution`."
NOT_FINITE = "the starting model's log-probabilities are not finite. Check its weights, or set `precision` to fp32."


def open_rank(job: Job) -> Worker:
    return rank_worker(job, "reference", lambda ranks: _Rank(job, ranks).score_shard, LESS_MEMORY)


class _Rank:
    def __init__(self, job: Job, ranks: Ranks) -> None:
        settings: Settings = job.settings
        origin: Origin = {**settings["model"], "config": for_any_device(settings["model"]["config"])}
        execution = Execution.restore(settings["execution"])
        self._job, self._ranks, self._dataset = job, ranks, stored_dataset(job.store, settings["dataset"])
        self._layout = Layout(origin["tokenizer"], CAUSAL, settings["length"], "documents")
        self._precision = choose_precision(settings["precision"], ranks.device)
        dtype = DTYPES[self._precision]  # in float32, a model that LoRA has room for might not fit
        self._scorer = place(job.store, origin, execution, ranks, dtype, trains=False, as_in_training=True).scorer
        self._together = 2 * settings["length"] if is_sharded(execution, ranks) else None  # which training has room for

    def score_shard(self, item: Item) -> None:
        """All of its examples, so that any selection from it can use them."""
        job, ranks, dataset, shard, began = self._job, self._ranks, self._dataset, item["shard"], time.monotonic()
        table = dataset.example_rows(shard)
        bounds = np.concatenate([[0], table["end"].astype(np.int64)])
        sizes = np.minimum(np.diff(bounds), self._layout.length)
        sizes[np.repeat((table["prompt"] >= sizes).reshape(-1, 2).any(1), 2)] = 0  # such a pair is never trained on

        def score(numbers: np.ndarray) -> np.ndarray:
            spans = [(shard, int(bounds[number]), int(bounds[number] + sizes[number])) for number in numbers]
            packs = [Pack(dataset.ids(*span), dataset.mask(*span), np.array([span[2] - span[1]]), []) for span in spans]
            return self._log_probabilities(packs)[:, None]

        scores = SharedPasses(job, ranks, score, 1, NOT_FINITE, together=self._together).run(item["key"], sizes)
        if ranks.leads:
            how = {"device": device_name(ranks.device), "ranks": ranks.count, "precision": self._precision}
            files = {"log_probabilities": write_scores(job.store, scores.ravel())}
            job.store.commit("reference", item["key"], files, **how, seconds=round(time.monotonic() - began, 2))

    def _log_probabilities(self, packs: list[Pack]) -> np.ndarray:
        layout, device = self._layout, self._ranks.device
        batch = layout.batch([layout.row(pack, 0) for pack in packs] or [layout.filler()], not self._scorer.own_code)
        with torch.autocast(device.type, DTYPES[self._precision], enabled=self._precision != "fp32"):
            losses, _ = self._scorer.token_scores(**as_tensors(batch, device))
        return -np.bincount(batch.scored // batch.ids.shape[1], losses.cpu().numpy(), len(packs))
