"""One export: its parts, and where each goes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tokenonce.stages.export.documents import Chunk
from tokenonce.stages.export.view import ExportView
from tokenonce.store import Store
from tokenonce.store.records import SplitName, TokenizerRecord


@dataclass
class Part:
    """One source's documents in one split. It is never empty."""

    split: SplitName
    source: str
    documents: int
    tokens: int
    weight: float | None  # its share of the tokens trained on, in a dataset that has shares
    chunks: Callable[[], Iterator[Chunk]]


@dataclass
class Output:
    store: Store
    view: ExportView
    draft: Path  # where files are written
    folder: Path  # where they end up, for the lines to paste
    dtype: str
    tokenizer: TokenizerRecord
    parts: list[Part]
    say: Callable[[str], None]

    def split(self, name: str) -> list[Part]:
        return [part for part in self.parts if part.split == name]

    @property
    def weighted(self) -> bool:
        return any(part.weight for part in self.parts)

    def new(self, name: str) -> Path:
        path = self.draft / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_lines(self, name: str, lines: list[str]) -> None:
        self.new(name).write_text("\n".join(lines) + "\n", encoding="utf-8")

    def final(self, name: str) -> str:
        return str(self.folder / name)
