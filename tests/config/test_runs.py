import json

import pytest

from tokenonce.config.errors import UserError
from tokenonce.config.lineage import dataset_of, last_training, objective_of
from tokenonce.config.load import load

DATA = {
    "sources": {"s": {"path": "s.txt"}},
    "tokenizers": {"t": {"path": "t"}},
    "datasets": {"main": {"sources": ["s"], "tokenizer": "t"}},
}
NEW = {"dataset": "main", "model": {"type": "gpt2"}, "train": {"steps": 1}}


@pytest.fixture
def runs_of(tmp_path):
    def runs_of(**runs):
        (tmp_path / "mine.yaml").write_text(json.dumps({**DATA, "runs": runs}))
        return load([tmp_path / "mine.yaml"], {})[0].runs

    return runs_of


def test_a_sweep_makes_a_readably_named_run_for_each_combination(runs_of):
    sweep = {"train.learning_rate": [1e-3, "3e-4"], "model.config.n_layer": [2, 4]}
    runs = runs_of(a={**NEW, "sweep": sweep}, soup={"model": {"average": ["a"]}})
    names = [f"a-learning_rate={rate}-n_layer={layers}" for rate in ("0.001", "3e-4") for layers in (2, 4)]
    assert list(runs) == [*names, "soup"]
    assert [(runs[name].train.learning_rate, runs[name].model.config["n_layer"]) for name in names[1:3]] == [
        (1e-3, 4),
        (3e-4, 2),
    ]
    assert runs["soup"].model.average == tuple(names)


def test_values_that_make_poor_names_are_numbered(runs_of):
    configs = [{"n_layer": layers, "n_embd": 128, "n_head": 4, "attn_pdrop": 0.0} for layers in (2, 4)]
    assert list(runs_of(a={**NEW, "sweep": {"model.config": configs}})) == ["a-config=1", "a-config=2"]


def test_a_run_takes_over_what_it_does_not_say(runs_of):
    runs = runs_of(a={**NEW, "objective": "masked"}, b={"model": {"run": "a"}})
    assert (dataset_of(runs, "b"), objective_of(runs, "b"), last_training(runs, "b")) == (
        "main",
        "masked",
        runs["a"].train,
    )


@pytest.mark.parametrize(("typed", "meant"), [(100, 100), ("2k", 2000), (0, 0), (0.1, 0.1), ("5%", 0.05)])
def test_warmup_is_steps_or_a_share(runs_of, typed, meant):
    assert runs_of(a={**NEW, "train": {"tokens": "2B", "warmup": typed}})["a"].train.warmup == meant


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ({"a": {"model": {"run": "b"}}, "b": {"model": {"average": ["a", "c"]}}, "c": NEW}, "cycle: a -> b -> a"),
        ({"a": {"model": {"run": "a"}}}, "cycle: a -> a"),
        ({"first": NEW, "b": {"model": {"run": "frist"}}}, "no run 'frist'; did you mean 'first'"),
        ({"a": {**NEW, "sweep": {"train.seed": [1, 2]}}, "b": {"model": {"run": "a"}}}, "makes a-seed=1, a-seed=2"),
        ({"a": {**NEW, "sweep": {"train.sead": [1]}}}, "train.sead: unknown key; did you mean 'seed'"),
        ({"a": {**NEW, "sweep": {"train.seed": 1}}}, "a list of values"),
        ({"a": {**NEW, "sweep": {"model.type.x": [1]}}}, "'type' holds no settings"),
        ({"a": {**NEW, "sweep": {"dataset.x": [1]}}}, "datasets.main-x=1.x: unknown key"),
        ({"a": {**NEW, "sweep": {"train.seed": [*range(99)], "train.steps": [*range(99)]}}}, "9,801 runs"),
        ({"a": {**NEW, "sweep": {"train.seed": [1]}}, "a-seed=1": NEW}, "a second run named"),
        ({"a": {**NEW, "dataset": None}}, "needs a `dataset`"),
        ({"a": {**NEW, "train": {"steps": 1, "epochs": 1}}}, "has steps and epochs"),
        ({"a": {**NEW, "train": {"steps": 1, "warmup": 1.5}}}, "a number of steps, or a share"),
        ({"a": {**NEW, "train": {"steps": 1, "mask_probability": 0.3}}}, "only counts with `objective: masked`"),
        ({"a": {**NEW, "model": {"type": "gpt2", "pretrained": "gpt2"}}}, "has type and pretrained"),
        ({"a": {**NEW, "model": {"factory": "mine.py"}}}, "should be module:function"),
        ({"a": {**NEW, "model": {"type": "gpt2", "files": ["x"]}}}, "files: has no meaning"),
    ],
)
def test_mistakes_are_refused_before_any_job(runs_of, runs, message):
    with pytest.raises(UserError, match=message):
        runs_of(**runs)
