import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenonce.stages.dedup import cluster
from tokenonce.stages.dedup.worker import EXACT_ROW, NEAR_ROW


@pytest.fixture
def copies(tmp_path_factory, monkeypatch):
    def find(rows, dtype=NEAR_ROW, partition_rows=25):
        monkeypatch.setattr(cluster, "PARTITION_ROWS", partition_rows)
        batches = np.array_split(np.array(rows, dtype), 3)
        found = cluster.later_copies(batches, len(rows), tmp_path_factory.mktemp("cluster") / "work")
        return [number for batch in found for number in batch.tolist()]

    return find


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 25)), max_size=60))
def test_only_the_lowest_of_each_cluster_stays(copies, rows):
    clusters = []
    for key in {key for _, key in rows}:
        nodes = {node for node, other in rows if other == key}
        joined = nodes.union(*(group for group in clusters if group & nodes))
        clusters = [joined, *(group for group in clusters if not group & nodes)]
    assert copies(rows) == sorted(node for group in clusters for node in group - {min(group)})


def test_a_long_chain_is_one_cluster(copies):
    chain = random.Random(0).sample(range(5000), 5000)
    rows = [(node, at + side) for at, node in enumerate(chain) for side in (0, 1)]
    assert copies(rows, partition_rows=4000) == list(range(1, 5000))


def test_exact_keys_must_agree_in_both_halves(copies):
    assert copies([(0, 7, 1), (1, 7, 2), (2, 7, 1), (3, 8, 1)], EXACT_ROW) == [2]
