"""`trace` and `estimate` on conversations and pairs, against the batches that training really took."""

import json

import pytest
from trace_kit import fed, recording, rows_of, traced
from tuning_kit import Tuning, preference_run, tuning_run, turn

PHRASE = "zebra quay"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Tuning(tmp_path_factory.mktemp("lab"), count=8)
    lab.set_chats([*lab.chats, [turn("user", "Where?"), turn("assistant", f"At the {PHRASE}.")]])
    lab.set_pairs([*lab.pairs, {"prompt": "Where?", "chosen": "Here.", "rejected": f"At the {PHRASE}."}])
    lab.config["datasets"]["mixed"] = lab.config["datasets"]["chat"] | {"sources": {"chat": 0.7, "docs": 0.3}}
    return lab


def take(lab, run):
    with recording() as taken:
        lab.make(a=run)
    return list(map(fed, taken)), [traced(lab, "a", "--step", n + 1)["documents"] for n in range(len(taken))]


def check_phrase(lab, found, file):
    steps = [number for number, step in enumerate(found, 1) if any(PHRASE in seen["text"] for seen in step)]
    [match] = traced(lab, "a", "--text", PHRASE)["matches"]
    assert steps
    assert (match["file"], match["line"], match["steps"]) == (file, 9, steps)


@pytest.mark.parametrize("dataset, packing", [("chat", "packed"), ("chat", "documents"), ("mixed", "packed")])
def test_conversations(lab, dataset, packing):
    rows, found = take(lab, tuning_run(dataset, packing=packing, sequence_length=256))
    assert list(map(rows_of, found)) == rows
    for seen in (seen for step in found for seen in step if seen["source"] == "chat"):
        chat = lab.chats[seen["line"] - 1]
        assert seen["text"] == lab.tokenizer.apply_chat_template(chat, tokenize=False)
        assert [at for at, bit in enumerate(seen["mask"]) if bit] == [at for span in lab.answers(chat) for at in span]
    check_phrase(lab, found, "chat.jsonl")


def test_pairs(lab):
    lab.config["runs"] = {"a": preference_run()}
    lab.configure(lab.config)
    estimated = json.loads(lab.tokenonce("estimate", "--json", "--configfile", "mine.yaml").output)["runs"]["a"]
    rows, found = take(lab, preference_run())
    assert [[seen["ids"] for seen in step] for step in found] == rows
    assert [seen["side"] for seen in found[0]] == ["chosen", "rejected"] * 3
    check_phrase(lab, found, "pairs.jsonl")
    assert "in 3 pairs" in lab.tokenonce("trace", "a", "--step", 1, "--configfile", "mine.yaml").output
    # This tokenizer is so small that it needs about twice the usual tokens.
    assert 1 / 3 < estimated["tokens"] / sum(len(row) for step in rows for row in step) < 1
