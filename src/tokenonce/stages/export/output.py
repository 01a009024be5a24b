"""One export: its parts, and where each goes.

A format's module has `write_part(output, part, chunks)`, and `finish(output)` for the small files. After a killed job
the chunks start in mid-part, so a format carries nothing over from one chunk to the next.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tokenonce.stages.export.draft import Draft
from tokenonce.stages.export.view import ExportView
from tokenonce.store import Store
from tokenonce.store.records import DatasetRecord, SplitName, TokenizerRecord


@dataclass
class Part:
    """One source's documents in one split. It is never empty."""

    split: SplitName
    source: str
    documents: int
    tokens: int
    weight: float | None  # its share of the tokens trained on, in a dataset that has shares
    shards: list[int]


@dataclass
class Output:
    store: Store
    view: ExportView
    record: DatasetRecord
    draft: Draft
    tokenizer: TokenizerRecord
    parts: list[Part]
    say: Callable[[str], None]

    @property
    def folder(self) -> Path:
        """Where the files end up, for the lines to paste."""
        return Path(self.view["folder"])

    @property
    def dtype(self) -> str:
        return self.view["dtype"]

    @property
    def has_conversations(self) -> bool:
        return any("chat" in shard for shard in self.record["shards"])

    def split(self, name: str) -> list[Part]:
        return [part for part in self.parts if part.split == name]

    @property
    def weighted(self) -> bool:
        return any(part.weight for part in self.parts)

    def write_lines(self, name: str, lines: list[str]) -> None:
        self.draft.append(name, "".join(f"{line}\n" for line in lines).encode())

    def final(self, name: str) -> str:
        return str(self.folder / name)
