"""Text into a stored tokenizer's ids: by the fast engine where it is sure, else by the reference."""

import copy
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
import orjson

from tokenonce.config.base import Json
from tokenonce.data.tokenizers.definition import unknown_id
from tokenonce.data.tokenizers.engines.choose import open_engine
from tokenonce.data.tokenizers.engines.engine import Encoded, Engine, Refused, joined
from tokenonce.data.tokenizers.reference import Reference
from tokenonce.store import Store
from tokenonce.store.damage import check
from tokenonce.store.records import TokenizerFacts

SAMPLE_BYTES = 2048  # of each batch, encoded by both engines


class Encoder:
    def __init__(self, store: Store, record: TokenizerFacts) -> None:
        self.record = record
        self._path = check(store, record["files"]["tokenizer.json"])
        self._reference = Reference(self._path.read_bytes())
        self.refusal: str | None = None  # why the fast engine was never used
        self.disagreed = False  # the fast engine was caught giving other ids, and is used no more

    @property
    def engine(self) -> str:
        return self._fast.name if self._fast else "tokenizers"

    def varied(self, definition: Json) -> "Encoder":
        """One with the same vocabulary, and other steps."""
        other = copy.copy(self)
        vars(other).pop("_fast", None)
        other.definition, other._reference = definition, Reference(orjson.dumps(definition))
        return other

    def spaced(self, texts: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of one or more texts, each text's followed by one spare place, and where those places are."""
        return self._encode_fast(texts) or joined(self._reference.encode(texts))

    def encode(self, texts: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
        """The stored documents of UTF-8 texts, start and end tokens included: all their ids, and how many each has."""
        if not texts:
            return np.empty(0, np.uint32), np.empty(0, np.int64)
        ids, ends = self.spaced(texts)
        ids[ends] = self.record["eos_id"]
        lengths = np.diff(ends, prepend=-1)
        if self.record["start_id"] is None:
            return ids, lengths
        return np.insert(ids, ends + 1 - lengths, self.record["start_id"]), lengths + 1

    def count_unknown(self, ids: np.ndarray) -> int:
        unknown = self._unknown_id
        added = (self.record["start_id"], self.record["eos_id"])  # some files name one token for all of these
        return 0 if unknown is None or unknown in added else int(np.count_nonzero(ids == unknown))

    def plain(self, text: str) -> list[int]:
        """The ids of a text, with no start or end token."""
        ids: list[int] = self._reference.encode([text.encode()])[0].tolist()
        return ids

    def decode(self, ids: Sequence[int] | np.ndarray) -> str:
        """The text of some ids, with special tokens spelt out."""
        return str(self._reference.tokenizer.decode(np.asarray(ids).tolist(), skip_special_tokens=False))

    def excerpt(self, ids: np.ndarray, is_first: bool, is_last: bool) -> str:
        """The text of part of a stored document, without start and end tokens or characters that are cut in two."""
        text = self.decode(ids[int(is_first and self.record["start_id"] is not None) : len(ids) - is_last])
        text = text if is_first else text.lstrip("\ufffd")
        return text if is_last else text.rstrip("\ufffd")

    def marked(self, ids: Sequence[int]) -> str:
        """As `decode`, but with each control token in ⟦brackets⟧, to tell it from text that spells one."""
        special, name_of = set(self.record["special_ids"]), self._reference.tokenizer.id_to_token
        runs = [(is_special, list(run)) for is_special, run in groupby(ids, special.__contains__)]
        return "".join(
            "".join(f"⟦{name_of(number)}⟧" for number in run) if is_special else self.decode(run)
            for is_special, run in runs
        )

    @cached_property
    def _unknown_id(self) -> int | None:
        return unknown_id(self.definition)

    @cached_property
    def definition(self) -> Json:
        definition: Json = orjson.loads(self._path.read_bytes())
        return definition

    @cached_property
    def _fast(self) -> Engine | None:
        try:
            return open_engine(self.definition, self._reference)
        except Refused as reason:
            self.refusal = str(reason)
            return None

    def _encode_fast(self, texts: list[bytes]) -> tuple[np.ndarray, np.ndarray] | None:
        if not self._fast:
            return None
        ids, ends, doubtful = encoded = self._fast.encode(texts)
        if len(ends) != len(texts) or not self._sample_agrees(self._fast, texts, encoded):
            self._fast, self.disagreed = None, True
            return None
        if not doubtful:
            return ids, ends
        documents = [document[:-1] for document in np.split(ids, ends[:-1] + 1)]
        for number, exact in zip(doubtful, self._reference.encode([texts[n] for n in doubtful]), strict=True):
            documents[number] = exact
        return joined(documents)

    def _sample_agrees(self, fast: Engine, texts: list[bytes], encoded: Encoded) -> bool:
        """Compare documents from the middle of a batch. Of a long one, its beginning is encoded once more."""
        (ids, ends, doubtful), left = encoded, SAMPLE_BYTES
        for number in range(len(texts) // 2, len(texts)):
            if number in doubtful:
                continue
            text, got = texts[number], ids[ends[number - 1] + 1 if number else 0 : ends[number]]
            if len(text) > SAMPLE_BYTES:
                text = text[:SAMPLE_BYTES].decode(errors="ignore").encode()
                again = fast.encode([text])
                if again.doubtful:
                    continue
                got = again.ids[:-1]
            if not np.array_equal(got, self._reference.encode([text])[0]):
                return False
            left -= len(text) + 1
            if left <= 0:
                break
        return True
