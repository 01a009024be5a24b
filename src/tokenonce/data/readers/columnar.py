"""Parquet and Arrow, which includes the folders that `datasets` saves. Only the columns asked for are converted."""

import os
from collections.abc import Callable, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from tokenonce.data.readers.content import BLOCK_BYTES, FETCH_AGAIN, MAX_DOCUMENT_BYTES, Content
from tokenonce.data.readers.crowding import MAX_VALUES, TOO_MANY_VALUES
from tokenonce.data.readers.fields import Record, columns_for
from tokenonce.data.readers.nested import restorer

_BATCH_BYTES = 4 << 20
_BATCH_ROWS = 1024
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"

Batches = Iterator[tuple[int, pa.RecordBatch]]  # each with its first row. Those before the bookmark may be left out.


def read_parquet(content: Content, fields: list[str]) -> Iterator[tuple[int, Record]]:
    return _rows(content, fields, "Parquet", _parquet_batches)


def read_arrow(content: Content, fields: list[str]) -> Iterator[tuple[int, Record]]:
    return _rows(content, fields, "Arrow", _arrow_batches)


def _rows(
    content: Content, fields: list[str], kind: str, batches: Callable[[Content, IO[bytes], list[str]], Batches]
) -> Iterator[tuple[int, Record]]:
    content.unit = "row"
    first = content.bookmark.number
    with content.seekable() as file:
        try:
            for start, batch in batches(content, file, fields):
                if (passed := max(first - start, 0)) < len(batch):
                    content.bookmark.move(0, start + passed)
                    yield from _convert(content, start + passed, batch.slice(passed))
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):  # the machine failed, not the data
                raise
            cause = " ".join(str(error).split()).rstrip(".")
            raise content.refusal(f"this is truncated, damaged or not {kind} ({cause}). {FETCH_AGAIN}") from None


def _convert(content: Content, start: int, batch: pa.RecordBatch) -> Iterator[tuple[int, Record]]:
    if sum(map(_values_in, batch.columns)) > MAX_VALUES:
        if len(batch) == 1:
            raise content.refusal(f"{TOO_MANY_VALUES} Split its lists over several rows.", start)
        yield from _convert(content, start, batch.slice(0, half := len(batch) // 2))
        yield from _convert(content, start + half, batch.slice(half))
        return
    try:
        records = batch.to_pylist(maps_as_pydicts="strict")
        if content.reading.has_conversations and (restore := restorer(pa.struct(batch.schema))):
            records = list(map(restore, records))
        yield from enumerate(records, start)
    except (ValueError, KeyError, OverflowError) as error:
        if len(batch) > 1:
            for offset in range(len(batch)):
                yield from _convert(content, start + offset, batch.slice(offset, 1))
        else:
            content.bad_record(start, "bad value", f"a value cannot be read ({error}). Write the file anew.")


def _values_in(column: pa.Array) -> int:
    if isinstance(column, pa.StructArray):
        return len(column) + sum(_values_in(column.field(number)) for number in range(column.type.num_fields))
    if isinstance(column, pa.ListArray | pa.LargeListArray):  # `flatten` would load pyarrow's slow compute module
        first, end = column.offsets[0].as_py(), column.offsets[-1].as_py()
        return len(column) + _values_in(column.values.slice(first, end - first))
    return len(column) * getattr(column.type, "list_size", 1)


def _parquet_batches(content: Content, file: IO[bytes], fields: list[str]) -> Batches:
    # Without these two settings a whole row group is read at once, and some files are a single one.
    table = pq.ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True)
    columns, start = _columns(content, fields, table.schema_arrow.names), 1
    for index in range(table.num_row_groups):
        group = table.metadata.row_group(index)
        if start + group.num_rows <= content.bookmark.number:
            start += group.num_rows
            continue
        if group.total_byte_size > (group.num_rows + 1) * MAX_DOCUMENT_BYTES:  # known before anything is unpacked
            raise content.too_large(None, "Split long texts over several rows.")
        rows = _rows_at_once(group.num_rows, group.total_byte_size)
        for batch in table.iter_batches(rows, [index], columns, use_threads=False):
            yield start, batch
            start += len(batch)


def _arrow_batches(content: Content, file: IO[bytes], fields: list[str]) -> Batches:
    indexed = file.read(6) == b"ARROW1"
    file.seek(-min(8, file.seek(0, os.SEEK_END)), os.SEEK_END)
    if not indexed and file.read() != _END_OF_STREAM:  # pyarrow accepts a stream that is cut between two batches
        raise pa.ArrowInvalid("its end marker is missing")
    file.seek(0)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    reader = (pa.ipc.open_file if indexed else pa.ipc.open_stream)(file, options=options)
    columns, start = _columns(content, fields, reader.schema.names), 1
    for stored in map(reader.get_batch, range(reader.num_record_batches)) if indexed else reader:
        if start + len(stored) > content.bookmark.number:
            batch = stored.select(columns) if columns else stored
            batch.validate(full=True)  # Arrow has no checksums, and a damaged offset would crash the process
            rows = _rows_at_once(len(batch), batch.nbytes)
            for offset in range(0, len(batch), rows):
                yield start + offset, batch.slice(offset, rows)
        start += len(stored)


def _columns(content: Content, fields: list[str], names: list[str]) -> list[str] | None:
    """None stands for all: where a field is missing, the message lists those that there are."""
    found = [columns_for(field, names) for field in fields]
    if content.reading.has_conversations:
        found += filter(None, (columns_for(field, names) for field in ("system", "tools")))  # a file may lack them
    return [name for name in names if any(name in columns for columns in found)] if found and all(found) else None


def _rows_at_once(rows: int, size: int) -> int:
    return max(1, min(_BATCH_ROWS, _BATCH_BYTES * rows // max(size, 1)))
