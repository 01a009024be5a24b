"""A folder for `datasets.load_from_disk` and `load_dataset`, written by pyarrow alone: a row for each document."""

import json

import numpy as np
import pyarrow as pa

from tokenonce.config.base import Json
from tokenonce.stages.export.layout import Layout, Part
from tokenonce.store.keys import make_key

SCHEMA = pa.schema([("input_ids", pa.list_(pa.int32())), ("source", pa.string())])


def write(layout: Layout) -> str:
    splits = list(dict.fromkeys(part.split for part in layout.parts))
    for split in splits:
        parts = layout.split(split)
        names = [f"data-{number:05}-of-{len(parts):05}.arrow" for number in range(len(parts))]
        for name, part in zip(names, parts, strict=True):
            _write_part(layout, f"{split}/{name}", part)
        state: Json = {
            "_data_files": [{"filename": name} for name in names],
            # `datasets` keys its cache by this, so it changes exactly when the rows do.
            "_fingerprint": make_key("rows", layout.view["record"], layout.view["sources"], split)[:16],
            "_format_columns": None,
            "_format_kwargs": {},
            "_format_type": None,
            "_output_all_columns": False,
            "_split": split,
        }
        _write_json(layout, f"{split}/state.json", state)
        _write_json(layout, f"{split}/dataset_info.json", {"description": f"tokenonce dataset {layout.view['key']}"})
    _write_json(layout, "dataset_dict.json", {"splits": splits})
    layout.write_lines("README.md", _card(layout, splits))
    return "README.md"


def _write_part(layout: Layout, name: str, part: Part) -> None:
    with layout.new(name).open("wb") as file, pa.ipc.new_stream(file, SCHEMA) as stream:
        for batch in part.batches():
            offsets = pa.array(np.concatenate([[0], np.cumsum(batch.lengths)]), pa.int32())
            columns = [pa.ListArray.from_arrays(offsets, batch.ids), pa.repeat(part.source, len(batch.lengths))]
            stream.write_batch(pa.record_batch(columns, schema=SCHEMA))


def _write_json(layout: Layout, name: str, document: Json) -> None:
    layout.write_lines(name, [json.dumps(document, indent=2)])


def _card(layout: Layout, splits: list[str]) -> list[str]:
    lines = ["---", "configs:", "- config_name: default", "  data_files:"]
    for split in splits:
        lines += [f"  - split: {split}", f"    path: {split}/data-*.arrow"]
    lines += [
        "---",
        "",
        "A row is a document: `input_ids` (int32, with its end token) and the name of its `source`.",
        "",
        "```python",
        "import datasets",
        "",
        f"data = datasets.load_from_disk({str(layout.folder)!r})",
        f"tokenizer_folder = {layout.final('tokenizer')!r}",
        'train = data["train"]',
    ]
    if layout.weighted:
        parts = layout.split("train")
        ends = np.cumsum([part.documents for part in parts]).tolist()
        rows = ", ".join(f"range({end - part.documents}, {end})" for part, end in zip(parts, ends, strict=True))
        odds = [(part.weight or 0) * part.documents / part.tokens for part in parts]
        shares = ", ".join(f"{part.source} {part.weight:g}" for part in parts)
        lines += [
            f"# These odds of drawing a document give the dataset's shares of tokens: {shares}.",
            "train = datasets.interleave_datasets(",
            f"    [train.select(rows) for rows in ({rows})],",
            f"    probabilities={[each / sum(odds) for each in odds]},",
            '    stopping_strategy="all_exhausted",',
            "    seed=0,",
            ")",
        ]
    return [*lines, "```"]
