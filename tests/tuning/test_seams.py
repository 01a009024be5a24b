"""Where tuning meets the rest: estimates, comparisons, the validation split and the number types."""

import csv
import json
import math

import pytest
import torch
import transformers
from inprocess import GPT2
from tuning_kit import TEMPLATE, conversations, preference_run, tuning_run, turn

from tokenonce.config.errors import UserError
from tokenonce.model.scorer import Scorer
from tokenonce.plan.report import report_view
from tokenonce.workflow.scores import _in_words


def test_a_new_model_is_estimated_before_its_tokenizer_has_got_its_template(lab):
    lab.config["tokenizers"]["base"]["chat_template"] = str(lab.write("own.jinja", TEMPLATE))
    lab.configure(lab.config | {"runs": {"a": tuning_run() | {"model": GPT2}}})
    found = json.loads(lab.tokenonce("estimate", "--json", "--configfile", "mine.yaml").output)
    assert found["runs"]["a"]["parameters"] > 32 * len(lab.tokenizer)


def test_preferences_are_learnt_without_the_dropout_that_a_layer_applies_itself(lab):
    sizes = {"hidden_size": 16, "ffn_dim": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.OPTConfig(vocab_size=len(lab.tokenizer), dropout=0.3, layerdrop=0.3, init_std=0.2, **sizes)
    transformers.OPTForCausalLM(config).save_pretrained(lab.folder / "base")
    lab.make(a=preference_run(steps=1, execution={"activation_checkpointing": True}))
    assert lab.log("a")[0]["reward_chosen"] == pytest.approx(0, abs=1e-5)


def test_the_reference_holds_its_matrices_in_the_type_that_lora_does(lab, monkeypatch):
    held, token_scores = set(), Scorer.token_scores

    def watched(scorer, *arguments, **options):
        held.add((scorer.model.model.layers[0].mlp.up_proj.weight.dtype, scorer.model.model.norm.weight.dtype))
        return token_scores(scorer, *arguments, **options)

    lab.make(until="reference", a=preference_run(steps=1, precision="bf16", model={"lora": {}}))
    monkeypatch.setattr(Scorer, "token_scores", watched)
    lab.make()
    assert held == {(torch.bfloat16, torch.float32)}
    assert lab.losses("a")[0] == pytest.approx(math.log(2), abs=1e-3)


def test_only_losses_of_one_measure_are_compared_and_a_default_beta_is_shown(lab):
    for dataset in lab.config["datasets"].values():
        dataset["validation"] = 0.3
    lab.config["comparisons"] = {"beta": {"runs": "dpo"}, "loss_on": {"runs": "sft"}}
    lab.config["runs"] = {
        "dpo": preference_run(steps=1) | {"sweep": {"train.beta": [0.1, 0.5]}},
        "sft": tuning_run(steps=1) | {"sweep": {"train.loss_on": ["assistant", "all"]}},
    }
    lab.settle()
    folder = lab.folder / "results/comparisons"
    rows = list(csv.DictReader((folder / "beta/table.csv").read_text().splitlines()))
    assert [(row["variant"], row["metric"]) for row in rows] == [
        (beta, "validation.reward_accuracy") for beta in ("0.1", "0.5")
    ]
    assert "'all' is left out of validation.loss" in (folder / "loss_on/notes.txt").read_text()
    assert lab.result("runs/dpo-beta=0.1/settings.json")["train"]["beta"] == 0.1
    assert _in_words(lab.validation("dpo-beta=0.1"), with_precision=False).startswith("reward_accuracy 0.")
    assert "Tokens an example: min" in lab.tokenonce("inspect", "pairs", "--configfile", "mine.yaml").output


def test_held_out_conversations_that_cannot_be_scored_are_counted(lab):
    held = [*conversations(2, seed=2), [turn("user", "word " * 200), turn("assistant", "Yes.")], [turn("user", "Hi?")]]
    lab.write("held.jsonl", "".join(json.dumps({"messages": chat}) + "\n" for chat in held))
    lab.config["sources"]["held"] = {"path": "held.jsonl", "messages": "messages"}
    lab.config["datasets"]["chat"]["validation"] = {"sources": ["held"]}
    lab.make(until="train", a=tuning_run())
    said = "2 of the 4 held-out conversations of 'held' are not scored: in 1, the answer starts beyond the 192 tokens"
    assert any(said in notice and "in 1, the mask is empty" in notice for notice in lab.notices)


def test_a_template_that_stops_a_turn_only_with_the_next_is_refused_with_the_cure_that_works(lab):
    template = "{% for m in messages %}{{ '<|start|>' if m.role == 'assistant' else '<|stop|>' }}{{ m.content }}"
    lab.write("next.jinja", template + "{% endfor %}{% if add_generation_prompt %}<|start|>{% endif %}")
    lab.config["tokenizers"]["base"]["chat_template"] = "next.jinja"
    lab.set_chats(chat[:2] for chat in lab.chats)
    with pytest.raises(UserError, match="`complete_turns: true`"):
        lab.make(a=tuning_run())
    lab.config["tokenizers"]["base"]["complete_turns"] = True
    assert lab.make(until="train")


def test_the_reference_can_be_forced_and_status_knows_an_edited_template(lab):
    lab.config["tokenizers"]["base"]["chat_template"] = str(lab.write("own.jinja", TEMPLATE))
    lab.make(a=preference_run(steps=1))
    assert lab.make(force=["reference"]) == {"reference": 1}
    lab.write("own.jinja", TEMPLATE + " ")
    said = lab.tokenonce("status", "--configfile", "mine.yaml").output
    assert "tokenizer `base`: chat_template" in said.partition("run `a`")[2]


def test_the_reports_costs_count_the_reference_and_the_snapshots_whatever_else_is_asked_for(lab):
    lab.config["runs"] = {"a": preference_run(steps=2) | {"snapshots": {"at": [1]}}}
    lab.settle()
    with lab.inside():
        work = report_view(lab.plan())["work"]
    counts = {kind: sum(sums[0] for sums in work[kind].values()) for kind in ("reference", "run")}
    assert counts == {"reference": len(lab.made("reference")), "run": 2}
