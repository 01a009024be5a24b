import json

import pytest
import torch
import transformers
from inprocess import GPT2, TINY, Lab, small_run
from project import END, small_tokenizer_json

from tokenonce.plan.runs.facts import describe


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path, documents=12)


def gpu_jobs(ran):
    return ran["train"], ran["evaluate"]


def test_only_what_is_in_the_key_trains_again(lab):
    assert gpu_jobs(lab.make(a=small_run(), twin=small_run())) == (1, 1)
    assert not lab.make()
    elsewhere = {**small_run(execution={"sharding": "fsdp"}, seed=0), "resources": {"gpus_per_node": 64}}
    assert not lab.make(a=elsewhere)
    assert set(lab.make(renamed=small_run())) == {"publish"}
    with lab.inside():
        before = describe(lab.plan(), "renamed")
        assert gpu_jobs(lab.make(renamed=small_run(seed=1))) == (1, 1)
        after = describe(lab.plan(), "renamed")
    assert {name for name in before if before[name] != after[name]} == {"train.seed"}


def test_training_again_to_the_same_weights_keeps_all_later_work(lab):
    lab.make(a=small_run(), b=small_run({"run": "a"}))
    assert gpu_jobs(lab.make(force=["train"], a=small_run())) == (1, 0)
    assert not (lab.folder / "results/runs/a/log.jsonl").is_symlink()
    assert lab.validation("a") and lab.weights("a")
    assert not lab.make(a=small_run(), b=small_run({"run": "a"}))


def test_an_average_is_the_mean_and_can_be_trained_on(lab):
    stages = {f"seed{seed}": small_run({"run": "first"}, seed=seed) for seed in (1, 2, 3)}
    soups = {"soup": {"model": {"average": list(stages)}}, "more": small_run({"average": list(stages)[::-1]})}
    assert lab.make(first=small_run(), **stages, **soups)["build_model"] == 1
    mean = {name: sum(lab.weights(stage)[name] for stage in stages) / 3 for name in lab.weights("first")}
    torch.testing.assert_close(lab.weights("soup"), mean)
    assert lab.validation("more")["loss"] < lab.validation("soup")["loss"] < lab.validation("first")["loss"]


def test_models_without_training_or_without_data_have_results(lab):
    lab.make(new={"dataset": "main", "model": GPT2})
    assert lab.validation("new")["perplexity"] == pytest.approx(400, rel=0.1)
    lab.run(["cp", "-r", lab.model_folder("new"), "saved"])
    lab.config["datasets"]["all"] = {**lab.config["datasets"]["main"], "validation": 0}
    tuned = {**small_run({"pretrained": "saved", "config": {"resid_pdrop": 0.25}}), "dataset": "all"}
    assert gpu_jobs(lab.make(bare={"model": {"pretrained": "saved"}}, tuned=tuned)) == (1, 0)
    assert lab.result("runs/bare/metrics.json") == lab.result("runs/tuned/metrics.json") == {}
    assert transformers.AutoModelForCausalLM.from_pretrained(lab.model_folder("tuned")).config.resid_pdrop == 0.25
    assert transformers.AutoTokenizer.from_pretrained(lab.model_folder("bare")).eos_token == END


def test_a_vocabulary_past_16_bits_with_distinct_end_and_pad_ids(lab):
    definition = json.loads(small_tokenizer_json())
    ordinary = [token for token in definition["model"]["vocab"] if token != END]
    names = [f"unused{number}" for number in range(100_257 - len(ordinary))] + ordinary
    names += [END, *(f"extra{number}" for number in range(19)), "<|pad|>"]
    definition["model"]["vocab"] = {name: number for number, name in enumerate(names)}
    end = definition["added_tokens"][0]
    definition["added_tokens"] = [{**end, "id": 100_257}, {**end, "id": 100_277, "content": "<|pad|>"}]
    lab.write("tokenizer/tokenizer.json", json.dumps(definition))
    lab.write("tokenizer/tokenizer_config.json", json.dumps({"eos_token": END, "pad_token": "<|pad|>"}))
    olmo = {"type": "olmo2", "config": TINY | {"hidden_size": 8}}
    lab.make(a=small_run(olmo, packing="documents", learning_rate=0.1, weight_decay=0.0, batch_size=8))
    config = transformers.AutoConfig.from_pretrained(lab.model_folder("a"))
    assert (config.vocab_size, config.eos_token_id, config.pad_token_id) == (100_278, 100_257, 100_277)
    assert lab.weights("a")["model.embed_tokens.weight"][100_277].abs().max() == 0
    assert lab.weights("a")["lm_head.weight"].shape[0] == 100_278
    assert lab.validation("a")["loss"] < lab.losses("a")[0] - 1
