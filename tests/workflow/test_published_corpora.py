"""The examples for well-known corpora, each against a server with that corpus's names, card and fields."""

import gzip
import io
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from download_kit import runner, server  # noqa: F401
from project import CHECKOUT, prose, reference_ids, small_tokenizer_json

from tokenonce.config.errors import UserError
from tokenonce.data.pieces import zstd

TEXTS = prose(40)
FIRST, SECOND, HELD_OUT, UNWANTED = (TEXTS[start::4] for start in range(4))


@pytest.fixture
def hub(server):  # noqa: F811
    server.publish("openai-community/gpt2", {"tokenizer.json": small_tokenizer_json()}, "model")
    return server


@pytest.fixture
def prepare(hub, runner):  # noqa: F811
    def train_and_held_out(name, *changes):
        """Only the hosts are changed, and each pair of texts in `changes`."""
        config = (CHECKOUT / f"config/examples/{name}.yaml").read_text()
        for old, new in changes:
            assert old in config
            config = config.replace(old, new)
        config = config.replace("https://huggingface.co", hub.url).replace("https://data.commoncrawl.org", hub.url)
        assert "https://" not in config
        runner.configure(config)
        runner.settle("prepared")
        return [sorted(runner.documents(name, split)) for split in ("train", "validation")]

    return train_and_held_out


def ids(*texts):
    return sorted(reference_ids([text for part in texts for text in part]))


def together(splits):
    return sorted(splits[0] + splits[1])


def card(subsets):
    """From the glob of each split of each subset."""
    lines = ["---", "license: odc-by", "configs:"]
    for name, splits in subsets.items():
        lines += [f"- config_name: {name}", "  data_files:"]
        lines += [f"  - split: {split}\n    path: {glob}" for split, glob in splits.items()]
    return "\n".join([*lines, "---", "# The card"])


def parquet(texts, **fields):
    pq.write_table(pa.Table.from_pylist([{"text": text, **fields} for text in texts]), file := io.BytesIO())
    return file.getvalue()


def jsonl(texts, **fields):
    return "".join(json.dumps({"text": text, **fields}) + "\n" for text in texts).encode()


def test_fineweb_edu(hub, prepare):
    fields = {"id": "<urn:uuid:0>", "dump": "CC-MAIN-2013-20", "language": "en", "language_score": 0.9, "score": 3.6}
    subsets = {"default": "data/*/*", "sample-10BT": "sample/10BT/*", "CC-MAIN-2024-10": "data/CC-MAIN-2024-10/*"}
    files = {
        "README.md": card({name: {"train": glob} for name, glob in subsets.items()}),
        "data/CC-MAIN-2024-10/000_00000.parquet": parquet(UNWANTED, **fields, int_score=3),
        "sample/100BT/000_00000.parquet": parquet(HELD_OUT, **fields, int_score=3),
        "sample/10BT/000_00000.parquet": parquet(FIRST, **fields, int_score=3),
        "sample/10BT/001_00000.parquet": parquet(SECOND, **fields, int_score=4),
    }
    hub.publish("HuggingFaceFW/fineweb-edu", files)
    assert together(prepare("fineweb-edu")) == ids(FIRST, SECOND)
    assert together(prepare("fineweb-edu", ("# where:", "validation: 0\n    where:"))) == ids(SECOND)
    assert together(prepare("fineweb-edu", ("subset: sample-10BT", ""))) == ids(UNWANTED)


def test_c4(hub, prepare):
    texts = {
        "en/c4-train.00000-of-01024": FIRST,
        "en/c4-train.00001-of-01024": SECOND,
        "en/c4-validation.00000-of-00008": HELD_OUT,
        "en.noclean/c4-train.00000-of-07168": UNWANTED,
        "en.noclean/c4-validation.00000-of-00064": UNWANTED,
        "multilingual/c4-no.tfrecord-00000-of-01024": UNWANTED,
    }
    fields = {"timestamp": "2019-04-25T12:57:54Z", "url": "https://example.org/"}
    subsets = {
        name: {split: f"{name}/c4-{split}.*.json.gz" for split in ("train", "validation")}
        for name in ("en", "en.noclean")
    }
    files = {f"{name}.json.gz": gzip.compress(jsonl(part, **fields)) for name, part in texts.items()}
    hub.publish("allenai/c4", files | {"README.md": card(subsets | {"no": {"train": "multilingual/c4-no.*.json.gz"}})})
    assert prepare("c4") == [ids(FIRST, SECOND), ids(HELD_OUT)]


