"""Safetensors files, read and written some rows at a time.

The library maps a file to read it, so that all that was read counts as the process's memory. And it writes only
tensors that are all in memory together.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from tokenonce.model.headers import header_of
from tokenonce.model.lazy import Lazy, blocks, rows_of, shape_of

# In the order in which the library lays tensors out, so that a file has the same bytes as one of its own.
_DTYPES = {
    "U64": torch.uint64,
    "I64": torch.int64,
    "F64": torch.float64,
    "C64": torch.complex64,
    "F32": torch.float32,
    "U32": torch.uint32,
    "I32": torch.int32,
    "BF16": torch.bfloat16,
    "F16": torch.float16,
    "U16": torch.uint16,
    "I16": torch.int16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "I8": torch.int8,
    "U8": torch.uint8,
    "BOOL": torch.bool,
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


class StoredTensor(NamedTuple):
    path: Path
    start: int  # of its bytes
    shape: list[int]
    dtype: torch.dtype

    def read(self, rows: slice) -> Tensor:
        values = torch.empty(shape_of(self.shape, rows), dtype=self.dtype, device="cpu")
        with self.path.open("rb") as file:
            file.seek(self.start + rows.start * math.prod(self.shape[1:]) * self.dtype.itemsize)
            if file.readinto(as_bytes(values).numpy().data) != values.nbytes:
                raise EOFError(f"{self.path} is truncated")
        return values

    def lazy(self) -> Lazy:
        return Lazy(self.shape, self.dtype, self.read)


def as_bytes(tensor: Tensor) -> Tensor:
    """A view of a contiguous tensor's memory, or a copy of any other's."""
    return tensor.contiguous().view(-1).view(torch.uint8)


def read_header(path: Path) -> tuple[dict[str, StoredTensor], dict[str, str]]:
    """A file's tensors, and its metadata."""
    header, metadata, end = header_of(path)
    return {
        name: StoredTensor(path, end + entry["data_offsets"][0], entry["shape"], _DTYPES[entry["dtype"]])
        for name, entry in header.items()
    }, metadata


def write_file(path: Path, tensors: dict[str, Tensor], metadata: Mapping[str, str] | None = None) -> None:
    """Write tensors, lazy or not, in their order. Each is dropped from `tensors` once written, to free its memory."""
    header: dict[str, object] = {"__metadata__": metadata} if metadata else {}
    starts, end = {}, 0
    for name in sorted(tensors, key=lambda name: (list(_NAMES).index(tensors[name].dtype), name)):
        dtype, shape = tensors[name].dtype, tensors[name].shape
        starts[name], end = end, end + math.prod(shape) * dtype.itemsize
        header[name] = {"dtype": _NAMES[dtype], "shape": list(shape), "data_offsets": [starts[name], end]}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in list(tensors):
            tensor = tensors.pop(name)
            file.seek(8 + len(text) + starts[name])
            for rows in blocks(tensor.shape):
                file.write(as_bytes(rows_of(tensor, rows)).numpy().data)
