"""What the report says of a dataset: its funnel, mixture, lengths, scores and samples.

The report is written on the login node, so it reads a bounded number of shards however large the corpus.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tokenonce.config.base import Json
from tokenonce.data.dataset import Dataset
from tokenonce.data.draw import spread_out
from tokenonce.data.losses import Losses, added_up, cleaning_losses, source_losses
from tokenonce.stages.publish.report.score_spreads import score_spreads
from tokenonce.stages.publish.views import Funnel, ReportDataset
from tokenonce.store import Store
from tokenonce.store.records import SPLITS, TokenizerRecord

if TYPE_CHECKING:
    from tokenizers import Tokenizer

SAMPLES, SAMPLE_TOKENS, SAMPLE_CHARACTERS = 3, 200, 500
DOUBLINGS = 33
MOST_REASONS = 9  # rows of a source's funnel


def describe_dataset(
    store: Store, view: ReportDataset, sources: Mapping[str, Funnel], load: Callable[[TokenizerRecord], "Tokenizer"]
) -> Json:
    """`sources` are the view's, by name."""
    record, tokenizer = store.record("dataset", view["record"]), store.record("tokenizer", view["tokenizer"])
    assert record and tokenizer
    train_tokens = sum(source["train"]["tokens"] for source in record["sources"])
    rows: list[Json] = []
    for name in view["listed"]:
        number = view["names"].index(name)
        selected, dataset = record["sources"][number], Dataset(store, record)
        shards = [shard["number"] for shard in record["shards"] if shard["source"] == number]
        read = spread_out(shards)
        scores, excerpt = view.get("scores", {}).get(name), partial(_excerpt, dataset, load(tokenizer))
        natural = selected["train"]["tokens"] / max(train_tokens, 1)
        rows.append(
            {
                **funnel(sources[name], source_losses(dataset, number, sources[name])),
                **{split: selected[split] for split in SPLITS},
                **{fact: sum(selected[split][fact] for split in SPLITS) for fact in ("tokens", "bytes")},
                "natural": natural,
                "share": view["weights"][number] if view["weights"] else natural,
                "lengths": _lengths(dataset, read),
                "sampled": (len(read), len(shards)) if len(read) < len(shards) else None,
                "samples": [excerpt(shard, row) for shard, row in _samples(dataset, read)],
                "scores": list(score_spreads(dataset, name, scores, excerpt)) if scores else [],
            }
        )
    used = np.flatnonzero(sum(row["lengths"]["counts"] for row in rows))
    return {
        **view,
        "sources": rows,
        "vocab_size": tokenizer["vocab_size"],
        "doublings": range(used[0], used[-1] + 1) if len(used) else range(0),
        **{fact: sum(row[fact] for row in rows) for fact in ("kept", "tokens")},
    }


def funnel(source: Funnel, losses: Losses | None = None) -> Json:
    """A source that is in no dataset has only the losses of cleaning."""
    losses = losses or cleaning_losses(source)
    lost = sorted(losses["lost"].items(), key=lambda pair: (-pair[1]["documents"], pair[0]))
    shown = MOST_REASONS - (len(lost) > MOST_REASONS)
    return {
        "name": source["name"],
        "read": source["read"],
        "kept": source["read"] - sum(loss["documents"] for _, loss in lost),
        "lost": lost[:shown],
        "folded": lost[shown:],
        "folded_loss": added_up([loss for _, loss in lost[shown:]]),
        "trimmed": losses["trimmed"],
    }


def _lengths(dataset: Dataset, shards: Sequence[int]) -> Json:
    """`counts[n]` documents have from 2**n to under 2**(n + 1) tokens."""
    found = [np.unique(ends - starts, return_counts=True) for _, starts, ends in map(dataset.bounds, shards)]
    lengths, counts = (np.concatenate([np.empty(0, np.int64), *(of_shard[n] for of_shard in found)]) for n in (0, 1))
    doublings = np.bincount(np.frexp(lengths)[1] - 1, counts, DOUBLINGS).astype(np.int64)
    if not len(lengths):
        return {"counts": doublings}
    order = np.argsort(lengths)
    median = lengths[order][np.searchsorted(np.cumsum(counts[order]), counts.sum() / 2)]
    return {"counts": doublings, "median": int(median), "longest": int(lengths.max())}


def _samples(dataset: Dataset, shards: Sequence[int]) -> list[tuple[int, int]]:
    """The shards and rows of the documents with the highest hashes: a fair draw, and the same one each time."""
    drawn = []
    for shard in shards:
        rows = dataset.bounds(shard)[0]
        hashes = dataset.index(shard)["hash"][rows]
        drawn += [(int(hashes[n]), shard, int(rows[n])) for n in np.argsort(hashes)[-SAMPLES:]]
    return [(shard, row) for _, shard, row in sorted(drawn, reverse=True)[:SAMPLES]]


def _excerpt(dataset: Dataset, tokenizer: "Tokenizer", shard: int, row: int) -> Json:
    ends = dataset.index(shard)["end"]
    ids = dataset.tokens(shard)[int(ends[row - 1]) if row else 0 : int(ends[row])]
    text = tokenizer.decode(ids[:SAMPLE_TOKENS].tolist(), skip_special_tokens="chat" not in dataset.shards[shard])
    cut = len(ids) > SAMPLE_TOKENS or len(text) > SAMPLE_CHARACTERS
    shown = text[:SAMPLE_CHARACTERS].rstrip("\ufffd") + "…" if cut else text  # the cut may split a character
    return {"tokens": len(ids), "text": shown}
