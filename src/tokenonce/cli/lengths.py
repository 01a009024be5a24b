"""The distribution of documents' lengths, in memory that does not grow with their number."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from tokenonce.config.base import Json

PERCENTILES = (10, 50, 90, 99)
BAR_WIDTH = 40


def describe_lengths(chunks: Iterable[np.ndarray]) -> Json:
    counts: Counter[int] = Counter()
    for chunk in chunks:
        counts.update(dict(zip(*(column.tolist() for column in np.unique(chunk, return_counts=True)), strict=True)))
    if not counts:
        return {"documents": 0, "histogram": []}
    lengths = sorted(counts)
    up_to, documents = np.cumsum([counts[length] for length in lengths]), counts.total()
    doublings: Counter[int] = Counter()
    for length in lengths:
        doublings[length.bit_length()] += counts[length]
    return {
        "documents": documents,
        "min": lengths[0],
        "mean": round(sum(length * count for length, count in counts.items()) / documents, 1),
        **{f"p{p}": lengths[int(np.searchsorted(up_to, documents * p / 100))] for p in PERCENTILES},
        "max": lengths[-1],
        "histogram": [
            {"from": 2**bits // 2, "to": 2**bits - 1, "documents": doublings[bits]}
            for bits in range(min(doublings), max(doublings) + 1)
        ],
    }


def format_lengths(described: Json, unit: str = "a document") -> str:
    figures = [f"{name} {value:,}" for name, value in described.items() if name not in ("documents", "histogram")]
    lines = [f"Tokens {unit}: {', '.join(figures) or 'there is none'}"]
    most = max((row["documents"] for row in described["histogram"]), default=0)
    for row in described["histogram"]:
        bar = "#" * -(-BAR_WIDTH * row["documents"] // most)
        lines.append(f"  {row['from']:>9,} to {row['to']:<9,} {row['documents']:>11,} {bar}".rstrip())
    return "\n".join(lines)
