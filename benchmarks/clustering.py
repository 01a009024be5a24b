"""What the `dedup` job costs at two sizes, and so for a billion documents.

    python benchmarks/clustering.py [--documents 500000 5000000]

The signatures are synthetic, in 14 bands: three documents in ten share half of their bands with an earlier one.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import COLUMNS, measure, print_table

from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.words import scramble
from tokenonce.store import Store
from tokenonce.store.files import write_json

BANDS, SHARD_DOCUMENTS, COPIES = 14, 50_000, 0.3


def write_shard(store: Store, first: int, random: np.random.Generator) -> tuple[dict, int]:
    numbers = np.arange(first, first + SHARD_DOCUMENTS, dtype=np.uint64)
    is_copy = numbers % 10 >= 10 * (1 - COPIES)
    originals = (random.random(len(numbers)) * numbers).astype(np.uint64) // 10 * 10
    shares = is_copy[:, None] & (random.random((len(numbers), BANDS)) < 0.5)
    owners = np.where(shares, originals[:, None], numbers[:, None])
    with ArrayWriter(store, np.uint64) as out:
        out.append(scramble(owners * np.uint64(BANDS) + np.arange(BANDS, dtype=np.uint64)).ravel())
        return {"held_out": False, "documents": len(numbers), "file": out.keep()}, int(shares.any(axis=1).sum())


def cluster(documents: int) -> list:
    with tempfile.TemporaryDirectory() as folder:
        store, random = Store(Path(folder, "store")), np.random.default_rng(0)
        shards, copies = zip(
            *(write_shard(store, first, random) for first in range(0, documents, SHARD_DOCUMENTS)), strict=True
        )
        places = {"store": str(store.root), "ledger": os.path.join(folder, "ledger"), "subject": "benchmark"}
        item = {"key": "clusters", "bands": BANDS, "shards": shards}
        write_json(Path(folder, "job.json"), {**places, "settings": {}, "force": False, "items": [item]})
        cost = measure([sys.executable, "-m", "tokenonce", "dedup", Path(folder, "job.json")])
        found = json.loads(Path(store.record_path("duplicates", "clusters")).read_text())["documents"]
    if found != sum(copies):
        sys.exit(f"{found:,} duplicates were found, and {sum(copies):,} planted")
    documents = len(shards) * SHARD_DOCUMENTS
    return [f"{documents:,}", f"{found:,}", *cost.cells(), f"{cost.cpu / documents * 1e9 / 3600:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, nargs="+", default=[500_000, 5_000_000])
    rows = [cluster(documents) for documents in parser.parse_args().documents]
    print_table(["Documents", "Duplicates", *COLUMNS, "CPU hours for a billion"], rows)


if __name__ == "__main__":
    main()
