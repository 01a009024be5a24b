"""A folder for `datasets.load_from_disk` and `load_dataset`, written by pyarrow alone: a row for each document."""

import json
from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from tokenonce.config.base import Json
from tokenonce.data.dataset import Dataset
from tokenonce.stages.export.documents import Chunk
from tokenonce.stages.export.output import Output, Part
from tokenonce.store.keys import make_key
from tokenonce.store.records import SplitName

SCHEMA = pa.schema([("input_ids", pa.list_(pa.int32())), ("source", pa.string())])
# TRL builds its labels from the first of these unless it has the second, which transformers' own Trainer needs.
WITH_MASKS = pa.schema([*SCHEMA, ("assistant_masks", pa.list_(pa.int8())), ("labels", pa.list_(pa.int32()))])
UNTRAINED = np.int32(-100)
END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"

_ABOUT_MASKS = (
    "A conversation has a row for each of its examples. `assistant_masks` marks the tokens that are trained on, and "
    "`labels` has -100 in place of the others. TRL's `SFTTrainer` takes the rows as they are."
)


def write_part(output: Output, part: Part, chunks: Iterator[Chunk]) -> None:
    """An Arrow stream is its schema, its batches and an end marker. pyarrow's own writer cannot go on with one."""
    name = f"{part.split}/{_file_name(output, part)}"
    schema = WITH_MASKS if output.has_conversations else SCHEMA
    output.draft.write_at(name, 0, schema.serialize())
    for chunk in chunks:
        offsets = pa.array(np.concatenate([[0], chunk.ends]), pa.int32())
        columns = [pa.ListArray.from_arrays(offsets, chunk.ids), pa.repeat(part.source, len(chunk.ends))]
        if schema is WITH_MASKS:
            mask = np.ones(len(chunk.ids), bool) if chunk.mask is None else chunk.mask
            values = mask.astype(np.int8), np.where(mask, chunk.ids, UNTRAINED)
            columns += [pa.ListArray.from_arrays(offsets, column) for column in values]
        output.draft.append(name, pa.record_batch(columns, schema=schema).serialize())
    output.draft.append(name, END_OF_STREAM)


def finish(output: Output) -> str:
    splits = list(dict.fromkeys(part.split for part in output.parts))
    for split in splits:
        state: Json = {
            "_data_files": [{"filename": _file_name(output, part)} for part in output.split(split)],
            # `datasets` keys its cache by this, so it changes exactly when the rows do.
            "_fingerprint": make_key("rows", output.view["record"], output.view["sources"], split)[:16],
            "_format_columns": None,
            "_format_kwargs": {},
            "_format_type": None,
            "_output_all_columns": False,
            "_split": split,
        }
        _write_json(output, f"{split}/state.json", state)
        _write_json(output, f"{split}/dataset_info.json", {"description": f"tokenonce dataset {output.view['key']}"})
    _write_json(output, "dataset_dict.json", {"splits": splits})
    output.write_lines("README.md", _card(output, splits))
    return "README.md"


def _file_name(output: Output, part: Part) -> str:
    parts = output.split(part.split)
    return f"data-{parts.index(part):05}-of-{len(parts):05}.arrow"


def _count_rows(output: Output, part: Part) -> int:
    if not any("chat" in output.record["shards"][shard] for shard in part.shards):
        return part.documents
    dataset = Dataset(output.store, output.record)
    return sum(len(dataset.examples(shard, part.split).numbers) for shard in part.shards)


def _write_json(output: Output, name: str, document: Json) -> None:
    output.write_lines(name, [json.dumps(document, indent=2)])


def _card(output: Output, splits: list[SplitName]) -> list[str]:
    lines = ["---", "configs:", "- config_name: default", "  data_files:"]
    for split in splits:
        lines += [f"  - split: {split}", f"    path: {split}/data-*.arrow"]
    lines += [
        "---",
        "",
        "A row is a document: `input_ids` (int32, with its end token) and the name of its `source`.",
        *[_ABOUT_MASKS] * output.has_conversations,
        "",
        "```python",
        "import datasets",
        "",
        f"data = datasets.load_from_disk({str(output.folder)!r})",
        f"tokenizer_folder = {output.final('tokenizer')!r}",
        'train = data["train"]',
    ]
    if output.weighted:
        parts = output.split("train")
        counts = [_count_rows(output, part) for part in parts]
        rows = ", ".join(f"range({start}, {end})" for start, end in pairwise([0, *accumulate(counts)]))
        odds = [(part.weight or 0) * count / part.tokens for part, count in zip(parts, counts, strict=True)]
        shares = ", ".join(f"{part.source} {part.weight:g}" for part in parts)
        lines += [
            f"# These odds of drawing a document give the dataset's shares of tokens: {shares}.",
            "train = datasets.interleave_datasets(",
            f"    [train.select(rows) for rows in ({rows})],",
            f"    probabilities={[chance / sum(odds) for chance in odds]},",
            '    stopping_strategy="all_exhausted",',
            "    seed=0,",
            ")",
        ]
    return [*lines, "```"]
