"""The loader over many shards: what it reads, how many calls that takes, and that it lets no damage through."""

import hashlib
import os
import resource
from collections import Counter
from itertools import islice

import numpy as np
import pytest

from tokenonce.config.errors import UserError
from tokenonce.config.objective import CAUSAL, MASKED
from tokenonce.config.training import Training
from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.dataset import INDEX_ROW, stored_dataset
from tokenonce.job.job import Job
from tokenonce.model.batches.held_out import validation_rows
from tokenonce.model.batches.mixture import open_mixture
from tokenonce.model.batches.rows import Layout, training_layout
from tokenonce.model.batches.stretches import write_stretches
from tokenonce.stages.assemble import worker as assemble
from tokenonce.stages.train.feed import shares
from tokenonce.store import Store, checksums

TOKENIZER = {"vocab_size": 50_000, "eos_id": 0, "start_id": None, "pad_id": None, "mask_id": 1, "special_ids": [0, 1]}


def keep(store, values, dtype):
    with ArrayWriter(store, dtype) as out:
        out.append(values)
        return out.keep()


def make_dataset(folder, shards, documents):
    """Two sources. A fifth of the documents is held out, so that most sequences have several spans."""
    store, sources = Store(folder), [{"key": str(number), "held_out": False, "shards": []} for number in range(2)]
    for number in range(shards):
        chance = np.frombuffer(hashlib.shake_128(b"%d" % number).digest(8 * documents), "<u8")
        index = np.zeros(documents, INDEX_ROW)
        index["hash"], index["end"] = chance, np.cumsum(1 + chance % 80)
        ids = (np.arange(int(index["end"][-1])) * 7 + number * 331) % 50_000
        files = {"tokens": keep(store, ids, "<u2"), "index": keep(store, index, INDEX_ROW)}
        sources[number % 2]["shards"].append({"files": files, "documents": documents, "tokens": len(ids)})
    item = {"key": "k", "sources": sources, "fraction": 0.2, "max_tokens": None, "excluded": {}}
    assemble.open_worker(Job(folder / "job.json", "", store, None, {}, [], False, 1))(item)
    return store


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("many"), 150, 40)


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """A large dataset has stored checksums."""
    if request.param == "large":
        monkeypatch.setattr(checksums, "SMALL_BYTES", 0)
        monkeypatch.setattr(checksums, "SHARD_BLOCK_BYTES", 512)
        monkeypatch.setattr(checksums, "BLOCK_BYTES", 64)
    return request.param


def store_all_checksums(store):
    groups = list(checksums.dataset_groups(store.record("dataset", "k")))
    for group in groups:
        checksums.store_checksums(store, group)
    return groups


def mixture_of(dataset, packing, weights=None):
    training = Training(steps=1, sequence_length=64, batch_size=16, packing=packing, seed=3)
    return open_mixture(dataset, weights, training, write_stretches(dataset, 64) if packing == "documents" else None)


def digest_of_batches(store, packing, weights, objective):
    dataset, digest = stored_dataset(store, "k"), hashlib.sha256()
    mixture = mixture_of(dataset, packing, weights)
    layout = training_layout(TOKENIZER, objective, mixture.training)
    for share in islice(shares(mixture, layout, [0] * len(mixture.parts), 0, 1, 16, trim=False), 30):
        digest.update(share.batches[0].ids.tobytes() + share.batches[0].targets.tobytes())
    for row in islice(validation_rows(dataset, 1, layout), 100):
        digest.update(row.ids.tobytes() + row.targets.tobytes())
    return digest.hexdigest()[:16]


@pytest.mark.parametrize(
    "packing, weights, objective, released",  # as commit 3e86328 gave them
    [
        ("packed", None, CAUSAL, "e98f9c8f80036011"),
        ("isolated", [0.3, 0.7], CAUSAL, "12155f1dd1fe2c02"),
        ("documents", None, MASKED, "e76ff09ba1ebde3b"),
        ("documents", [0.3, 0.7], CAUSAL, "3c88df5a99de9436"),
    ],
)
def test_the_batches_are_those_that_released_runs_were_given(many, packing, weights, objective, released):
    assert digest_of_batches(many, packing, weights, objective) == released


