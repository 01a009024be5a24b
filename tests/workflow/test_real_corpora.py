"""Real corpora and everyday files, each against a reading that shares no code with ours."""

import gzip
import json
import re
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from project import Project, prose, reference_ids, small_tokenizer_json

from tokenonce.config.errors import UserError


def lines_of(path, *fields):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return [" ".join(record[field] for field in fields) for record in map(json.loads, file)]


def split(path, pattern):
    return [part for part in re.split(pattern, path.read_text("utf-8-sig")) if part.strip()]


def dialogues(path):
    chats = [dialogue["chat_logs"] for dialogue in json.loads(path.read_bytes())]
    return ["\n".join(f"{turn['id']}: {turn['text']}" for turn in chat) for chat in chats]


def speeches(path):
    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if not name.endswith("/"))
        return [archive.read(name).decode("latin-1").replace("\r\n", "\n") for name in names]


def pages(path):
    records = gzip.decompress(path.read_bytes()).decode().split("WARC/1.0\r\n")
    return [r.split("\r\n\r\n", 1)[1].removesuffix("\r\n\r\n") for r in records if "WARC-Type: conversion" in r]


BLANK_LINES = r"(?:\A|\n)(?:[ \t]*\n)+|\n\Z"
CORPORA = {  # file: its settings, and its documents
    "blimp_adjunct_island.jsonl": ({"text_field": "sentence_good"}, lambda path: lines_of(path, "sentence_good")),
    "casino_valid.json": ({"template": "{chat_logs:{id}: {text}}"}, dialogues),
    "dolma_sample.json.gz": ({}, lambda path: lines_of(path, "text")),
    "lambada_test.jsonl": ({}, lambda path: lines_of(path, "text")),
    "pile_sample.jsonl": ({"text_field": "contents"}, lambda path: lines_of(path, "contents")),
    "piqa_valid.jsonl": ({"template": "{goal} {sol1}"}, lambda path: lines_of(path, "goal", "sol1")),
    "piqa_valid_labels.lst": ({"split_by": "line"}, lambda path: split(path, "\n")),
    "state_union.zip": ({"encoding": "latin-1"}, speeches),
    "tinyshakespeare.txt": ({"split_by": {"separator": "\n\n"}}, lambda path: split(path, "\n\n")),
    "war_and_peace.txt": ({"split_by": "paragraph"}, lambda path: split(path, BLANK_LINES)),
    "whirlwind.warc.wet.gz": ({}, pages),
    "wiki.test.raw": ({"split_by": "line"}, lambda path: split(path, "\n")),
    "wiki.valid.raw": ({}, lambda path: [path.read_text("utf-8")]),
}


def configure(project, sources):
    """One dataset for each source, under its name."""
    project.write("tokenizer/tokenizer.json", small_tokenizer_json())
    project.configure(
        {
            "sources": {name: {**source, "clean": "none"} for name, source in sources.items()},
            "tokenizers": {"small": {"path": "tokenizer"}},
            "datasets": {name: {"sources": [name], "tokenizer": "small", "validation": 0} for name in sources},
        }
    )


def prepare(project, sources):
    configure(project, sources)
    project.settle("prepared")


@pytest.fixture(scope="module")
def prepared(shared_data, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("corpora"))
    sources = {name: {"path": str(shared_data / name), **settings} for name, (settings, _) in CORPORA.items()}
    prepare(project, {**sources, "skipping": {"path": str(shared_data / "state_union.zip"), "on_error": "skip"}})
    return project


@pytest.mark.parametrize("name", CORPORA)
def test_a_public_corpus_gives_the_documents_of_an_independent_reading(prepared, shared_data, name):
    texts, stored = CORPORA[name][1](shared_data / name), prepared.documents(name)
    assert prepared.result(f"datasets/{name}/manifest.json")["documents"] == len(stored) == len(texts) > 0
    step = max(1, len(texts) // 20)  # the reference tokenizer is slow
    assert stored[::step] == reference_ids(texts[::step])


def test_the_speeches_that_are_not_utf8_lead_to_encoding(project, shared_data):
    with pytest.raises(UserError, match=r"state_union\.zip, state_union/1954-Eisenhower\.txt, line 101: .*`encoding`"):
        prepare(project, {"speeches": {"path": str(shared_data / "state_union.zip")}})


def test_skipped_speeches_are_counted_and_recorded(prepared):
    manifest = prepared.result("datasets/skipping/manifest.json")
    assert manifest["documents"] == 60  # the archive's README, and 59 speeches
    assert manifest["sources"][0]["dropped"] == {"bad byte": 6}
    assert "1954-Eisenhower.txt, line 101" in prepared.tokenonce("inspect", "skipping", "--dropped").output


def test_a_folder_of_mixed_files_with_a_saved_dataset_in_it(project):
    texts = prose(8)
    project.write("data/1 [draft].CSV", 'Id;Text\r\n1;"{}"\r\n'.format(texts[0].replace('"', '""')).encode("utf-8-sig"))
    project.write("data/2.json", json.dumps([{"text": texts[1]}, {"text": None}], indent=2).encode("utf-16"))
    pq.write_table(pa.table({"text": texts[2:4]}), project.folder / "data/3.parquet")
    # What `save_to_disk` leaves, and then a `map`.
    for name in ("dataset_dict.json", "train/state.json", "train/dataset_info.json"):
        project.write(f"data/4/{name}", '{"splits": ["train"]}')
    for name, rows in (("data-00000-of-00001", texts[4:]), ("cache-0123456789abcdef", ["mapped"])):
        table = pa.table({"text": rows})
        with pa.ipc.new_stream(project.folder / f"data/4/train/{name}.arrow", table.schema) as writer:
            writer.write_table(table)
    prepare(project, {"mixed": {"path": "data"}})
    assert project.documents("mixed") == reference_ids(texts)


def test_refusals_reach_the_terminal_with_file_line_and_cure(project):
    good = b'{"text": "fine"}\n'
    cases = {
        "cut.jsonl.gz": (gzip.compress(good)[:-9], ": the gzip data is truncated. Fetch"),
        "line.jsonl": (good + b'{"text": "cut', ", line 2: this is not valid JSON.*Mend the line"),
        "byte.txt": (b"fine\ncaf\xe9", ", line 2: the byte 0xE9.*`encoding`"),
        "field.jsonl": (b'{"id": 1, "body": "b"}', ", line 1: .*'id', 'body'. Set `text_field`"),
        "lfs.parquet": (b"version https://git-lfs.github.com/spec/v1\n", ": this is a Git LFS pointer.*git lfs pull"),
    }
    for name, (data, _) in cases.items():
        project.write(name, data)
    configure(project, {name: {"path": name} for name in cases})
    output = project.snakemake("prepare", "--keep-going", ok=False).output
    for name, (_, told) in cases.items():
        assert re.search(re.escape(name) + told, output), output