def test_dclm(hub, prepare):
    fields = {"metadata": {"WARC-Type": "response"}, "language_id_whole_page_fasttext": {"en": 0.9}, "url": "/"}
    files = {
        f"global-shard_{outer:02}_of_10/local-shard_{inner}_of_10/shard_{number:08}_processed.jsonl.zst": zstd.compress(
            jsonl(texts, **fields)
        )
        for (outer, inner, number), texts in {(1, 0, 0): FIRST, (1, 0, 1): SECOND, (10, 9, 0): UNWANTED}.items()
    }
    header = "---\nlicense: cc-by-4.0\ndataset_info:\n  features:\n  - name: text\n    dtype: string\n---\n"
    hub.publish("mlfoundations/dclm-baseline-1.0", files | {"README.md": header, ".gitattributes": "*.zst filter=lfs"})
    assert together(prepare("dclm")) == ids(FIRST, SECOND)
    assert together(prepare("dclm", ("files: ", "# "))) == ids(FIRST, SECOND, UNWANTED)


def test_dolma(hub, prepare):
    fields = {"id": "0", "source": "common-crawl", "added": "2023-03-21", "metadata": {}}
    urls = [
        hub.add(f"/dolma-v1_6-8B-sample/v1_5r2_sample-{number:04}.json.gz", gzip.compress(jsonl(texts, **fields)))
        for number, texts in enumerate([FIRST, SECOND, UNWANTED])
    ]
    hub.add("/datasets/allenai/dolma/resolve/main/urls/v1_6-sample.txt", "\n".join(urls) + "\n")
    limit = len("".join(FIRST + SECOND[:3]).encode())
    assert together(prepare("dolma", ("limit: 2GB", f"limit: {limit}"))) == ids(FIRST, SECOND[:3])
    assert "v1_5r2_sample-0002.json.gz" not in hub.fetched()


def test_wikitext(hub, prepare):
    def article(texts):
        return [line for text in texts for line in (" = = History = = \n", f" {text} \n")]

    subsets = [f"wikitext-{size}{raw}-v1" for size in (103, 2) for raw in ("-raw", "")]
    splits = ("test", "train", "validation")
    files = {f"{name}/{split}-00000-of-00001.parquet": parquet(UNWANTED) for name in subsets[1:] for split in splits}
    wanted = {"train-00000-of-00002": FIRST, "train-00001-of-00002": SECOND, "validation-00000-of-00001": HELD_OUT}
    for name, texts in (wanted | {"test-00000-of-00001": UNWANTED}).items():
        files[f"{subsets[0]}/{name}.parquet"] = parquet(["", *article(texts), ""])
    files["README.md"] = card({name: {split: f"{name}/{split}-*" for split in splits} for name in subsets})
    hub.publish("Salesforce/wikitext", files)
    assert prepare("wikitext") == [ids(article(FIRST + SECOND)), ids(article(HELD_OUT))]
    with pytest.raises(UserError, match=f"Set `subset` to one of: {', '.join(subsets)}"):
        prepare("wikitext", ("subset: wikitext-103-raw-v1, split: train", ""))


def test_common_crawl(hub, prepare):
    def wet(*pages):
        """As the crawl writes it: a gzip member for each record, and a `warcinfo` first."""
        records = [("WARC-Type: warcinfo", "isPartOf: CC-MAIN-2024-10")]
        page = "WARC-Type: conversion\r\nWARC-Target-URI: https://example.org/\r\nWARC-Identified-Content-Language: "
        records += [(page + language, text) for language, text in pages]
        return b"".join(
            gzip.compress(f"WARC/1.0\r\n{head}\r\nContent-Length: {len(text.encode())}\r\n\r\n{text}\r\n\r\n".encode())
            for head, text in records
        )

    sentences = [" ".join(re.findall("[A-Za-z]+", text)[:40]) + "." for text in prose(18, 1)]
    one, two, three = ("\n".join(sentences[start : start + 6]) for start in (0, 6, 12))
    name = "crawl-data/CC-MAIN-2024-10/segments/1707947473347.0/wet/"
    name += "CC-MAIN-20240220211055-20240221001055-{:05}.warc.wet.gz"
    hub.add("/" + name.format(0), wet(("eng", one), ("eng", "Home | Log in"), ("spa,eng", three)))
    hub.add("/" + name.format(1), wet(("eng,fra", two), ("eng", one + "\nThanks to all of our readers.")))
    hub.add("/crawl-data/CC-MAIN-2024-10/wet.paths.gz", gzip.compress(f"{name.format(0)}\n{name.format(1)}\n".encode()))
    kept = together(prepare("common-crawl"))
    assert kept in (ids([one, two]), ids([one + "\nThanks to all of our readers.", two]))
