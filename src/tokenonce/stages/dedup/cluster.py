"""From documents' keys to those that are not the first of their cluster, in memory that does not grow with them.

Keys are dealt into files by their value, so that DuckDB finds equal ones a small file at a time. It then joins those
pairs into clusters, on disk where need be.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import duckdb
import numpy as np

from tokenonce.config.errors import UserError

PARTITION_ROWS = 1 << 21  # the mean of a file, and the most that are read or dealt at a time
LEAST_MEMORY_MB = 400
PASSES = 2  # over the keys: one deals them into files, and one compares them


def later_copies(
    batches: Iterable[np.ndarray],
    rows: int,
    folder: Path,
    threads: int = 1,
    advance: Callable[[int], None] = lambda size: None,
) -> Iterator[np.ndarray]:
    """Nodes that are linked, by any chain of equal keys, to a lower node.

    The batches hold about `rows` records of a `node` and a key, which is `hash` and any other fields. The low 63 bits
    of the nodes come back in order. `advance` hears of the bytes of keys that each pass has dealt with.
    """
    folder.mkdir()
    partitions = _deal(batches, -(-rows // PARTITION_ROWS), folder, advance)
    settings: dict[str, str | bool | int | float | list[str]] = {
        "threads": min(threads, _memory_mb() // 200),  # each needs buffers of its own
        "memory_limit": f"{_memory_mb()}MB",
        "preserve_insertion_order": False,
    }
    try:
        with duckdb.connect(folder / "clusters.duckdb", config=settings) as database:
            database.execute("SET enable_progress_bar = false; CREATE TEMP TABLE links (high UBIGINT, low UBIGINT)")
            for path, dtype in partitions.items():
                _link_equal_keys(database, np.memmap(path, dtype, "r").view(np.ndarray))
                advance(path.stat().st_size)
                path.unlink()
            _join_clusters(database)
            database.execute(f"SELECT high & {2**63 - 1} AS number FROM links ORDER BY number")
            while found := database.fetchmany(1 << 16):
                yield np.array(found, np.uint64).ravel()
    except duckdb.OutOfMemoryException:
        raise MemoryError from None
    except duckdb.IOException as error:
        raise UserError(f"clustering failed in {folder}: {error}. If the disk is full, make room.") from None


def _memory_mb() -> int:
    return max(LEAST_MEMORY_MB, int(os.environ.get("SLURM_MEM_PER_NODE", 0)) // 2)


def _deal(
    batches: Iterable[np.ndarray], count: int, folder: Path, advance: Callable[[int], None]
) -> dict[Path, np.dtype]:
    written = {}
    for batch in _gathered(batches):
        partition = (batch["hash"] % np.uint64(count)).astype(np.min_scalar_type(count))
        dealt = np.split(batch.take(np.argsort(partition, kind="stable")), np.bincount(partition).cumsum()[:-1])
        for number, rows in enumerate(dealt):
            if len(rows):
                written[folder / str(number)] = rows.dtype
                with open(folder / str(number), "ab") as file:
                    file.write(rows.data)
        advance(batch.nbytes)
    return written


def _gathered(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Larger batches, since each costs a write to every file."""
    waiting: list[np.ndarray] = []
    size = 0
    for batch in batches:
        waiting.append(batch)
        size += len(batch)
        if size >= PARTITION_ROWS:
            yield np.concatenate(waiting)
            waiting, size = [], 0
    if size:
        yield np.concatenate(waiting)


def _link_equal_keys(database: duckdb.DuckDBPyConnection, rows: np.ndarray) -> None:
    names = rows.dtype.names or ()
    key = ", ".join(name for name in names if name != "node")
    database.register("keys", {name: rows[name] for name in names})
    database.execute(
        f"""INSERT INTO links SELECT node, low FROM keys
        JOIN (SELECT {key}, min(node) AS low FROM keys GROUP BY ALL HAVING count(*) > 1) USING ({key})
        WHERE node > low"""
    )
    database.unregister("keys")


def _join_clusters(database: duckdb.DuckDBPyConnection) -> None:
    """Rewire the links until no node has two lower neighbours. Each cluster then has one node with none: its lowest.

    These are the alternating star operations of Kiveris et al. 2014, which need few rounds even for long chains.
    """
    lowest = "WITH lowest AS (SELECT high AS node, min(low) AS low FROM links GROUP BY high)"
    large_star = f"""{lowest} SELECT DISTINCT high, coalesce(lowest.low, links.low) AS low
        FROM links LEFT JOIN lowest ON links.low = node"""
    small_star = f"""{lowest} SELECT DISTINCT
        CASE WHEN links.low = lowest.low THEN high ELSE links.low END AS high, lowest.low
        FROM links JOIN lowest ON high = node"""
    queries = ["SELECT DISTINCT * FROM links"]
    while True:
        for query in queries:
            database.execute(f"CREATE OR REPLACE TEMP TABLE links AS {query}")
        if not database.execute("SELECT high FROM links GROUP BY high HAVING count(*) > 1 LIMIT 1").fetchall():
            return
        queries = [large_star, small_star]
