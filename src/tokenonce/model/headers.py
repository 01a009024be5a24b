"""What a safetensors file says of itself. This module needs no torch."""

import json
from pathlib import Path
from typing import NamedTuple, TypedDict


class Entry(TypedDict):
    dtype: str  # such as "BF16"
    shape: list[int]
    data_offsets: list[int]


class Header(NamedTuple):
    tensors: dict[str, Entry]
    metadata: dict[str, str]
    end: int  # the byte from which the tensors' offsets count


def header_of(path: Path) -> Header:
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        tensors = json.loads(file.read(min(size, path.stat().st_size)))
    metadata = tensors.pop("__metadata__", None) or {}
    return Header(tensors, metadata, 8 + size)
