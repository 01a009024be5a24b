"""From sequences to a batch: what the model sees, and what it must predict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.config.objective import Objective, Targets
from tokenonce.config.training import Training
from tokenonce.model.batches.reference import Reference
from tokenonce.store.records import TokenizerFacts

UNSCORED = -100  # as in transformers' labels


class Pack(NamedTuple):
    """Whole examples of conversations, end to end."""

    ids: np.ndarray
    mask: np.ndarray  # which of them are the assistant's
    sizes: np.ndarray  # of the examples
    examples: list[tuple[int, int]]  # the shard of each, and its number there


class Row(NamedTuple):
    """A pair is one row until it is in a batch, so that its two sides stay together."""

    ids: np.ndarray
    targets: np.ndarray  # what the model should give at each position, or UNSCORED
    starts: np.ndarray | None = None  # of its examples. Plain text's documents are told by their end tokens.
    reference: Sequence[float] = (math.nan, math.nan)  # the log-probabilities of a pair's sides


class Batch(NamedTuple):
    ids: np.ndarray  # [rows, width], padded on the right
    scored: np.ndarray  # which of the flattened positions count
    targets: np.ndarray  # for each of those
    real: np.ndarray | None = None  # [rows, width]: where there is no padding, if there is any
    positions: np.ndarray | None = None  # [rows, width], from 0 in each document, if documents are isolated
    reference: np.ndarray | None = None  # [rows], if they are the sides of pairs. It is NaN for those that only fill.

    @property
    def counted(self) -> int:
        """What its loss is a sum over: scored tokens, or pairs."""
        return len(self.targets) if self.reference is None else int(np.count_nonzero(~np.isnan(self.reference[::2])))


@dataclass(frozen=True)
class Layout:
    """How a run turns tokens into rows."""

    tokenizer: TokenizerFacts
    objective: Objective
    length: int
    packing: str = "packed"
    mask_probability: float = 0.15
    loss_on: str = "assistant"
    reference: Reference | None = None

    def row(self, tokens: np.ndarray | Pack, mask_key: int) -> Row:
        """Plain `tokens` may hold one more than `length`, which is the last position's target."""
        if isinstance(tokens, Pack):
            return self._conversations(tokens)
        check_ids(tokens, self.tokenizer, "the dataset", "pretokenize")
        ids = tokens[: self.length]
        if self.objective.targets is Targets.MASKED_TOKENS:
            return self._masked(ids, np.random.Generator(np.random.PCG64(mask_key)))
        targets = np.full(len(ids), UNSCORED)
        targets[: len(tokens) - 1] = tokens[1:]
        if self.packing == "isolated":
            targets[ids == self.tokenizer["eos_id"]] = UNSCORED  # the next token is another document's
        return Row(ids, targets)

    def filler(self) -> Row:
        """A row that counts for nothing, for a rank with less to do than the others."""
        sides = 1 + self.objective.compares
        return Row(np.full(sides, self.tokenizer["eos_id"]), np.full(sides, UNSCORED), np.arange(sides))

    def batch(self, rows: Sequence[Row], trim: bool = False) -> Batch:
        """`trim` pads to about the longest row, rather than to `length`."""
        reference = None
        if self.objective.compares:
            reference, rows = np.ravel([row.reference for row in rows]), [side for row in rows for side in _sides(row)]
        sizes = np.array([len(row.ids) for row in rows])
        width = min(self.length, -(-int(sizes.max()) // 16) * 16) if trim else self.length
        real = np.arange(width) < sizes[:, None]
        pad_id = self.tokenizer["pad_id"]
        ids = np.full(real.shape, self.tokenizer["eos_id"] if pad_id is None else pad_id, np.int64)
        ids[real] = np.concatenate([row.ids for row in rows])
        targets = np.concatenate([row.targets for row in rows])
        counts = targets != UNSCORED
        positions = self._positions(ids, real, rows) if self.packing == "isolated" else None
        scored = np.flatnonzero(real)[counts]
        return Batch(ids, scored, targets[counts], None if real.all() else real, positions, reference)

    def _conversations(self, pack: Pack) -> Row:
        check_ids(pack.ids, self.tokenizer, "the dataset", "pretokenize")
        ids, ends = pack.ids.astype(np.int64), np.cumsum(pack.sizes)
        targets = np.roll(np.where(pack.mask | (self.loss_on == "all"), ids, UNSCORED), -1)
        targets[ends - 1] = UNSCORED
        row = Row(ids, targets, ends - pack.sizes)
        return row._replace(reference=[self.reference.of(*side) for side in pack.examples]) if self.reference else row

    def _positions(self, ids: np.ndarray, real: np.ndarray, rows: Sequence[Row]) -> np.ndarray:
        starts = ~real
        starts[:, 1:] |= ids[:, :-1] == self.tokenizer["eos_id"]
        for of_row, row in zip(starts, rows, strict=True):
            if row.starts is not None:  # a conversation may have an end token after each turn
                of_row[: len(row.ids)] = False
                of_row[row.starts] = True
        columns = np.arange(ids.shape[1])
        return columns - np.maximum.accumulate(starts * columns, axis=1)

    def _masked(self, ids: np.ndarray, random: np.random.Generator) -> Row:
        """Of the chosen tokens, 80% become the mask token, 10% another token, and 10% stay."""
        mask_id = self.tokenizer["mask_id"]
        assert mask_id is not None  # the gate has checked
        choice, fate, other = random.random((3, len(ids)))
        choice[self._is_special[ids]] = 2
        chosen = choice < self.mask_probability
        chosen[choice.argmin()] = choice.min() < 1  # at least one, so that a short line teaches something
        replacements = self._ordinary[(other * len(self._ordinary)).astype(np.int64)]
        disguised = np.where(fate < 0.8, mask_id, np.where(fate < 0.9, replacements, ids))
        return Row(np.where(chosen, disguised, ids), np.where(chosen, ids, UNSCORED))

    @cached_property
    def _is_special(self) -> np.ndarray:
        named = [self.tokenizer[name] for name in ("eos_id", "start_id", "pad_id", "mask_id")]
        special = np.zeros(self.tokenizer["vocab_size"], bool)
        special[[*self.tokenizer["special_ids"], *(number for number in named if number is not None)]] = True
        return special

    @cached_property
    def _ordinary(self) -> np.ndarray:
        return np.flatnonzero(~self._is_special)


def _sides(pair: Row) -> list[Row]:
    assert pair.starts is not None
    return list(map(Row, np.split(pair.ids, pair.starts[1:]), np.split(pair.targets, pair.starts[1:])))


def check_ids(ids: np.ndarray, tokenizer: TokenizerFacts, holder: str, rule: str) -> None:
    """An id can be wrong in a file that matches its hash. On a GPU it would end the job with no word of the cause."""
    if (highest := int(ids.max(initial=0))) >= tokenizer["vocab_size"]:
        raise UserError(
            f"{holder} holds the id {highest:,}, but its tokenizer has only {tokenizer['vocab_size']:,} tokens, so it "
            f"was stored wrongly. Run again with `-R {rule}`, and please report this."
        )


def training_layout(
    tokenizer: TokenizerFacts, objective: Objective, training: Training, reference: Reference | None = None
) -> Layout:
    settings = training.sequence_length, training.packing, training.mask_probability, training.loss_on
    return Layout(tokenizer, objective, *settings, reference)
