import itertools
import os
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenonce.config.training import Training
from tokenonce.data.arrays import HEADER_BYTES, ArrayWriter
from tokenonce.data.dataset import SPAN_ROW, Dataset
from tokenonce.model.batches.mixture import open_mixture
from tokenonce.model.batches.order import batch_of, derive, drawn_after, interleave, shuffled, unshuffled

weights = st.lists(st.just(0.0) | st.floats(1e-4, 1), min_size=1, max_size=12).filter(sum)


@given(st.integers(1, 700), st.integers(0, 2**64 - 1))
def test_shuffling_is_a_permutation(count, key):
    assert sorted(shuffled(number, count, key) for number in range(count)) == list(range(count))


def test_neighbours_land_all_over_the_corpus():
    places = np.array([shuffled(number, 10**9, derive(0)) for number in range(4000)]) / 10**9
    assert np.histogram(places, 10, (0, 1))[0].min() > 330
    assert abs(np.corrcoef(places[1:], places[:-1])[0, 1]) < 0.05


def test_the_order_never_changes_since_checkpoints_rely_on_it():
    assert [shuffled(number, 1000, derive("order", 0, 0, 0)) for number in range(5)] == [416, 869, 896, 401, 385]


@given(weights)
def test_every_stretch_is_within_two_sequences_of_the_weights(weights):
    shares = np.array(weights) / sum(weights)
    sources = [source for source, _ in itertools.islice(interleave(shares.tolist(), [0] * len(shares)), 3000)]
    lead = np.cumsum(np.vstack([np.zeros(len(shares)), np.eye(len(shares))[sources] - shares]), 0)
    assert (lead.max(0) - lead.min(0)).max() < 2
    assert all(shares[source] for source in sources)


@given(weights, st.integers(0, 300))
def test_interleaving_goes_on_from_its_counts(weights, stop):
    shares = [weight / sum(weights) for weight in weights]
    turns = list(itertools.islice(interleave(shares, [0] * len(shares)), stop + 100))
    drawn = [sum(source == number for source, _ in turns[:stop]) for number in range(len(shares))]
    assert list(itertools.islice(interleave(shares, drawn), 100)) == turns[stop:]


@pytest.mark.parametrize("weights", [None, [0.3, 0.7]])
def test_a_trillion_tokens_take_no_index_to_start_or_to_resume(store, weights):
    count, size = 1000, 10**9
    store.root.mkdir()
    shards = []
    for number in range(count):
        path = store.root / f"{number}.npy"
        path.touch()
        os.truncate(path, HEADER_BYTES + 2 * size)  # a sparse file
        file = {"path": path.name, "sha256": "", "size": path.stat().st_size}
        shards.append({"files": {"tokens": file}, "tokens": size})
    with ArrayWriter(store, SPAN_ROW) as spans:
        spans.append(np.array([((number + 1) * size, number, 0) for number in range(count)], SPAN_ROW))
        files = {"train": spans.keep()}
    record = {"files": files, "shards": shards, "sources": [{"train": {"tokens": count * size // 2}}] * 2}
    tracemalloc.start()
    training = Training(epochs=1, sequence_length=4096, batch_size=256)
    mixture = open_mixture(Dataset(store, record), weights, training, None)
    late = [round(share * 200_000_000) for share in mixture.shares]
    for drawn in ([0] * len(late), late):
        assert {len(mixture.read(turn)) for turn in next(mixture.turns(drawn))[0]} == {4097}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert mixture.steps == 953_674
    assert peak < 5 * 10**6


@given(st.integers(1, 10**12), st.integers(0, 2**64 - 1), st.data())
def test_a_shuffle_can_be_undone(count, key, data):
    number = data.draw(st.integers(0, count - 1))
    assert unshuffled(shuffled(number, count, key), count, key) == number


@given(st.lists(st.sampled_from([0, 1, 1, 2, 3, 7, 100]) | st.floats(0.2, 50), min_size=1, max_size=8).filter(any))
def test_any_turn_is_found_without_those_before_it(weights):
    shares, counts = [weight / sum(weights) for weight in weights], [0] * len(weights)
    for number, turn in enumerate(itertools.islice(interleave(shares, counts), 3000)):
        if number % 41 == 0:
            assert drawn_after(shares, number) == counts
            assert [batch_of(shares, turn, 5, size) for size in (1, 64)] == [number - 5, (number - 5) // 64]
        counts[turn[0]] += 1


def test_a_turn_after_a_trillion_others_is_found_both_ways():
    shares = [0.6, 0.0, 0.3993, 0.0007]
    counts = drawn_after(shares, 10**12)
    for number, turn in enumerate(itertools.islice(interleave(shares, counts), 3000)):
        assert number % 100 or batch_of(shares, turn, 10**12, 1) == number
        counts[turn[0]] += 1
    assert drawn_after(shares, 10**12 + 3000) == counts
