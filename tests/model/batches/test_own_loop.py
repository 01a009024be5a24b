"""`open_dataset`, for a training loop of the user's own."""

import pickle

import numpy as np
import pytest
import torch
from inprocess import Lab, small_run
from trace_kit import fed, recording

import tokenonce
from tokenonce.config.errors import UserError


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"), documents=12)
    lab.add_source("few", 3, seed=1)
    lab.config["datasets"]["mixed"] = {"sources": {"docs": 0.6, "few": 0.4}, "tokenizer": "small", "validation": 0.1}
    lab.settle("datasets/main/manifest.json", "datasets/mixed/manifest.json")
    return lab


def opened(lab, name="mixed"):
    return tokenonce.open_dataset(lab.folder / "results/datasets" / name)


@pytest.mark.parametrize(("name", "packing"), [("main", "packed"), ("mixed", "packed"), ("mixed", "documents")])
def test_epochs_follow_each_other_as_in_a_run(lab, name, packing):
    with recording() as taken:
        lab.make(a=small_run(epochs=2, batch_size=16, seed=3, packing=packing) | {"dataset": name})
    rows = [row for step in taken for row in fed(step)]
    epochs = [opened(lab, name).sequences(32, seed=np.int64(3), epoch=epoch, packing=packing) for epoch in (0, 1)]
    assert len(rows) == 2 * len(epochs[0]) // 16 * 16
    assert [ids.tolist() for epoch in epochs for ids in epoch][: len(rows)] == rows


def test_the_next_token_is_the_last_target_and_every_sequence_is_as_long(lab):
    dataset = opened(lab, "main")
    stream = np.concatenate([dataset.read("train", 0, len(dataset.extent("train"))), [-100]]).tolist()
    length = next(n for n in range(2, len(stream)) if (len(stream) - 1) % n == 0)  # so that one ends with the stream
    windows = [stream[start : start + length + 1] for start in range(0, len(stream) - 1, length)]
    assert sorted(ids.tolist() for ids in dataset.sequences(length, next_token=True)) == sorted(windows)


def test_indices_behave_as_those_of_a_list(lab):
    dataset = opened(lab)
    for items, listed in ((dataset, list(dataset.documents())), (epoch := dataset.sequences(16), list(epoch))):
        assert len(items) == len(listed)
        assert all(np.array_equal(items[np.int64(n)], listed[n]) for n in range(-len(listed), len(listed)))
        for beyond in (len(listed), -len(listed) - 1):
            with pytest.raises(IndexError):
                items[beyond]
    assert (epoch[0].dtype, epoch[0].shape, epoch[0].flags.writeable) == (np.int64, (16,), True)


def test_a_pickle_opens_anywhere(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(lab.folder)
    dataset = tokenonce.open_dataset("results/datasets/mixed")
    documents, sequences = [ids.tolist() for ids in dataset], [ids.tolist() for ids in dataset.sequences(16, 1)]
    pickled = pickle.dumps((dataset, dataset.sequences(16, 1)))
    monkeypatch.chdir(tmp_path)
    assert [[ids.tolist() for ids in items] for items in pickle.loads(pickled)] == [documents, sequences]


def test_spawned_workers_give_the_same_batches(lab):
    epoch = opened(lab).sequences(32)
    loader = torch.utils.data.DataLoader(epoch, batch_size=8, num_workers=2, multiprocessing_context="spawn")
    assert np.array_equal(torch.cat(list(loader)).numpy(), np.stack(list(epoch)))


def test_what_cannot_be_given_is_refused(lab):
    with pytest.raises(UserError, match=r"the source 'few' has .* less than one sequence of 1,000"):
        opened(lab).sequences(1000)
    for wrong in ({"length": 0}, {"length": 8, "epoch": -1}, {"length": 8, "packing": "tight"}):
        with pytest.raises(ValueError, match="must be"):
            opened(lab).sequences(**wrong)
