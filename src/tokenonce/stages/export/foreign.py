"""Opening the token files of other tools, whoever wrote them."""

import csv
import gzip
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.stages.export.megatron import HEADER, MAGIC, TYPES

CHUNK = 2**20
Chunks = Callable[[], Iterator[np.ndarray]]
_FORMAT_OF_SUFFIX = {".npy": "dolma", ".ds": "datatrove", ".bin": "nanogpt", ".arrow": "huggingface"}
_TOKENS_OF_INDEX = {".idx": ".bin", ".csv.gz": ".npy", ".ds.index": ".ds", ".ds.metadata": ".ds"}


@dataclass
class TokenFile:
    path: Path
    format: str
    dtype: str
    ids: Chunks
    ends: Chunks | None = None  # of its documents, in tokens, if it has an index
    problems: list[str] = field(default_factory=list)


def find_files(target: Path) -> list[Path]:
    """The token files that a folder, a file, its index or a Megatron prefix stands for."""
    if target.is_dir():
        found = [path for path in sorted(target.rglob("*")) if path.suffix in _FORMAT_OF_SUFFIX and path.is_file()]
        if found := [path for path in found if not (path.suffix == ".arrow" and path.name.startswith("cache-"))]:
            return found
        raise UserError(f"{target} holds no manifest.json and no token files ({', '.join(_FORMAT_OF_SUFFIX)}).")
    for ending, replacement in _TOKENS_OF_INDEX.items():
        if target.name.endswith(ending):
            target = target.with_name(target.name.removesuffix(ending) + replacement)
    for path in (target, Path(f"{target}.bin")):
        if path.is_file():
            return [path]
    raise UserError(f"{target} is neither a prepared dataset, nor a file or a folder.")


def format_of(path: Path) -> str:
    if path.suffix == ".bin" and path.with_suffix(".idx").exists():
        return "megatron"
    if path.suffix not in _FORMAT_OF_SUFFIX:
        raise UserError(f"The name of {path} does not tell its format. If it holds tokens, give --format.")
    return _FORMAT_OF_SUFFIX[path.suffix]


def open_file(path: Path, form: str, dtype: str | None) -> TokenFile:
    """`dtype` is the type that the user expects. Where the files record another, theirs wins and that is a problem."""
    size = path.stat().st_size
    if not size:
        return TokenFile(path, form, dtype or "", lambda: iter(()))
    if form == "huggingface":
        return _open_arrow(path)
    problems: list[str] = []
    recorded, ends, header = None, None, 0
    if form == "megatron":
        recorded, ends = _megatron_index(path.with_suffix(".idx"))
    elif form == "datatrove":
        index, metadata = Path(f"{path}.index"), Path(f"{path}.metadata")
        ends = (lambda: _chunks(index, "uint64")) if index.exists() else None
        first_line = metadata.read_bytes().partition(b"\n")[0] if metadata.exists() else b""
        recorded = {b"2": "uint16", b"4": "uint32"}.get(first_line.rpartition(b"|")[2].strip())
    elif form == "dolma":
        sidecar = path.with_suffix(".csv.gz")
        ends = (lambda: _sidecar_ends(sidecar)) if sidecar.exists() else None
        recorded, header = _numpy_header(path)
        if header:
            problems.append(f"starts with a NumPy header, whose {header} bytes OLMo would take for tokens")
    if ends and not (recorded or dtype):  # the size of a token follows from the index
        last = max((int(chunk[-1]) for chunk in ends()), default=0)
        recorded = {last: "uint8", 2 * last: "uint16", 4 * last: "uint32"}.get(size)
    if recorded and dtype and recorded != dtype:
        problems.append(f"records its ids as {recorded}, not {dtype}")
    chosen = recorded or dtype or ("uint16" if form == "nanogpt" else None)
    if chosen is None:
        raise UserError(f"{path} does not record the type of its ids. Give --dtype: uint16, or uint32 for OLMo 2.")
    if (size - header) % np.dtype(chosen).itemsize:
        problems.append(f"has {size - header:,} bytes, which is no whole number of {chosen} ids: it may be cut short")
    return TokenFile(path, form, chosen, lambda: _chunks(path, chosen, header), ends, problems)


