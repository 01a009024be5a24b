"""What the reference model gave each example of a dataset of pairs."""

from dataclasses import dataclass

import numpy as np

from tokenonce.data.dataset import Dataset
from tokenonce.store.records import StoredFile

LOG_PROBABILITY = np.dtype("<f4")


@dataclass(frozen=True)
class Reference:
    dataset: Dataset
    files: list[StoredFile]  # for each shard

    def of(self, shard: int, example: int) -> float:
        """The log-probability of its trained tokens."""
        return float(self.dataset.arrays.rows(self.files[shard], LOG_PROBABILITY, example, example + 1)[0])
