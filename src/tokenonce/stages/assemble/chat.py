"""What a shard of conversations adds to its source's counts."""

import numpy as np

from tokenonce.data.arrays import map_array
from tokenonce.data.dataset import Fate
from tokenonce.store import Store
from tokenonce.store.damage import check
from tokenonce.store.records import SPLITS, DatasetShard, DatasetSource


def refused(shard: DatasetShard, index: np.ndarray) -> np.ndarray:
    """Which documents the chat template gave no tokens."""
    if "chat" not in shard:
        return np.zeros(len(index), bool)
    without_tokens: np.ndarray = np.diff(index["end"].astype(np.int64), prepend=0) == 0
    return without_tokens


def count_examples(store: Store, shard: DatasetShard, fates: np.ndarray, source: DatasetSource) -> None:
    table, mask = (map_array(check(store, shard["files"][name])) for name in ("examples", "mask"))
    of_example = fates[table["row"]]
    of_token = np.repeat(of_example, np.diff(table["end"].astype(np.int64), prepend=0).astype(np.int64))
    source["refused"] = source.get("refused", 0) + int(np.count_nonzero(fates == Fate.REFUSED))
    for name in SPLITS:
        amount, fate = source[name], np.uint8(Fate[name.upper()])
        amount["examples"] = amount.get("examples", 0) + int(np.count_nonzero(of_example == fate))
        amount["trained"] = amount.get("trained", 0) + int(np.count_nonzero(mask & (of_token == fate)))