@pytest.mark.parametrize("packing", ["packed", "documents"])
def test_a_sequence_costs_few_calls_and_few_files_stay_open(many, packing, monkeypatch):
    monkeypatch.setattr(checksums, "SMALL_BYTES", 0)
    monkeypatch.setattr(resource, "getrlimit", lambda which: (40, 40))
    store_all_checksums(many)
    mixture, calls = mixture_of(stored_dataset(many, "k"), packing), Counter()
    for number in range(50):  # which loads the checksums
        mixture.read((0, number))

    def counted(name, call):
        return lambda *arguments, **options: calls.update([name]) or call(*arguments, **options)

    open_before = len(os.listdir("/dev/fd"))
    with monkeypatch.context() as patch:
        for name in ("open", "pread", "close", "stat", "fstat"):
            patch.setattr(os, name, counted(name, getattr(os, name)))
        patch.setattr("io.open", counted("stream", open))
        patch.setattr("builtins.open", counted("stream", open))
        for number in range(50, 550):
            mixture.read((0, number))
    assert set(calls) == {"open", "pread", "close"} and 500 <= calls.total() <= 3.2 * 500
    assert len(os.listdir("/dev/fd")) <= open_before


def test_any_flipped_bit_is_refused_or_does_not_matter(tmp_path, size):
    store = make_dataset(tmp_path, 2, 30)
    store_all_checksums(store)
    stretches = write_stretches(stored_dataset(store, "k"), 64)
    for group in checksums.own_group(stretches["file"]):
        checksums.store_checksums(store, group)
    files = [*checksums.dataset_files(store.record("dataset", "k")), stretches["file"]]

    def read_everything():
        dataset, training = stored_dataset(store, "k"), Training(steps=1, sequence_length=64, batch_size=1)
        for table, packing in ((None, "packed"), (stretches, "documents")):
            mixture = open_mixture(dataset, None, training, table)
            yield from (mixture.read((0, number)).tolist() for number in range(mixture.sequences))
            for source in range(2):
                rows = validation_rows(dataset, source, Layout(TOKENIZER, CAUSAL, 64, packing))
                yield from (row.ids.tolist() for row in rows)

    sound, refused = list(read_everything()), set()

    chance = np.random.default_rng(0)
    for path in map(store.path, files * 8):
        content = bytearray(original := path.read_bytes())
        content[chance.integers(len(content))] ^= 1 << chance.integers(8)
        path.write_bytes(content)
        try:
            for ids, expected in zip(read_everything(), sound, strict=True):
                assert ids == expected
        except UserError as error:
            assert f"{path} is damaged" in str(error) and not path.exists()
            refused.add(path)
        finally:
            path.write_bytes(original)

    assert len(refused) >= len(files) - 1


def test_damage_is_found_in_a_file_that_was_sound_when_first_read(tmp_path, size):
    store = make_dataset(tmp_path, 2, 30)
    store_all_checksums(store)
    dataset = stored_dataset(store, "k")
    assert dataset.ids(0, 0, 3).tolist() == [0, 7, 14]
    with store.path(dataset.shards[0]["files"]["tokens"]).open("r+b") as file:
        file.seek(256)
        file.write(b"\1")
    with pytest.raises(UserError, match="is damaged"):
        dataset.ids(0, 0, 3)
    with pytest.raises(UserError, match="is missing"):
        stored_dataset(store, "k").ids(0, 0, 3)


def test_a_sound_file_stays_when_it_is_misread_or_its_checksums_are_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "SMALL_BYTES", 0)
    store = make_dataset(tmp_path, 2, 30)
    for group in store_all_checksums(store):
        table = store.path(store.record("checksums", group.key)["files"]["table"])
        table.write_bytes(bytes(table.stat().st_size))
    dataset = stored_dataset(store, "k")
    assert dataset.ids(0, 0, 3).tolist() == [0, 7, 14]
    monkeypatch.setattr(os, "pread", lambda descriptor, size, offset: bytes(size))
    with pytest.raises(UserError, match=r"is sound, yet .* has read other bytes"):
        dataset.ids(0, 0, 3)
    assert store.intact(dataset.shards[0])


def test_groups_are_bounded_and_a_new_shard_changes_few():
    def groups(numbers):
        hashes = (hashlib.sha256(b"%d" % number).hexdigest() for number in numbers)
        shards = [{"source": 0, "files": {"tokens": {"sha256": sha256, "size": 10**8}}} for sha256 in hashes]
        return list(checksums.dataset_groups({"files": {}, "shards": shards}))

    before, after = groups(range(2000)), groups([*range(1000), 9999, *range(1000, 2000)])
    assert sum(len(group.files) for group in before) == 2000
    assert len(before) < 100 and max(len(group.files) for group in before) <= 160
    assert 1 <= len({group.key for group in after} - {group.key for group in before}) <= 2
