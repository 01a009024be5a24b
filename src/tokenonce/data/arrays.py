"""Writing a `.npy` file whose length is not known in advance, and mapping one."""

from pathlib import Path
from types import TracebackType

import numpy as np
import numpy.typing as npt

from tokenonce.store import Store
from tokenonce.store.records import StoredFile

HEADER_BYTES = 256  # fixed, so that it can be filled in last and does not vary with NumPy's version


class ArrayWriter:
    """A one-dimensional array in the store: `with ArrayWriter(...) as out: out.append(...); file = out.keep()`."""

    def __init__(self, store: Store, dtype: npt.DTypeLike) -> None:
        self.store, self.dtype, self.length = store, np.dtype(dtype), 0

    def __enter__(self) -> "ArrayWriter":
        self._draft = self.store.draft()
        self._path = self._draft.__enter__()
        self._file = self._path.open("wb")
        self._file.seek(HEADER_BYTES)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, at: TracebackType | None) -> None:
        try:
            self._file.close()
        finally:
            self._draft.__exit__(kind, error, at)

    def append(self, values: np.ndarray) -> None:
        self._file.write(np.ascontiguousarray(values, self.dtype).view(np.uint8).data)
        self.length += len(values)

    def keep(self) -> StoredFile:
        header = {"descr": np.lib.format.dtype_to_descr(self.dtype), "fortran_order": False, "shape": (self.length,)}
        text = repr(header).ljust(HEADER_BYTES - 11).encode() + b"\n"
        assert len(text) == HEADER_BYTES - 10
        self._file.seek(0)
        self._file.write(b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text)
        self._file.close()
        return self.store.keep(self._path, ".npy")


def map_array(path: Path) -> np.ndarray:
    # A plain view slices several times faster than a memmap.
    return np.load(path, mmap_mode="r", allow_pickle=False).view(np.ndarray)
