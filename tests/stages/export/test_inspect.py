"""`tokenonce inspect` on other tools' files."""

import gzip
import json
import shutil
import struct

import numpy as np
import pytest
from project import END, prose, reference_ids, small_tokenizer_json

from tokenonce.cli import main
from tokenonce.config.export import FORMATS
from tokenonce.stages.export import foreign

TEXTS = prose(5)
DOCUMENTS = reference_ids(TEXTS)
IDS = np.concatenate(DOCUMENTS)


@pytest.fixture
def inspect(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(foreign, "CHUNK", 64)  # so that documents cross chunks
    (tmp_path / "mine.json").write_text(small_tokenizer_json())

    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(["inspect", *map(str, arguments)]) == status
        output = "".join(capsys.readouterr())
        return json.loads(output) if "--json" in arguments else output

    return run


@pytest.mark.parametrize("form", FORMATS)
def test_our_exports_need_no_option(inspect, mixture, form):
    found = inspect(mixture.export(form), "--json", "--document", 40)
    manifest = mixture.result("datasets/main/manifest.json")
    assert (found["documents"], found["tokens"], found["problems"]) == (manifest["documents"], manifest["tokens"], [])
    assert found["document"]["ids"] == mixture.documents(split="train")[40]
    assert found["document"]["text"].removesuffix(END) in mixture.texts
    assert "No problem found" in inspect(mixture.export(form))


@pytest.mark.parametrize(
    ("name", "dtype"), [("dolma/train/docs", "uint32"), ("megatron/train/docs", "int32"), ("datatrove", "uint32")]
)
def test_the_type_comes_from_the_files_where_they_tell_it(inspect, wide_mixture, tmp_path, name, dtype):
    shutil.copytree(wide_mixture.export(""), tmp_path / "e", ignore=shutil.ignore_patterns("export.json", "tokenizer"))
    assert {file["dtype"] for file in inspect(f"e/{name}", "--json")["files"]} == {dtype}
    assert "Problem" in inspect(f"e/{name}", "--dtype", "uint16", status=1)


def test_a_bare_dolma_file_needs_its_type(inspect):
    IDS.astype("<u4").tofile("part.npy")
    assert "Give --dtype" in inspect("part.npy", status=1)
    assert f"{len(IDS):,} tokens" in inspect("part.npy", "--dtype", "uint32")
    assert TEXTS[3] in inspect("part.npy", "--dtype", "uint32", "--tokenizer", "mine.json", "--document", 3)
    assert inspect("part.npy", "--dtype", "uint32", "--eos-id", 0, "--json")["documents"] == 5
    assert "probably uint32" in inspect("part.npy", "--dtype", "uint16", status=1)
    assert "no document 5" in inspect("part.npy", "--dtype", "uint32", "--eos-id", 0, "--document", 5, status=1)


@pytest.mark.parametrize("name", ["a.npy", "a.bin", "a.ds", "a.arrow"])
def test_an_empty_file(inspect, tmp_path, name):
    (tmp_path / name).touch()
    assert f"{name} is empty" in inspect(name, status=1)


def test_too_small_for_a_batch(inspect, mixture):
    tokens = mixture.result("datasets/main/manifest.json")["train"]["tokens"]
    output = inspect(mixture.export("dolma"), "--sequence-length", 4096, "--batch-size", 1024, status=1)
    assert "too small for a batch: one batch is 4,194,304 tokens" in output and f"the {tokens:,} tokens" in output
    inspect(mixture.export("dolma"), "--sequence-length", 1, "--batch-size", tokens)


def test_ids_outside_the_vocabulary(inspect):
    np.concatenate([IDS, [400, 7, 5000]]).astype("<u2").tofile("train.bin")
    expected = f"2 ids outside the vocabulary of 400, the first being 400 at token {len(IDS):,}"
    assert expected in inspect("train.bin", "--tokenizer", "mine.json", status=1)
    inspect("train.bin", "--vocab-size", 5001)
    inspect("train.bin", "--vocab-size", 100_000)


def test_a_numpy_header_is_pointed_out(inspect):
    np.save("saved.npy", IDS.astype("uint16"))
    found = inspect("saved.npy", "--json", status=1)
    assert found["tokens"] == len(IDS) and "NumPy header" in found["problems"][0]


def test_a_megatron_document_may_have_several_sequences(inspect, tmp_path):
    lengths = [len(ids) for ids in DOCUMENTS]
    starts = (np.cumsum(lengths) - lengths) * 4
    IDS.astype("<i4").tofile("m.bin")
    index = b"MMIDIDX\0\0" + struct.pack("<QBQQ5i5q3q", 1, 4, 5, 3, *lengths, *starts, 0, 3, 5)
    (tmp_path / "m.idx").write_bytes(index)
    found = inspect("m.idx", "--json", "--document", 1)
    assert (found["documents"], found["document"]["ids"]) == (2, DOCUMENTS[3] + DOCUMENTS[4])
    (tmp_path / "m.bin").write_bytes(IDS.astype("<i4").tobytes()[:-5])
    output = inspect("m.bin", status=1)
    assert "may be cut short" in output and f"its index says {len(IDS):,}" in output
    (tmp_path / "m.idx").write_bytes(index[:-1])
    assert "m.idx is cut short" in inspect("m.bin", status=1)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.bin": b"ab", "a.idx": b"x" * 50}, "no Megatron index"),
        ({"a.npy": b"ab", "a.csv.gz": gzip.compress(b"0,1,x,y,1\n")[:-9]}, "a.csv.gz is damaged"),
        ({"a.arrow": b"some text"}, "no Arrow stream"),
        ({"a.npy": b"\x93NUMPY\1"}, "NumPy cannot map it"),
        ({"a.txt": b"some text"}, "give --format"),
    ],
)
def test_damaged_files_get_a_message(inspect, tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert message in inspect(next(iter(files)), status=1)


def test_a_datasets_options_are_not_silently_ignored(inspect, mixture):
    assert "name its folder" in inspect(mixture.export("dolma"), "--split", "validation", status=1)


def test_decoded_text_cannot_drive_the_terminal(inspect):
    np.array(reference_ids(["\x1b[2Jgone"])[0], "<u2").tofile("train.bin")
    assert "\\x1b[2Jgone" in inspect("train.bin", "--tokenizer", "mine.json")
