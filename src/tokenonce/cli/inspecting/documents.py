"""Single documents of a dataset, traced back to their file and line."""

from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from tokenonce.cli.inspecting.examples import trained_parts
from tokenonce.config.base import Json
from tokenonce.config.errors import UserError, suggest
from tokenonce.data.dataset import Fate, open_manifest
from tokenonce.data.lines import member_at, read_lines
from tokenonce.data.score_spread import ScoredShards
from tokenonce.data.tokenizers.encode import Encoder
from tokenonce.store.files import read_json
from tokenonce.store.records import Record, by_kind

EXCERPT = 300  # characters
REMEMBERED_PIECES = 32  # whose lines are held


class Inspected:
    """Shards are named by their number in the dataset's record."""

    def __init__(self, manifest: Path) -> None:
        self.dataset, self.manifest = open_manifest(manifest), read_json(manifest)
        self.store = self.dataset.store
        self.shards: dict[int, Json] = {shard["number"]: shard for shard in self.manifest["shards"]}
        self._cut = lru_cache(REMEMBERED_PIECES)(lambda key: self.record("cut", key))
        self._lines = lru_cache(REMEMBERED_PIECES)(self._read_lines)
        self._scores = lru_cache(1)(self._read_scores)

    def sources(self, only: str | None = None) -> list[Json]:
        by_name = {source["name"]: source for source in self.manifest["sources"]}
        if only is not None and only not in by_name:
            raise UserError(f"the dataset has no source '{only}'; {suggest(only, by_name)}")
        return [source for name, source in by_name.items() if only in (None, name)]

    def shards_of(self, source: str) -> list[int]:
        """In the order of the user's files."""
        return [number for number, shard in self.shards.items() if shard["source"] == source]

    def scored(self, source: str, score: str) -> ScoredShards:
        shards = sorted(self.shards_of(source))  # a draw then depends on no file's name
        return ScoredShards(self.dataset, {shard: self.shards[shard]["scores"][score] for shard in shards})

    def scores_of_row(self, shard: int, row: int) -> Json:
        """Nothing if its source has no scores."""
        scores = {name: values[row] for name, values in self._scores(shard).items()}
        return scores and {"scores": {name: None if np.isnan(v) else float(v) for name, v in scores.items()}}

    def document(self, number: int, split: str | None = None) -> Json:
        """The document that `Dataset.documents(split)` gives at that place."""
        before = 0
        for shard in self.shards:
            starts, ends = self.dataset.items(shard, split)
            if 0 <= (at := number - before) < len(starts):
                row, _ = self.dataset.document_at(shard, starts[at])
                ids = self.dataset.tokens(shard)[starts[at] : ends[at]].tolist()
                its_split, place = split or self.fate(shard, row), self.place_of_row(shard, row)
                texts = {"text": self._encoder.decode(ids), "marked": self._encoder.marked(ids)}
                if "chat" in self.dataset.shards[shard]:
                    texts |= trained_parts(self._encoder, ids, self.dataset.mask(shard, starts[at], ends[at]))
                scores = self.scores_of_row(shard, row)
                return {"document": number, "split": its_split, **place, **scores, **texts, "ids": ids}
            before += len(starts)
        raise UserError(f"there is no document {number:,}: there are {before:,}, counted from 0.")

    def fate(self, shard: int, row: int) -> str:
        fate = Fate(self.dataset.fates(shard)[row])
        return "train and validation" if fate == Fate.DIVIDED else fate.name.lower()

    def text(self, shard: int, row: int, characters: int | None = EXCERPT) -> str:
        """Decoded, without its start and end tokens."""
        ends, is_text = self.dataset.index(shard)["end"], "chat" not in self.dataset.shards[shard]
        has_start = is_text and self._encoder.record["start_id"] is not None
        ids = self.dataset.tokens(shard)[(int(ends[row - 1]) if row else 0) + has_start : int(ends[row]) - is_text]
        # A character is at most four bytes, and so four tokens.
        return self._encoder.decode(ids[: characters and 4 * characters])[:characters]

    def place_of_row(self, shard: int, row: int) -> Json:
        position = int(self.dataset.index(shard)["position"][row])
        return {"source": self.shards[shard]["source"], **self.place(self.shards[shard]["origin"], position)}

    def place(self, piece: Json, position: int) -> Json:
        members, lines = self._lines(piece["cut"], piece["piece"])
        member, line = member_at(members, position), int(lines[position])
        return {"file": piece["file"], "line": line, "where": f"{member} line {line}".lstrip()}

    @by_kind
    def record(self, kind: str, key: str) -> Record:
        if record := self.store.record(kind, key):
            return record
        raise UserError(f"the store {self.store.root} lacks a {kind} record of this dataset. Run `snakemake prepare`.")

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.store, self.record("tokenizer", self.manifest["tokenizer"]["key"]))

    def _read_scores(self, shard: int) -> dict[str, np.ndarray]:
        slices = self.shards[shard].get("scores", {})
        return {name: ScoredShards(self.dataset, {shard: where}).scores(shard) for name, where in slices.items()}

    def _read_lines(self, cut: str, piece: int) -> tuple[list[tuple[int, str]], np.ndarray]:
        members, lines = read_lines(self.store, self._cut(cut), piece)
        return members, np.array(lines)


def place_text(found: Json) -> str:
    """With the document's scores, if it has them."""
    scores = [
        f"{name} {'none' if score is None else f'{score:.6g}'}" for name, score in found.get("scores", {}).items()
    ]
    return f"{found['file']}, {found['where']}" + (f" ({', '.join(scores)})" if scores else "")
