import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tuning_kit import conversations, tuning_run, turn

import tokenonce
from tokenonce.config.errors import UserError
from tokenonce.model.batches import packs
from tokenonce.model.batches.packs import best_fit
from tokenonce.stages.train.learner import Learner


@given(st.integers(1, 40).flatmap(lambda n: st.tuples(st.just(n), st.lists(st.integers(1, n), min_size=1))))
def test_best_fit_overfills_nothing_and_leaves_no_two_sequences_that_would_fit_in_one(case):
    length, sizes = case
    filled = sorted(np.bincount(best_fit(np.array(sizes, np.uint32), length).astype(int), sizes))
    assert filled[0] > 0 and filled[-1] <= length
    assert len(filled) == 1 or filled[0] + filled[1] > length


def examples_in(batch):
    real = np.ones_like(batch.ids, bool) if batch.real is None else batch.real
    for row, ids in enumerate(batch.ids):
        starts = [] if batch.positions is None else np.flatnonzero(batch.positions[row][real[row]] == 0)[1:]
        yield from (part.tolist() for part in np.split(ids[real[row]], starts))


@pytest.fixture
def taken(monkeypatch):
    """The examples of each step."""
    steps, step = [], Learner.step

    def watched(learner, number, batches, rate):
        steps.append([ids for batch in batches for ids in examples_in(batch)])
        return step(learner, number, batches, rate)

    monkeypatch.setattr(Learner, "step", watched)
    return steps


@pytest.mark.parametrize(
    "train, execution",
    [({}, {}), ({"packing": "documents"}, {"micro_batch_size": 2}), ({"loss_on": "all"}, {"micro_batch_size": 1})],
)
def test_the_loss_is_the_mean_over_the_trained_tokens_of_conversations_that_stand_alone(lab, taken, train, execution):
    lab.make(a=tuning_run(execution=execution, steps=1, **train))
    model, by_ids = lab.load(), {tuple(lab.ids(chat)): chat for chat in lab.chats}
    losses = []
    for ids in taken[0]:
        answers = [range(1, len(ids))] if "loss_on" in train else lab.answers(by_ids[tuple(ids)])
        losses.append(lab.token_losses(model, by_ids[tuple(ids)], [place for span in answers for place in span]))
    assert (len(losses) == 3) == ("packing" in train)
    assert lab.losses("a") == pytest.approx([torch.cat(losses).mean().item()], abs=1e-5)
    assert lab.log("a")[0]["trained_tokens"] == sum(map(len, losses))


@pytest.mark.parametrize("window", [5, 1000])
def test_an_epoch_takes_each_conversation_once_and_trace_knows_when(lab, taken, window, monkeypatch):
    monkeypatch.setattr(packs, "WINDOW", window)
    lab.make(a=tuning_run(steps=None, epochs=1, batch_size=1))
    assert sorted(ids for step in taken for ids in step) == sorted(map(lab.ids, lab.chats))
    for number in (1, len(taken)):
        found = json.loads(lab.tokenonce("trace", "a", "--step", number, "--json", "--configfile", "mine.yaml").output)
        assert [lab.ids(lab.chats[document["line"] - 1]) for document in found["documents"]] == taken[number - 1]
    text = max((message["content"] for message in lab.chats[3]), key=len)
    found = json.loads(lab.tokenonce("trace", "a", "--text", text, "--json", "--configfile", "mine.yaml").output)
    assert [(match["line"], match["steps"]) for match in found["matches"]] == [
        (4, [1 + next(number for number, step in enumerate(taken) if lab.ids(lab.chats[3]) in step)])
    ]


