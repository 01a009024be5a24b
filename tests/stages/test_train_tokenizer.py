import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from project import prose
from tokenizer_kit import AWKWARD, stored

from tokenonce.config.errors import UserError
from tokenonce.data.pieces import write_piece
from tokenonce.data.tokenizers.encode import Encoder
from tokenonce.stages import train_tokenizer
from tokenonce.store.files import write_json


def pieces_of(store, *groups):
    return [write_piece(store, [[text.encode() for text in group]]) for group in groups]


def train(job, *groups, **training):
    item = {"key": "own", "pieces": pieces_of(job.store, *groups), "training": {"vocab_size": 600, **training}}
    train_tokenizer.open_worker(job)(item)
    return job.store.finished("tokenizer", "own")


def test_a_gpt2_style_tokenizer_is_lossless_and_runs_on_the_fast_engine(job, store, capsys):
    record = train(job, prose(100))
    assert [record[name] for name in ("vocab_size", "start_id", "eos_id", "mask_id")] == [600, None, 0, None]
    encoder = Encoder(store, record)
    assert [encoder.decode(ids[:-1]) for ids in stored(encoder, AWKWARD)] == AWKWARD
    assert len(encoder.plain(prose(1)[0])) < len(prose(1)[0]) / 1.8
    assert (encoder.engine, capsys.readouterr().err) == ("gigatoken", "")


def test_a_roberta_style_tokenizer_has_robertas_tokens(job, store):
    record = train(job, prose(100), style="roberta")
    assert [record[name] for name in ("start_id", "pad_id", "eos_id", "mask_id")] == [0, 1, 2, 4]
    encoder = Encoder(store, record)
    assert encoder.decode(stored(encoder, ["Some text"])[0]) == "<s>Some text</s>"
    assert encoder.engine == "gigatoken"


@pytest.mark.parametrize("sample", [10**9, 20000])
def test_the_result_depends_on_neither_order_nor_pieces_nor_threads(job, store, sample):
    texts = prose(200)
    wanted = train(job, texts, sample=sample)["files"]
    pieces = pieces_of(store, texts[150:], ["", *texts[:150][::-1]])
    for threads in ("1", "4"):
        item = {"key": threads, "pieces": pieces, "training": {"vocab_size": 600, "sample": sample}}
        common = {"subject": "own", "store": str(store.root), "ledger": "ledger", "settings": {}, "force": False}
        write_json(job.path, {**common, "items": [item]})
        command = [sys.executable, "-m", "tokenonce", "train_tokenizer", job.path]
        subprocess.run(command, env=os.environ | {"TOKENONCE_THREADS": threads}, cwd=job.path.parent, check=True)
        assert store.finished("tokenizer", threads)["files"] == wanted


@pytest.mark.parametrize("one_document", [False, True])
def test_the_sample_is_bounded_and_follows_its_seed(job, store, one_document):
    pieces = pieces_of(store, [" ".join(prose(400))] if one_document else prose(400))
    samples = [list(train_tokenizer.sample(store, pieces, 30000, seed, job.progress)) for seed in (0, 0, 1)]
    assert samples[0] == samples[1] != samples[2]
    assert all(25000 < len("".join(sample).encode()) <= 30000 for sample in samples)
    assert len(list(train_tokenizer.sample(store, pieces, 1, 0, job.progress))) == 1


@given(st.text("a é日😀", max_size=12), st.integers(0, 3000))
def test_passages_are_short_whole_characters_and_lose_nothing(unit, repeats):
    passages = list(train_tokenizer._passages((unit * repeats).encode()))
    assert "".join(passage.decode() for passage in passages) == unit * repeats
    assert all(0 < len(passage) <= train_tokenizer.PASSAGE_BYTES for passage in passages)


def test_too_little_text_gives_a_notice_and_none_an_error(job, capsys):
    size = train(job, ["a few words"], vocab_size=5000)["vocab_size"]
    assert f"gives only {size} tokens of the 5,000 asked for" in capsys.readouterr().err
    with pytest.raises(UserError, match="no text"):
        train(job, [""])
