"""Exports read back by the tools that they are for, through the lines to paste.

These are heavy, so they run only where TOKENONCE_TEST_TRAINERS names a Python that has them. docs/exports.md says how.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tokenonce.stages.export.trainers import sequences

LENGTH = 32


def read_with(module, folder, script, tmp_path):
    """The value that `script` gives to `found`, run in an export's folder by the other Python."""
    python = os.environ.get("TOKENONCE_TEST_TRAINERS")
    if not python:
        pytest.skip("set TOKENONCE_TEST_TRAINERS to a Python that has the other trainers")
    if subprocess.run([python, "-c", f"import importlib.util as u; exit(not u.find_spec({module!r}))"]).returncode:
        pytest.skip(f"{python} lacks {module}")
    out = tmp_path / "found.json"
    program = (
        f"import json\nLENGTH, WORK = {LENGTH}, {str(tmp_path)!r}\n{script}\njson.dump(found, open({str(out)!r}, 'w'))"
    )
    env = {**os.environ, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "AWS_EC2_METADATA_DISABLED": "true"}
    subprocess.run([python, "-c", program], cwd=folder, env=env, check=True)
    return json.loads(out.read_text())


def by_source(lab):
    """The training documents of `books`, and those of `docs`."""
    sources = {source["name"]: source for source in lab.result("datasets/main/manifest.json")["sources"]}
    documents, books = lab.documents(split="train"), sources["books"]["train"]["documents"]
    return documents[:books], documents[books:]


def cut(lab, form, size):
    streams = [np.concatenate(documents) for documents in by_source(lab)]
    return [ids[n * size :][:size].tolist() for ids in streams for n in range(sequences(form, len(ids), LENGTH))]


def test_olmo(either, tmp_path):
    script = """
from olmo.config import TrainConfig
from olmo.data import build_memmap_dataset, memmap_dataset
from olmo.tokenizer import Tokenizer
memmap_dataset._get_s3_client = lambda scheme: None  # it makes one even for local files
config = TrainConfig.load("olmo.yaml", [f"model.max_sequence_length={LENGTH}"])
Tokenizer.from_train_config(config)
train, held = (build_memmap_dataset(config, data) for data in (config.data, config.evaluators[0].data))
found = [[train[n]["input_ids"].tolist() for n in range(len(train))], held[0]["input_ids"].tolist()]
"""
    train, held = read_with("olmo", either.export("dolma"), script, tmp_path)
    assert train == cut(either, "dolma", LENGTH)
    assert held == np.concatenate(either.documents(split="validation"))[:LENGTH].tolist()


def test_olmo_core(either, tmp_path):
    script = """
import numpy as np
from olmo_core.data.source_mixture import SourceMixtureDatasetConfig, SourceMixtureList
from olmo_core.data.utils import iter_document_indices
dtype, sources = getattr(np, json.load(open("export.json"))["dtype"]), SourceMixtureList.from_yaml("olmo_core_mix.yaml")
config = SourceMixtureDatasetConfig(sources, requested_tokens=512 * LENGTH, global_batch_size=LENGTH, quiet=True)
mix = config.build(npdtype=dtype, sequence_length=LENGTH)
paths = [source.paths[0] for source in sources.sources]
found = [
    [np.fromfile(path, dtype)[start:end].tolist() for path in paths for start, end in iter_document_indices(path)],
    {source.name: sum(path.tokens for path in source.path_tokens) for source in mix.sources},
]
"""
    documents, tokens = read_with("olmo_core", either.export("dolma"), script, tmp_path)
    assert documents == either.documents(split="train")
    assert tokens == {"books": 128 * LENGTH, "docs": 384 * LENGTH}


def test_megatron_reads_the_files_and_would_write_the_same_bytes(either, tmp_path):
    script = """
import torch
from megatron.core.datasets.indexed_dataset import DType, IndexedDataset, IndexedDatasetBuilder
books, docs = IndexedDataset("train/books"), IndexedDataset("train/docs")
found = [ids.tolist() for ids in [*books[:], *docs[:]]]
builder = IndexedDatasetBuilder(f"{WORK}/docs.bin", DType.optimal_dtype(json.load(open("export.json"))["vocab_size"]))
for ids in found[len(books) :]:
    builder.add_document(torch.tensor(ids), [len(ids)])
builder.finalize(f"{WORK}/docs.idx")
"""
    assert read_with("megatron", either.export("megatron"), script, tmp_path) == either.documents(split="train")
    for name in ("docs.bin", "docs.idx"):
        assert (tmp_path / name).read_bytes() == (either.export("megatron") / "train" / name).read_bytes()


def test_datatrove_reads_the_files_and_would_write_the_same_bytes(either, tmp_path):
    script = """
import os, yaml
from datatrove.pipeline.tokens.tokenizer import TokenizedFile
from datatrove.utils.dataset import DatatroveFolderDataset
config = yaml.safe_load(open("nanotron.yaml"))["data_stages"][0]["data"]["dataset"]
size, found = config["token_size_in_bytes"], []
for folder in config["dataset_folder"]:
    data = DatatroveFolderDataset(folder, LENGTH, filename_pattern="*.ds", token_size=size, return_positions=True)
    found += [data[n]["input_ids"].tolist() for n in range(len(data))]
file = TokenizedFile(WORK, "docs.ds", tokenizer_name_or_path=config["tokenizer_name"], token_size=size)
for ids in json.load(open(f"{WORK}/docs.json")):
    file.write(ids, None)
file.close()
file.write_final_metadata()
"""
    (tmp_path / "docs.json").write_text(json.dumps(by_source(either)[1]))
    assert read_with("datatrove", either.export("datatrove"), script, tmp_path) == cut(either, "datatrove", LENGTH + 1)
    (ours,) = either.export("datatrove").glob("train/docs/*.ds")
    for ending in ("", ".index", ".metadata"):
        assert (tmp_path / f"docs.ds{ending}").read_bytes() == Path(f"{ours}{ending}").read_bytes()


def test_datasets(either, tmp_path):
    script = """
import os
from collections import Counter
exec(open("README.md").read().split("```")[1].removeprefix("python"))
tokens = Counter()
for row in train:
    tokens[row["source"]] += len(row["input_ids"])
both = (data, datasets.load_dataset(os.getcwd()))
found = [[{split: list(data[split]["input_ids"]) for split in data} for data in both], tokens["docs"] / tokens.total()]
"""
    loaded, share = read_with("datasets", either.export("huggingface"), script, tmp_path)
    assert loaded == [{split: either.documents(split=split) for split in ("train", "validation")}] * 2
    assert share == pytest.approx(0.75, abs=0.08)