@pytest.mark.parametrize("sources", [["chat", "docs"], {"chat": 0.5, "docs": 0.5}])
@pytest.mark.parametrize("packing", ["packed", "documents"])
def test_conversations_mix_with_plain_text_and_a_users_loop_gets_the_same(lab, sources, packing):
    lab.config["datasets"]["chat"] |= {"sources": sources, "validation": 0.2}
    lab.make(a=tuning_run(steps=1, batch_size=8, packing=packing))
    lab.settle("datasets/chat/manifest.json")
    sequences = tokenonce.open_dataset(lab.folder / "results/datasets/chat").sequences(192, packing=packing)
    batch = next(iter(torch.utils.data.DataLoader(sequences, 8)))
    is_chat = (batch["input_ids"] == lab.tokenizer.convert_tokens_to_ids("<|stop|>")).any(1)
    assert 0 < is_chat.sum() < 8
    # The loop lacks only the last target of each sequence of plain text.
    assert 0 <= lab.log("a")[0]["trained_tokens"] - (batch["labels"] != -100).sum() <= (~is_chat).sum()
    assert lab.load()(**batch, use_cache=False).loss.item() == pytest.approx(lab.losses("a")[0], abs=0.01)
    by_source = lab.validation("a")["sources"]
    assert "bits_per_byte" not in lab.validation("a") | by_source["chat"] and by_source["docs"]["loss"]


def test_validation_scores_the_trained_tokens_whatever_the_packing(lab):
    lab.config["datasets"]["chat"]["validation"] = 0.3
    lab.make(
        a=tuning_run(steps=2, execution={"evaluate_every": 2}),
        base={"model": {"pretrained": "base"}, "dataset": "chat"},
    )
    lab.settle("datasets/chat/manifest.json")
    held_out = [chat for chat in lab.chats if lab.ids(chat) in lab.documents("chat", "validation")]
    for name, folder in {"a": "results/runs/a/model", "base": "base"}.items():
        places = ([place for span in lab.answers(chat) for place in span] for chat in held_out)
        losses = torch.cat([lab.token_losses(lab.load(folder), *pair) for pair in zip(held_out, places, strict=True)])
        assert lab.validation(name)["loss"] == pytest.approx(losses.mean().item(), abs=1e-5)
        assert lab.validation(name)["tokens"] == len(losses)
    assert lab.log("a")[-1]["validation_loss"] == pytest.approx(lab.validation("a")["loss"], abs=1e-5)


def test_long_and_unanswered_conversations_are_counted_and_never_cut_to_nothing(lab, taken):
    long, short = "word " * 200, conversations(6)
    cut = [turn("user", "Go on."), turn("assistant", long)]
    lab.set_chats([*short, cut, [turn("user", long), turn("assistant", "Yes.")], [turn("user", "Hello?")]])
    lab.make(a=tuning_run(steps=None, epochs=1, batch_size=1))
    assert sorted(ids for step in taken for ids in step) == sorted([*map(lab.ids, short), lab.ids(cut)[:192]])
    said = "\n".join(lab.notices)
    assert "the mask is empty in 1 of the 9 conversations of 'chat'" in said
    assert "2 of the 9 conversations of 'chat' are longer than 192 tokens: 1 lose their end" in said
    assert "1 are left out" in said


@pytest.mark.parametrize(
    "fault, message",
    [
        ("no answers", "the mask is empty in all of the 2 conversations"),
        ("long prompts", "the answer starts beyond the 4 tokens of a sequence"),
        ("no stop", "no answer of 'chat' ends in a stop token"),
        ("no isolation", "cannot keep packed documents apart"),
        ("masked", "'masked' cannot learn from the conversations"),
        ("beta", "only counts with `objective: preference`"),
    ],
)
def test_faults_are_refused_before_training(lab, fault, message):
    run = tuning_run(**{"long prompts": {"sequence_length": 4}, "beta": {"beta": 0.2}}.get(fault, {}))
    if fault == "no answers":
        lab.set_chats([[turn("user", "Hello?")], [turn("user", "Anyone?")]])
    elif fault == "no stop":
        template = "{% for m in messages %}{{ m.role }}:\n{{ m.content }}\n{% endfor %}"
        lab.write("plain.jinja", template + "{% if add_generation_prompt %}assistant:\n{% endif %}")
        lab.config["tokenizers"]["base"]["chat_template"] = "plain.jinja"
    elif fault == "no isolation":
        run["model"] = {"type": "rwkv", "config": {"hidden_size": 8, "num_hidden_layers": 2}}
    elif fault == "masked":
        run["objective"] = "masked"
    with pytest.raises(UserError, match=message):
        lab.make(a=run)
    assert "train" not in getattr(lab, "ran", ())
