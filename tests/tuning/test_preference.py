import json
import math

import pytest
import torch
from tuning_kit import Tuning, preference_run, tuning_run, turn

from tokenonce.config.errors import UserError


def rewards(lab, folder, pairs, beta, reference="base"):
    def log_probability(model, pair, side):
        chat = pair["prompt"] + pair[side]
        return -lab.token_losses(model, chat, lab.answers(chat)[-1]).sum().item()

    tuned, start = lab.load(folder), lab.load(reference)
    return beta * torch.tensor(
        [
            [log_probability(tuned, p, side) - log_probability(start, p, side) for p in pairs]
            for side in ("chosen", "rejected")
        ]
    )


def test_the_loss_and_the_rewards_are_those_of_the_paper_in_training_and_validation(tmp_path):
    lab = Tuning(tmp_path, count=12, attention_dropout=0.3)
    lab.config["datasets"]["pairs"]["validation"] = 0.3
    lab.settle("datasets/pairs/manifest.json")
    held = lab.documents("pairs", "validation")
    held_out = [pair for pair in lab.pairs if lab.ids(pair["prompt"] + pair["chosen"]) in held]
    trained = [pair for pair in lab.pairs if pair not in held_out]
    run = preference_run(
        steps=3, batch_size=len(trained), beta=0.3, execution={"micro_batch_size": 4, "evaluate_every": 3}
    )
    lab.make(a=run | {"snapshots": {"at": [2]}})
    first, _, last = lab.log("a")
    assert (first["loss"], first["reward_margin"]) == pytest.approx((math.log(2), 0), abs=1e-5)
    logged = {name.removeprefix("validation_"): value for name, value in last.items() if "validation_" in name}
    final = lab.validation("a") | {"loss": lab.validation("a")["preference_loss"]}
    for found, folder, pairs in [
        (last, "steps/2/model", trained),
        (logged, "model", held_out),
        (final, "model", held_out),
    ]:
        chosen, rejected = rewards(lab, f"results/runs/a/{folder}", pairs, 0.3)
        expected = {
            "loss": -torch.nn.functional.logsigmoid(chosen - rejected),
            "reward_margin": chosen - rejected,
            "reward_accuracy": (chosen > rejected).float(),
            "reward_chosen": chosen,
        }
        assert [found[name] for name in expected] == pytest.approx(
            [v.mean().item() for v in expected.values()], abs=5e-5
        )
    assert last["loss"] < 0.6 and final["pairs"] == len(held_out)


def test_the_reference_is_computed_once_for_a_sweep_and_a_selection_and_again_only_for_an_edit(lab):
    lab.make(a=preference_run(steps=1) | {"sweep": {"train.beta": [0.1, 0.5]}})
    shards = lab.items["reference"]
    assert (lab.ran["reference"], lab.ran["train"]) == (1, 2) and shards > 2
    lab.config["datasets"]["pairs"]["validation"] = 0.2
    assert "reference" not in lab.make(a=preference_run(steps=1, learning_rate=1e-4, seed=1))
    lab.pairs[0]["chosen"][0]["content"] += "!"
    lab.set_pairs(lab.pairs)
    lab.make()
    assert 0 < lab.items["reference"] < shards


def test_a_chain_measures_against_its_start_and_a_branch_against_the_same(lab):
    dpo = preference_run(steps=4, schedule="constant") | {"model": {"run": "sft"}}
    branch = {"model": {"run": "dpo", "step": 2}, "train": {"continue": True}, "execution": {"log_every": 1}}
    again = tuning_run(steps=1) | {"model": {"run": "dpo"}}
    lab.make(sft=tuning_run(steps=2), dpo=dpo, branch=branch, again=again)
    assert lab.losses("dpo")[0] == pytest.approx(math.log(2), abs=1e-5)
    assert lab.losses("branch") == lab.losses("dpo")[2:] and lab.ran["reference"] == 1
    assert "reward_margin" not in lab.log("again")[0]
    found = json.loads(lab.tokenonce("trace", "dpo", "--step", 1, "--json", "--configfile", "mine.yaml").output)
    assert len({document["line"] for document in found["documents"]}) == 3


def test_a_pair_that_leaves_a_side_nothing_is_left_out_and_without_preference_only_the_chosen_is_learnt(lab):
    long = {
        "prompt": [turn("user", "word " * 200)],
        "chosen": [turn("assistant", "a")],
        "rejected": [turn("assistant", "b")],
    }
    lab.set_pairs([*lab.pairs[:4], long])
    lab.make(
        a=preference_run(steps=None, epochs=1, batch_size=2),
        b=tuning_run("pairs", steps=1, batch_size=4, packing="documents"),
    )
    assert len(lab.log("a")) == 2 and any("1 of the 5 pairs of 'pairs' are longer" in notice for notice in lab.notices)
    assert lab.log("b")[0]["trained_tokens"] == sum(
        len(lab.answers(p["prompt"] + p["chosen"])[-1]) for p in lab.pairs[:4]
    )


@pytest.mark.parametrize(
    "change, message",
    [
        ({"dataset": "chat"}, "needs pairs, and the source 'chat' has no `chosen`"),
        ({"model": {"type": "llama"}}, "tunes a model that has learnt already"),
        ({"model": {"run": "sft"}, "train": {"steps": 1, "continue": True}}, "needs the objective of 'sft', causal"),
        ({"train": None}, "goes with `train`"),
        ({"train": {"steps": 1, "loss_on": "all"}}, "has no meaning with `objective: preference`"),
        ({"train": {"steps": 1, "beta": 0}}, "should be above 0"),
    ],
)
def test_mistakes_are_named(lab, change, message):
    with pytest.raises(UserError, match=message):
        lab.make(a=preference_run() | change, sft=tuning_run())
