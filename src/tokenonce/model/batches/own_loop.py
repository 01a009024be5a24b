"""What `open_dataset` gives: a dataset's documents, and its sequences for a training loop of the user's own."""

import bisect
import operator
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import accumulate, islice
from typing import Any, Literal, SupportsIndex

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.config.objective import CAUSAL
from tokenonce.config.training import Training
from tokenonce.data.dataset import Dataset, manifest_file, open_manifest
from tokenonce.model.batches.mixture import Turn, open_mixture
from tokenonce.model.batches.order import drawn_after, interleave, memory_of
from tokenonce.model.batches.rows import UNSCORED, Layout, Pack, training_layout
from tokenonce.store import Store
from tokenonce.store.damage import lost_record
from tokenonce.store.files import read_json
from tokenonce.store.records import DatasetRecord

Packing = Literal["packed", "documents"]
LEAST_TURNS = 64  # that are worked out together


class PreparedDataset(Dataset):
    """Its length and its items are those of `documents()`. A pickle holds its record, and none of its tokens."""

    def __init__(
        self,
        store: Store,
        record: DatasetRecord,
        order: Sequence[int],
        names: list[str],
        weights: list[float] | None,
        tokenizer: str,
    ) -> None:
        super().__init__(store, record, order)
        self.names, self.weights = names, weights  # of its sources
        self.tokenizer = tokenizer  # its record's key

    def sequences(
        self, length: int, seed: int = 0, *, epoch: int = 0, packing: Packing = "packed", next_token: bool = False
    ) -> "Epoch":
        """One epoch of the training split, in the order of a run with this `sequence_length`, `seed` and `packing`.

        Each item is an int64 array of `length` ids, or of at most so many under `packing="documents"`. With
        `next_token` it has one more: the target of its last position, or -100 where no token follows. In a
        dataset with conversations, each item is a dict of `input_ids`, `labels` and `position_ids`, padded to `length`.
        """
        length, seed, epoch = map(operator.index, (length, seed, epoch))
        if length < 2 or seed < 0 or epoch < 0:
            raise ValueError("length must be at least 2, and seed and epoch at least 0")
        if packing not in ("packed", "documents"):
            raise ValueError(f"packing must be 'packed' or 'documents', not {packing!r}")
        return Epoch(self, Training(epochs=1, sequence_length=length, seed=seed, packing=packing), epoch, next_token)

    def __len__(self) -> int:
        return sum(
            source["train"]["examples"] + source["validation"]["examples"]
            if "examples" in source["train"]
            else source["documents"]
            for source in self.sources
        )

    def __getitem__(self, index: SupportsIndex) -> np.ndarray:
        number = _within(index, len(self), "document")
        place = bisect.bisect_right(self._documents_before, number) - 1
        starts, ends = self.items(shard := self.order[place])
        at = number - self._documents_before[place]
        return self.tokens(shard)[starts[at] : ends[at]].copy()

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.documents()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store, self.record, self.order, self.names, self.weights, self.tokenizer)

    @cached_property
    def _documents_before(self) -> list[int]:
        return [0, *accumulate(len(self.items(shard)[0]) for shard in self.order)]


class Epoch:
    """The sequences that a run takes in one epoch, in its order."""

    def __init__(self, dataset: PreparedDataset, training: Training, epoch: int, next_token: bool) -> None:
        self._dataset, self._training, self._epoch, self._next_token = dataset, training, epoch, next_token
        if dataset.has_conversations() and training.packing == "packed":
            training = replace(training, packing="isolated")
        self._mixture = mixture = open_mixture(dataset, dataset.weights, training, None)
        self._layout = self._layout_of_conversations(training) if dataset.has_conversations() else None
        names = [f"the source '{name}'" for name in dataset.names] if dataset.weights else ["the dataset"]
        for name, part, weight in zip(names, mixture.parts, mixture.weights, strict=True):
            if weight and not len(part):
                raise UserError(
                    f"{name} has {part.tokens:,} tokens to train on, less than one sequence of "
                    f"{training.sequence_length:,}. Ask for shorter sequences, or add text."
                )
        self._length = mixture.sequences
        self._block = max(LEAST_TURNS, min(memory_of(mixture.shares), self._length))
        self._turns = lru_cache(2)(self._turns_from)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: SupportsIndex) -> np.ndarray | dict[str, np.ndarray]:
        block, at = divmod(self._epoch * len(self) + _within(index, len(self), "sequence"), self._block)
        ids, length = self._mixture.read(self._turns(block * self._block)[at]), self._training.sequence_length
        if self._layout:
            return _with_labels(self._layout, ids)
        assert isinstance(ids, np.ndarray)
        if not self._next_token:
            return ids[:length]
        return ids if len(ids) > length else np.append(ids, UNSCORED)

    def __iter__(self) -> Iterator[np.ndarray | dict[str, np.ndarray]]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._dataset, self._training, self._epoch, self._next_token)

    def _layout_of_conversations(self, training: Training) -> Layout:
        store, key = self._dataset.store, self._dataset.tokenizer
        if not (tokenizer := store.record("tokenizer", key)):
            raise lost_record(store, "tokenizer", key)
        return training_layout(tokenizer, CAUSAL, training)

    def _turns_from(self, first: int) -> list[Turn]:
        shares = self._mixture.shares
        return list(islice(interleave(shares, drawn_after(shares, first)), self._block))


def _with_labels(layout: Layout, tokens: np.ndarray | Pack) -> dict[str, np.ndarray]:
    """As transformers' models take them. They shift the labels themselves, so the last position can have no target."""
    batch = layout.batch([layout.row(tokens, 0)])
    labels = np.full(layout.length + 1, UNSCORED)
    labels[batch.scored + 1] = batch.targets
    positions = np.arange(layout.length) if batch.positions is None else batch.positions[0]
    return {"input_ids": batch.ids[0], "labels": labels[:-1], "position_ids": positions}


def open_prepared(path: str | os.PathLike[str]) -> PreparedDataset:
    dataset, manifest = open_manifest(path), read_json(manifest_file(path))
    names, weights = ([source[fact] for source in manifest["sources"]] for fact in ("name", "weight"))
    shares, tokenizer = weights if any(weights) else None, manifest["tokenizer"]["key"]
    return PreparedDataset(dataset.store, dataset.record, dataset.order, names, shares, tokenizer)


def _within(index: SupportsIndex, count: int, what: str) -> int:
    if not -count <= (number := operator.index(index)) < count:
        raise IndexError(f"there is no {what} {number:,}: there are {count:,}")
    return number % count