def _chunks(path: Path, dtype: str, offset: int = 0, count: int = 2**63) -> Iterator[np.ndarray]:
    kind = np.dtype(dtype).newbyteorder("<")
    with path.open("rb") as file:
        file.seek(offset)
        while len(data := file.read(min(CHUNK, count) * kind.itemsize)) >= kind.itemsize:
            yield np.frombuffer(data, kind, len(data) // kind.itemsize)
            count -= len(data) // kind.itemsize


def _numpy_header(path: Path) -> tuple[str | None, int]:
    with path.open("rb") as file:
        if file.read(6) != b"\x93NUMPY":
            return None, 0
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise UserError(f"{path} has a NumPy header, but NumPy cannot map it ({error}).") from None
    if array.dtype.kind not in "iu":
        raise UserError(f"{path} holds {array.dtype}, so it is no file of tokens.")
    return array.dtype.name, array.offset


def _sidecar_ends(path: Path) -> Iterator[np.ndarray]:
    try:
        with gzip.open(path, "rt", encoding="latin-1", newline="") as file:
            rows = filter(None, csv.reader(file))
            while ends := [int(row[1]) for row in islice(rows, CHUNK // 16)]:
                yield np.array(ends, np.int64)
    except (gzip.BadGzipFile, EOFError, zlib.error, csv.Error, ValueError, IndexError, OverflowError) as error:
        raise UserError(f"{path} is damaged ({error}). Move it away to inspect the tokens without it.") from None


def _megatron_index(path: Path) -> tuple[str, Chunks]:
    with path.open("rb") as file:
        head = file.read(HEADER.size)
    if len(head) < HEADER.size or not head.startswith(MAGIC):
        raise UserError(f"{path} is {'no Megatron index' if head else 'empty'}. Write it again with its .bin file.")
    _, version, code, sequences, boundaries = HEADER.unpack(head)
    if version != 1 or code not in TYPES:
        raise UserError(f"{path} has version {version} and type {code}; only version 1 with integer ids is known.")
    if path.stat().st_size < HEADER.size + 12 * sequences + 8 * boundaries:
        raise UserError(f"{path} is cut short: it lacks some of its {sequences:,} sequences. Copy or write it again.")

    def ends() -> Iterator[np.ndarray]:
        if not sequences:
            return
        lengths = np.memmap(path, "<i4", "r", HEADER.size, sequences)
        starts = np.memmap(path, "<i8", "r", HEADER.size + 4 * sequences, sequences)
        for after in _chunks(path, "int64", HEADER.size + 12 * sequences + 8, max(boundaries - 1, 0)):
            if after.min() < 0 or after.max() > sequences:
                raise UserError(f"{path} is damaged: it names sequences that it lacks. Copy or write it again.")
            last = after - 1  # a document may have several sequences
            yield np.where(after, starts[last] // np.dtype(TYPES[code]).itemsize + lengths[last], 0)

    return TYPES[code], ends


def _open_arrow(path: Path) -> TokenFile:
    import pyarrow as pa

    def columns() -> Iterator["pa.Array"]:
        try:
            with pa.OSFile(str(path)) as file, pa.ipc.open_stream(file) as stream:
                yield from (batch.column("input_ids") for batch in stream if batch.num_rows)
        except (pa.ArrowException, OSError, KeyError) as error:
            raise UserError(f"{path} is no Arrow stream with a column input_ids ({error}).") from None

    def ends() -> Iterator[np.ndarray]:
        reached = 0
        for column in columns():
            yield (found := reached + np.cumsum(column.value_lengths().fill_null(0).to_numpy(), dtype=np.int64))
            reached = int(found[-1])

    kind = next((getattr(column.type, "value_type", column.type.id) for column in columns()), pa.int32())
    if not (isinstance(kind, pa.DataType) and pa.types.is_integer(kind)):
        raise UserError(f"The column input_ids of {path} does not hold lists of integers.")
    return TokenFile(
        path, "huggingface", str(kind), lambda: (column.flatten().to_numpy() for column in columns()), ends
    )
