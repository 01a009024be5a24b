import itertools
from collections import Counter

import numpy as np
import pytest
from inprocess import Lab, small_run

from tokenonce.config.objective import MASKED
from tokenonce.config.training import Training
from tokenonce.data.dataset import Dataset
from tokenonce.model.batches.mixture import open_mixture
from tokenonce.model.batches.rows import training_layout
from tokenonce.model.batches.stretches import write_stretches
from tokenonce.plan.data.datasets import dataset
from tokenonce.stages.train.feed import shares


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    lab.write_jsonl("short.jsonl", [f"line {number}" for number in range(300)])
    lab.config["sources"]["short"] = {"path": "short.jsonl"}
    lab.config["datasets"]["main"]["sources"] = {"docs": 0.7, "short": 0.3}
    lab.make(until="gate", a=small_run())
    with lab.inside():
        plan = lab.plan()
        prepared = dataset(plan, "main")
    return Dataset(plan.store, prepared.record), prepared


def mixture_of(data, weighted=False, **train):
    training = Training(**{"epochs": 1, "sequence_length": 32, "batch_size": 1, **train})
    stretches = write_stretches(data[0], 32) if training.packing == "documents" else None
    return open_mixture(data[0], data[1].weights if weighted else None, training, stretches)


def test_an_epoch_is_the_stream_cut_into_windows_in_a_new_order_each_time(data):
    mixture = mixture_of(data)
    stream, count = np.concatenate([data[0].read("train", 0, len(data[0].extent("train")))]), mixture.sequences
    epochs = [[mixture.read((0, first + n))[:32].tolist() for n in range(count)] for first in (0, count)]
    cuts = [sorted(stream[skip : skip + 32 * count].reshape(-1, 32).tolist()) for skip in range(len(stream) % 32 + 1)]
    assert all(sorted(epoch) in cuts for epoch in epochs)
    assert epochs[0] != epochs[1] != [mixture_of(data, seed=1).read((0, count + n))[:32].tolist() for n in range(count)]


def test_whole_documents_lose_no_token_and_long_ones_take_several_sequences(data):
    mixture = mixture_of(data, packing="documents")
    seen = Counter(tuple(mixture.read((0, number))[:32]) for number in range(mixture.steps))
    documents = list(data[0].documents("train"))
    assert seen == Counter(tuple(ids[at : at + 32]) for ids in documents for at in range(0, len(ids), 32))
    assert max(map(len, documents)) > 32 > min(map(len, documents))


@pytest.mark.parametrize("packing", ["packed", "documents"])
def test_weights_are_shares_of_tokens_whatever_the_documents_lengths(data, packing):
    mixture, tokens = mixture_of(data, weighted=True, packing=packing, batch_size=4000), Counter()
    for turn in next(mixture.turns([0, 0]))[0]:
        tokens[data[1].names[turn[0]]] += len(mixture.read(turn)[:32])
    assert tokens["short"] / tokens.total() == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize(("ranks", "at_once"), [(2, 7), (3, 1), (7, 2)])
def test_any_number_of_ranks_sees_the_same_batches_and_masks(data, ranks, at_once):
    mixture = mixture_of(data, weighted=True, batch_size=7)
    layout = training_layout({**data[1].tokenizer, "mask_id": 5}, MASKED, mixture.training)

    def steps(ranks, at_once):
        feeds = [shares(mixture, layout, [0, 0], rank, ranks, at_once, trim=False) for rank in range(ranks)]
        for of_ranks in itertools.islice(zip(*feeds, strict=True), 5):
            assert len({len(share.batches) for share in of_ranks}) == 1
            batches = [batch for share in of_ranks for batch in share.batches if len(batch.targets)]
            yield sorted(row for batch in batches for row in batch.ids.tolist())

    assert list(steps(ranks, at_once)) == list(steps(1, 7))
