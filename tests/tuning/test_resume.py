"""Each kind of tuning resumes exactly, and gives on two ranks what it gives on one."""

import os
import signal

import pytest
import torch
from tuning_kit import Tuning, preference_run, tuning_run

from tokenonce.stages.train.learner import Learner

LORA = {"lora": {"rank": 4, "alpha": 8, "targets": ["q_proj", "v_proj"]}}
RUNS = {
    "padded": tuning_run(packing="documents"),
    "packed": tuning_run(),
    "lora": tuning_run(model=LORA),
    "dpo": preference_run(),
    "dpo-lora": preference_run(model=LORA),
}
FIGURES = ("loss", "trained_tokens", "gradient_norm", "reward_margin")


def figures(lab, name):
    return [line.get(figure, 0) for line in lab.log(name) for figure in FIGURES]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    lab = Tuning(tmp_path_factory.mktemp("alone"))
    lab.make(**RUNS)
    return lab


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_resumes_exactly(lab, alone, name, monkeypatch):
    take_step = Learner.step

    def interrupted(learner, number, *arguments):
        if number == 2:
            os.kill(os.getpid(), signal.SIGUSR2)
        return take_step(learner, number, *arguments)

    monkeypatch.setattr(Learner, "step", interrupted)
    with pytest.raises(SystemExit, match="75"):
        lab.make(**{name: RUNS[name]})
    lab.make()
    assert figures(lab, name) == figures(alone, name)
    torch.testing.assert_close(lab.weights(name), alone.weights(name), atol=0, rtol=0)


@pytest.mark.parametrize(
    "name, sharding", [("padded", "none"), ("packed", "fsdp"), ("dpo", "fsdp"), ("dpo-lora", "none")]
)
def test_two_ranks_agree_with_one(lab, alone, name, sharding):
    """With a batch of three, one rank has a micro-batch that only fills."""
    execution = {"log_every": 1, "sharding": sharding, "micro_batch_size": 1}
    run = RUNS[name] | {"execution": execution, "resources": {"gpus_per_node": 2}}
    if name == "dpo-lora":  # its reference is the other's, which two ranks compute there
        lab.make(until="train", dpo=RUNS["dpo"])
    lab.make(**{name: run})
    assert {line["ranks"] for line in lab.log(name)} == {2}
    assert figures(lab, name) == pytest.approx(figures(alone, name), abs=2e-5, rel=1e-4)
    torch.testing.assert_close(lab.weights(name), alone.weights(name), atol=1e-3, rtol=0)
