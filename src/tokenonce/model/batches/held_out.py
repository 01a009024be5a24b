"""The rows of the validation split. They are the same for every run with the same layout, masks included."""

from collections.abc import Iterator

import numpy as np

from tokenonce.config.objective import Targets
from tokenonce.data.dataset import Dataset
from tokenonce.model.batches.conversations import read_pack
from tokenonce.model.batches.order import derive
from tokenonce.model.batches.packs import pack_rule, pack_tables
from tokenonce.model.batches.rows import Layout, Pack, Row
from tokenonce.model.batches.stretches import read_stretch, stretch_tables


def validation_rows(dataset: Dataset, source: int, layout: Layout) -> Iterator[Row]:
    for number, tokens in enumerate(_sequences(dataset, source, layout)):
        yield layout.row(tokens, derive("validation", number))


def scores_all_text(layout: Layout) -> bool:
    """Whether bits per byte apply. A document on its own has nothing to predict its first token from."""
    predicts_first_token = layout.packing == "packed" or layout.tokenizer["start_id"] is not None
    return layout.objective.targets is Targets.NEXT_TOKEN and predicts_first_token


def _sequences(dataset: Dataset, source: int, layout: Layout) -> Iterator[np.ndarray | Pack]:
    if dataset.has_conversations(source):
        rule = pack_rule(layout.length, layout.packing, layout.loss_on, layout.objective.compares)
        for table in filter(len, pack_tables(dataset, "validation", source, rule)):
            yield from (
                read_pack(dataset, rows) for rows in np.split(table, np.flatnonzero(np.diff(table["sequence"])) + 1)
            )
        return
    if layout.packing == "documents":
        for table in stretch_tables(dataset, "validation", source, layout.length):
            yield from (read_stretch(dataset, stretch) for stretch in table)
        return
    extent = dataset.extent("validation", source)
    before = np.array([layout.tokenizer["eos_id"]])  # so that the first token is predicted too
    for start in extent[:: layout.length]:
        tokens = dataset.read("validation", start, min(layout.length, extent.stop - start))
        yield np.concatenate([before, tokens]) if layout.objective.targets is Targets.NEXT_TOKEN else tokens
        before = tokens[-1:]
