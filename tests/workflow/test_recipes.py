"""The recipes of config/examples, made small, in one config."""

import json
import math

import pytest
import torch
import transformers
from inprocess import TINY, Lab
from project import CHECKOUT, END, prose, small_tokenizer_json
from ruamel.yaml import YAML

SECONDS = ["second-seed=1", "second-seed=2"]
SWEPT = ["small-learning_rate=0.001-n_layer=1", "small-learning_rate=0.003-n_layer=1"]


def example(name, **runs):
    """An example's config, with only these runs, and these changes to their `train`."""
    config = json.loads(json.dumps(YAML(typ="safe").load(CHECKOUT / "config" / "examples" / f"{name}.yaml")))
    config["runs"] = {run: config["runs"][run] for run in runs}
    for run, train in runs.items():
        if train:
            config["runs"][run]["train"] |= {"sequence_length": 32, **train}
    for tokenizer in config["tokenizers"].values():
        tokenizer.get("train", {}).update(vocab_size=400)
    for source_name, source in config["sources"].items():
        if source.pop("url", None):
            source["path"] = f"{source_name}.jsonl"
    return config


def joined(**configs):
    """One config, in which each example's tokenizers and datasets have its name in front."""
    whole = {"sources": {}, "tokenizers": {}, "datasets": {}, "runs": {}}
    for prefix, config in configs.items():
        whole["sources"] |= config["sources"]
        whole["tokenizers"] |= {f"{prefix}.{name}": each for name, each in config["tokenizers"].items()}
        for name, dataset in config["datasets"].items():
            whole["datasets"][f"{prefix}.{name}"] = {**dataset, "tokenizer": f"{prefix}.{dataset['tokenizer']}"}
        for name, run in config["runs"].items():
            whole["runs"][name] = run | ({"dataset": f"{prefix}.{run['dataset']}"} if "dataset" in run else {})
    return whole


def write_own_model(lab):
    """A TorchScript file, and a tokenizer folder as `wget` leaves it."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(400, 16), torch.nn.Dropout(0.1), torch.nn.Linear(16, 400))
    torch.jit.script(model).save(lab.folder / "model.pt")
    bpe = json.loads(small_tokenizer_json())["model"]
    lab.write("tokenizer/vocab.json", json.dumps(bpe["vocab"]))
    lab.write("tokenizer/merges.txt", "".join(f"{left} {right}\n" for left, right in bpe["merges"]))
    lab.write("tokenizer/tokenizer_config.json", '{"model_max_length": 1024}')
    lab.write("data/dialogues.txt", "\n\n".join(f"A: {text[:60]}?\nB: {text[60:150]}." for text in prose(100, 3)))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("recipes"))
    lab.write_jsonl("library.jsonl", prose(60, 1))
    lab.write_jsonl("manual.jsonl", [text.upper() for text in prose(100, 2)])
    lab.write("data/corpus.txt", "\n".join(text[:100] for text in prose(400)))
    write_own_model(lab)
    lab.config = joined(
        roberta=example("roberta", roberta={"steps": 100, "batch_size": 16, "learning_rate": 1e-2}),
        stages=example("second-stage", first={"steps": 30}, before={}, second={"steps": 20}, soup={}),
        mixture=example("mixture", mixed={"tokens": "5k"}),
        own=example("own-model", tuned={"learning_rate": 1e-2}),
        sweep=example("sweep", small={"steps": 10}),
        packing=example("packing", isolated={"steps": 10}),
    )
    runs, datasets = lab.config["runs"], lab.config["datasets"]
    runs["roberta"] |= {
        "resources": {},
        "model": {"type": "roberta", "config": runs["roberta"]["model"]["config"] | TINY},
    }
    runs["second"]["sweep"]["train.seed"].pop()
    runs["small"]["sweep"]["model.config.n_layer"].pop()
    datasets["roberta.main"]["validation"] = 0.2
    lab.first_jobs = lab.make()
    return lab


def test_each_run_is_trained_once_and_then_nothing_is_left_to_do(lab):
    assert (lab.first_jobs["train"], lab.first_jobs["build_model"]) == (9, 1)
    assert not lab.make()


def test_roberta_learns_and_fills_masks(lab):
    assert lab.validation("roberta")["loss"] < math.log(400) - 0.8
    fill = transformers.pipeline("fill-mask", str(lab.model_folder("roberta")), device="cpu")
    assert fill.model.config.max_position_embeddings == 34
    guesses = fill("The value of<mask> object")
    assert guesses[0]["score"] > 5 / 400 and guesses[0]["sequence"].startswith("The value of")


def test_the_second_stages_and_their_average_beat_the_first(lab):
    for name in (*SECONDS, "soup"):
        assert lab.validation(name)["loss"] < lab.validation("before")["loss"] - 0.1
    rates = [line["learning_rate"] for line in lab.log(SECONDS[0])]
    assert rates == pytest.approx([3e-3, 3e-3 * 10 / 19, 0])
    assert lab.losses(SECONDS[0]) != lab.losses(SECONDS[1])


def test_a_mixture_reports_its_repeats_and_its_loss_by_source(lab):
    assert any(notice.startswith("run 'mixed': ") and "repeats: library 0." in notice for notice in lab.notices)
    assert set(lab.validation("mixed")["sources"]) == {"library", "manual"}


def test_a_torchscript_file_is_tuned_and_takes_its_weights_back(lab):
    assert lab.validation("tuned")["loss"] < lab.losses("tuned")[0] - 0.5
    model = torch.jit.load(lab.folder / "model.pt")
    assert not torch.equal(model.state_dict()["0.weight"], lab.weights("tuned")["0.weight"])
    model.load_state_dict(lab.weights("tuned"))
    assert transformers.AutoTokenizer.from_pretrained(lab.model_folder("tuned")).eos_token == END


def test_a_sweeps_runs_differ_as_their_names_say(lab):
    assert [lab.log(name)[0]["learning_rate"] for name in SWEPT] == [1e-3, 3e-3]


def test_isolated_packing_learns(lab):
    assert lab.losses("isolated")[-1] < lab.losses("isolated")[0] - 0.3


def test_the_fine_tune_beats_its_baseline(tmp_path):
    """A small model in a folder stands in for GPT-2."""
    lab = Lab(tmp_path)
    lab.write("data/input.txt", "\n\n".join(prose(100)))
    config = transformers.GPT2Config(vocab_size=400, n_layer=1, n_embd=32, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path / "tokenizer")
    lab.config = example("finetune-gpt2", tuned={"learning_rate": 3e-3}, baseline={})
    lab.config["tokenizers"]["gpt2"] = {"path": "tokenizer"}
    for run in lab.config["runs"].values():
        run["model"]["pretrained"] = "tokenizer"
    lab.make()
    assert lab.validation("tuned")["loss"] < lab.validation("baseline")["loss"] - 0.1
