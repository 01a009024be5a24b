"""The steps at which a run's loss leapt the most, and some of the text that it trained on there."""

import json
from typing import NamedTuple

import numpy as np

from tokenonce.config.base import Json
from tokenonce.data.dataset import Span
from tokenonce.data.tokenizers.encode import Encoder
from tokenonce.model.batches.history import History
from tokenonce.stages.publish.views import ReportView
from tokenonce.store import Store

SPIKES = 3  # of each run
LEVEL_LINES, FEWEST_LINES = 5, 2  # of the log before a step, whose median loss it is compared with
LEAST_RISE = 2  # times the usual change from one line to the next
EXCERPTS, FEWEST_EXCERPTS, ALL_EXCERPTS = 12, 2, 300  # of one spike, and of the page
EXCERPT_TOKENS = 100


class Spike(NamedTuple):
    step: int
    tokens: int  # trained on so far
    loss: float
    rise: float


def largest_spikes(log: list[Json]) -> list[Spike]:
    """The largest first. Those that lie close together count as one."""
    lines = [line for line in log if np.isfinite(line["loss"])]
    if len(lines) <= FEWEST_LINES:
        return []
    losses = np.array([line["loss"] for line in lines])
    before = np.lib.stride_tricks.sliding_window_view(np.append([np.nan] * LEVEL_LINES, losses), LEVEL_LINES)
    rises = np.append([0.0] * FEWEST_LINES, losses[FEWEST_LINES:] - np.nanmedian(before[FEWEST_LINES:-1], axis=1))
    least, spikes = LEAST_RISE * np.median(np.abs(np.diff(losses))), list[Spike]()
    while len(spikes) < SPIKES and rises[at := int(rises.argmax())] > least:
        spikes.append(Spike(lines[at]["step"], lines[at]["tokens"], lines[at]["loss"], float(rises[at])))
        rises[max(at - LEVEL_LINES // 2, 0) : at + LEVEL_LINES // 2 + 1] = 0
    return spikes


def describe_spikes(store: Store, view: ReportView, runs: list[Json]) -> list[Json]:
    orders, datasets = view.get("orders", {}), {dataset["name"]: dataset for dataset in view["datasets"]}
    found = [(run, spikes) for run in runs if run["name"] in orders and (spikes := _spikes_of(store, run))]
    most = min(EXCERPTS, max(ALL_EXCERPTS // (sum(len(spikes) for _, spikes in found) or 1), FEWEST_EXCERPTS))
    described, encoders = list[Json](), dict[str, Encoder]()
    for run, spikes in found:
        history, dataset = History(store, orders[run["name"]]), datasets[run["dataset"]]
        if (key := dataset["tokenizer"]) not in encoders:
            tokenizer = store.record("tokenizer", key)
            assert tokenizer
            encoders = {key: Encoder(store, tokenizer)}  # one at a time, since each may be large
        for spike in spikes:
            text = _text_of(history, spike.step, encoders[key], dataset["names"], most)
            described.append({"run": run, "id": f"spike-{run['number']}-{spike.step}", **spike._asdict(), **text})
    return described


def _spikes_of(store: Store, run: Json) -> list[Spike]:
    if not run["log"]:
        return []
    with store.path(run["log"]).open("rb") as log:
        return largest_spikes(
            [{fact: line[fact] for fact in ("step", "tokens", "loss")} for line in map(json.loads, log)]
        )


def _text_of(history: History, step: int, encoder: Encoder, sources: list[str], most: int) -> Json:
    """The parts of documents that fill most of the batch."""
    excerpts, shown = list(history.excerpts(step)), []
    for _, span, _, document in sorted(excerpts, key=lambda excerpt: excerpt.span.start - excerpt.span.end)[:most]:
        head = Span(span.shard, span.start, min(span.end, span.start + EXCERPT_TOKENS))
        text = encoder.excerpt(history.dataset.ids(*head), *history.dataset.added_ends(head, document))
        source = sources[history.dataset.shards[span.shard]["source"]]
        shown.append({"source": source, "tokens": span.end - span.start, "text": text + "…" * (head != span)})
    return {"excerpts": shown, "parts": len(excerpts)}
