import json
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import xxhash
from project import prose
from tokenizer_kit import AWKWARD, END, adopt_definition, expected, reference, sentencepiece_model, styled
from tokenizers import Tokenizer, models

from tokenonce.data import pieces
from tokenonce.data.tokenizers.engines.byte_level import ByteLevel
from tokenonce.data.tokenizers.from_sentencepiece import SentencePieceFile
from tokenonce.job.runner import run_items
from tokenonce.job.stages import STAGES
from tokenonce.stages.pretokenize import worker as pretokenize
from tokenonce.store.files import write_json


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(pieces, "BATCH_BYTES", 3000)


def tokenize(job, texts, definition=None, keys=("shard",)):
    piece = pieces.write_piece(job.store, [[text.encode() for text in texts]])
    job.settings = {"tokenizer": adopt_definition(job.store, definition or styled("gpt2"))}
    job.items = [{"key": key, "piece": piece} for key in keys]
    with mock.patch.dict(os.environ):  # the runner sets the number of threads
        run_items(STAGES["pretokenize"], job)
    return job.store.finished("shard", keys[0])


def arrays(store, shard):
    return [np.load(store.path(shard["files"][name]), mmap_mode="r") for name in ("tokens", "index")]


def documents(store, shard):
    tokens, index = arrays(store, shard)
    return [ids.tolist() for ids in np.split(tokens, index["end"][:-1].astype(int))]


def test_a_shard_holds_each_kept_document_with_its_hash_and_place(job, store):
    texts = ["", *prose(30), *[""] * 7000, *AWKWARD, "long " * 2000, ""]
    kept = {position: text.encode() for position, text in enumerate(texts) if text}
    shard = tokenize(job, texts, styled("llama3"))
    tokens, index = arrays(store, shard)
    wanted = expected(reference(styled("llama3")), [text for text in texts if text], "<|begin_of_text|>")
    assert documents(store, shard) == wanted
    assert index["position"].tolist() == list(kept)
    assert index["bytes"].tolist() == list(map(len, kept.values()))
    hashes = [int(row["hash"]) << 64 | int(row["hash_low"]) for row in index]
    assert hashes == list(map(xxhash.xxh3_128_intdigest, kept.values()))
    facts = [shard[name] for name in ("dtype", "documents", "tokens", "bytes", "engine")]
    assert facts == ["uint16", len(kept), len(tokens), sum(index["bytes"]), "gigatoken"]


def test_a_piece_whose_documents_were_all_dropped_gives_an_empty_shard(job, store):
    shard = tokenize(job, ["", ""])
    assert [shard["documents"], shard["tokens"], *map(len, arrays(store, shard))] == [0, 0, 0, 0]


@pytest.mark.parametrize(("largest", "dtype"), [(255, "uint8"), (256, "uint16"), (65535, "uint16"), (65536, "uint32")])
def test_the_type_is_the_narrowest_that_holds_the_largest_id(job, store, largest, dtype):
    tokenizer = Tokenizer(models.WordLevel({END: 0, "top": largest}, unk_token=END))
    shard = tokenize(job, ["top"], json.loads(tokenizer.to_str()))
    assert (arrays(store, shard)[0].dtype, documents(store, shard)) == (dtype, [[largest, 0]])


def test_a_finished_shard_is_made_again_only_by_force_or_to_repair_it(job, store, capsys):
    first = tokenize(job, prose(3))
    assert tokenize(job, prose(3)) == first
    store.path(first["files"]["tokens"]).unlink()
    repaired = tokenize(job, prose(3))
    job.force = True
    forced = tokenize(job, prose(3))
    assert first["files"] == repaired["files"] == forced["files"]
    assert first["made"] != repaired["made"] != forced["made"]
    assert capsys.readouterr().err == ""


def test_a_repair_that_gives_other_tokens_says_so(job, store, capsys):
    store.path(tokenize(job, prose(3))["files"]["tokens"]).unlink()
    tokenize(job, prose(3), styled("llama3"))
    assert "does not match what it was" in capsys.readouterr().err


def test_an_engine_caught_out_late_in_a_piece_loses_the_whole_piece(job, store, monkeypatch, capsys):
    sound, batches = ByteLevel.encode, []

    def faulty(self, texts):
        ids, ends, doubtful = sound(self, texts)
        batches.append(texts)
        ids[slice(1) if len(batches) < 3 else slice(None)] += 1  # at first, only where the sample does not look
        return ids, ends, doubtful

    monkeypatch.setattr(ByteLevel, "encode", faulty)
    texts = [text[:200] for text in prose(80)]
    shard = tokenize(job, texts)
    assert len(batches) == 3
    assert (shard["engine"], documents(store, shard)) == ("tokenizers", expected(reference(styled("gpt2")), texts))
    assert "gave different ids" in capsys.readouterr().err
    assert list((store.root / "tmp").iterdir()) == []


def test_a_large_job_says_once_why_it_is_slow(job, monkeypatch, capsys):
    monkeypatch.setattr(pretokenize, "SLOW_NOTICE_BYTES", 100)
    tokenize(job, prose(2), styled("gpt2") | {"normalizer": {"type": "Lowercase"}}, ["one", "two"])
    assert capsys.readouterr().err.count("slower engine, the tokenizers library: it has a normalizer") == 1


@pytest.mark.parametrize("engine", ["gigatoken", "tokie", "tokenizers"])
def test_a_jobs_processes_share_one_engine(job, store, engine):
    unigram = SentencePieceFile("small.model", sentencepiece_model("unigram")).as_numbered()
    slow = styled("gpt2") | {"normalizer": {"type": "Lowercase"}}
    definition, end = {"gigatoken": (styled("gpt2"), END), "tokie": (unigram, "</s>"), "tokenizers": (slow, END)}[
        engine
    ]
    groups = {f"shard{seed}": prose(20, seed) for seed in range(2)}
    items = [{"key": key, "piece": pieces.write_piece(store, [list(map(str.encode, groups[key]))])} for key in groups]
    common = {"subject": "a", "store": str(store.root), "ledger": str(job.path.with_name("ledger")), "force": False}
    write_json(
        job.path, {**common, "settings": {"tokenizer": adopt_definition(store, definition, end)}, "items": items}
    )
    script = (
        "import pathlib, sys; from tokenonce.data.tokenizers import encode\n"
        "from tokenonce.job.runner import run_stage\n"
        "opening = encode.open_engine\n"
        "encode.open_engine = lambda *given: print('opened', flush=True) or opening(*given)\n"
        "sys.exit(run_stage('pretokenize', pathlib.Path(sys.argv[1])))"
    )
    env = os.environ | {"TOKENONCE_THREADS": "4"}
    done = subprocess.run(
        [sys.executable, "-c", script, job.path], env=env, capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "opened\n", "")
    for key, texts in groups.items():
        shard = store.finished("shard", key)
        assert (shard["engine"], documents(store, shard)) == (engine, expected(reference(definition), texts, end=end))
