"""Counting another tool's token file, and finding what its trainer would trip over."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from tokenonce.stages.export.foreign import TokenFile


class Examined(TypedDict):
    path: str
    format: str
    dtype: str
    documents: int | None  # None if neither an index nor an end token tells them apart
    tokens: int
    largest_id: int | None
    problems: list[str]


def examine(file: TokenFile, vocab_size: int | None, eos_id: int | None) -> Examined:
    tokens = outside = high_halves = 0
    largest = first_outside = None
    for ids in file.ids():
        if not len(ids):
            continue
        largest = max(int(ids.max()), largest or 0)
        if ids.min() < 0 or (vocab_size and largest >= vocab_size):
            wrong = np.flatnonzero((ids < 0) | (ids >= np.int64(vocab_size or 2**62)))
            if len(wrong) and not outside:
                first_outside = f"{ids[wrong[0]]} at token {tokens + wrong[0]:,}"
            outside += len(wrong)
        high_halves = max(high_halves, int(ids[1::2].max(initial=0)))
        tokens += len(ids)
    problems = list(file.problems)
    if not tokens:
        problems.append("is empty")
    if outside:
        vocabulary = f"the vocabulary of {vocab_size:,}" if vocab_size else "any vocabulary"
        problems.append(
            f"holds {outside:,} ids outside {vocabulary}, the first being {first_outside}: the tokenizer or the "
            f"type {file.dtype} is not the one that it was written with"
        )
    if file.dtype == "uint16" and tokens >= 64 and high_halves <= 3 < (largest or 0):
        problems.append("has almost nothing in every second id, so its type is probably uint32")
    documents, last = None, 0
    if file.ends or eos_id is not None:
        documents, in_order = 0, True
        for lengths in document_lengths(file, eos_id):
            documents, last = documents + len(lengths), last + int(lengths.sum())
            in_order &= bool(lengths.min(initial=0) >= 0)
        if not in_order:
            problems.append("has an index whose documents are out of order")
        elif last != tokens:
            problems.append(f"holds {tokens:,} {file.dtype} ids, and its index says {last:,}")
    return {
        "path": str(file.path),
        "format": file.format,
        "dtype": file.dtype,
        "documents": documents,
        "tokens": tokens,
        "largest_id": largest,
        "problems": problems,
    }


def document_lengths(file: TokenFile, eos_id: int | None) -> Iterator[np.ndarray]:
    """By the index, else by end tokens. A file with neither is one document."""
    reached = 0
    for ends in file.ends() if file.ends else _ends_by_token(file, eos_id):
        if len(ends):
            yield np.diff(ends.astype(np.int64), prepend=reached)
            reached = int(ends[-1].astype(np.int64))


def read_document(file: TokenFile, number: int, eos_id: int | None, most: int = 2**62) -> list[int]:
    """Up to `most` ids of a document."""
    start = length = 0
    for lengths in document_lengths(file, eos_id):
        start += int(lengths[:number].sum())
        if number < len(lengths):
            length = min(int(lengths[number]), most)
            break
        number -= len(lengths)
    found: list[int] = []
    for ids in file.ids():
        found += ids[start : start + length - len(found)].tolist()
        if len(found) >= length:
            break
        start = max(start - len(ids), 0)
    return found


def _ends_by_token(file: TokenFile, eos_id: int | None) -> Iterator[np.ndarray]:
    reached, closed = 0, True
    for ids in file.ids():
        yield reached + 1 + np.flatnonzero(ids == eos_id)
        reached, closed = reached + len(ids), ids[-1] == eos_id
    if not closed:
        yield np.array([reached])
