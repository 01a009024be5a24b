"""Sharded runs on up to four gloo ranks. Each start is forked from one process, which has paid for the imports."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers
from inprocess import TINY, Lab, small_run

from tokenonce.model.origin import ADAPTER
from tokenonce.store import Store
from tokenonce.store.files import read_json, write_json

STEPS = 4
# Three experts and five rows are divided evenly neither by two ranks nor by four.
MIXTRAL = {"type": "mixtral", "config": TINY | {"num_key_value_heads": 1, "num_local_experts": 3}}
SETTINGS = {"steps": STEPS, "batch_size": 5, "sequence_length": 16, "learning_rate": 1e-3, "eps": 1e-4}
HSDP = {"sharding": "hsdp", "shard_size": 2, "micro_batch_size": 1}
FSDP = {"sharding": "fsdp", "micro_batch_size": 1}
OWN_MODULE = """
import torch
from torch import nn

class Tied(nn.Module):
    def __init__(self, vocab_size):
        super().__init__()
        self.embed, self.head = nn.Embedding(vocab_size, 6), nn.Linear(6, vocab_size)
        self.layers = nn.ModuleList([nn.Linear(6, 6), nn.Linear(6, 6)])
        self.head.weight = self.embed.weight
        self.register_buffer("gain", torch.rand(()))
        self.register_buffer("calls", torch.zeros(1, dtype=torch.long))

    def forward(self, ids):
        self.calls += int(self.training)
        hidden = self.embed(ids) * self.gain
        for layer in self.layers:
            hidden = layer(hidden).tanh()
        return self.head(hidden)

def scripted(vocab_size):
    return torch.jit.script(Tied(vocab_size))
"""
STOP_AT_STEP_2 = """
def step(learner, number, *arguments, take_step=Learner.step):
    if number == 2 and learner.ranks.leads:
        os.kill(os.getpid(), signal.SIGUSR2)
    return take_step(learner, number, *arguments)
Learner.step = step
"""
COUNT_EXCHANGES = """
from torch.distributed.fsdp._fully_shard import _fsdp_param_group as group
def exchange(*arguments, reduce=group.foreach_reduce, **options):
    print("exchange", flush=True)
    return reduce(*arguments, **options)
def accumulating(placed, last, inner=Placed.accumulating):
    placed.holds_gradients = {holds}
    return inner(placed, last)
group.foreach_reduce, Placed.accumulating = exchange, accumulating
"""
FULL_DISK_ON_RANK_1 = """
def sync(path):
    raise OSError(28, "No space left on device")
if os.environ["RANK"] == "1":
    checkpoint.sync = sync
"""
SHOW_SHARES = """
def step(learner, *arguments, take_step=Learner.step):
    for name, weight in learner.scorer.named_parameters():
        os.write(1, f"holds {name} {weight.to_local().numel()} {shard_elements(weight.shape, 4)}\\n".encode())
    return take_step(learner, *arguments)
Learner.step = step
"""


class Run:
    """A planned run under a key of its own, to be started in any layout."""

    def __init__(self, starter, job, **changes):
        self.starter, self.job, self.key = starter, read_json(job), uuid.uuid4().hex * 2
        self.item = self.job["items"][0] | {"key": self.key} | changes
        self.path, self.store = job.with_name(f"{self.key}.json"), Store(Path(self.job["store"]))

    def start(self, ranks, execution=None, code="", status=0):
        item = self.item | {"execution": {"log_every": 1, "evaluate_every": 2, **(execution or {})}}
        write_json(self.path, self.job | {"items": [item]})
        print(json.dumps([str(self.path), ranks, code]), file=self.starter.stdin, flush=True)
        found = int(self.starter.stdout.readline())
        self.output = self.path.with_suffix(".output").read_text()
        assert found == status, self.output
        return self

    def stop(self, ranks, execution=None):
        return self.start(ranks, execution, STOP_AT_STEP_2, status=75)

    def files(self):
        return {name: file for name, file in self.store.record("run", self.key)["files"].items() if name != "log.jsonl"}

    def folder(self):
        return self.store.path(self.files()["model.safetensors"]).parent

    def figures(self):
        lines = map(json.loads, (self.store.root / "runs" / self.key / "log.jsonl").read_text().splitlines())
        return [line.get(name, 0) for line in lines for name in ("step", "loss", "gradient_norm", "validation_loss")]

    def assert_agrees(self, other):
        assert self.figures() == pytest.approx(other.figures(), rel=1e-4)
        weights = [safetensors.torch.load_file(run.folder() / "model.safetensors") for run in (self, other)]
        torch.testing.assert_close(*weights, atol=1e-5, rtol=0)


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """Plans a run, and gives a function that makes copies of it."""
    lab = Lab(tmp_path_factory.mktemp("shards"), documents=12)
    lab.write("own.py", OWN_MODULE)
    path = os.pathsep.join(sys.path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, __file__], cwd=lab.folder, env=lab.env | {"PYTHONPATH": path}, **pipes
    ) as starter:

        def plan(model, **train):
            job = lab.folder / lab.make(until="train", a=small_run(model, **SETTINGS, **train))
            return lambda **changes: Run(starter, job, **changes)

        yield plan


@pytest.fixture(scope="module")
def mixtral(planned):
    return planned(MIXTRAL)


@pytest.fixture(scope="module")
def alone(mixtral):
    return mixtral().start(1)


@pytest.fixture(scope="module")
def adapted(mixtral, alone):
    """Copies of a run with LoRA, whose rank two ranks cannot divide evenly."""
    origin = {name: alone.item["model"][name] for name in ("objective", "tokenizer")}
    origin |= {"config": {}, "weights": alone.files(), "lora": {"rank": 3, "train_whole": ["norm"]}}
    return lambda **changes: mixtral(model=origin, **changes)


@pytest.fixture(scope="module")
def adapted_alone(adapted):
    return adapted().start(1)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_hsdp_agrees_with_one_process_and_resumes_exactly(planned, optimizer):
    new = planned(MIXTRAL, optimizer=optimizer)
    unbroken = new().start(4, HSDP | {"checkpoint_every": 1})
    unbroken.assert_agrees(new().start(1))
    resumed = new().stop(4, HSDP).start(4, HSDP)
    assert "resuming from the checkpoint at step 2" in resumed.output + resumed.path.with_suffix(".events").read_text()
    assert (resumed.files(), resumed.figures()) == (unbroken.files(), unbroken.figures())


def test_a_checkpoint_serves_another_layout_and_the_model_opens(mixtral, alone):
    run = mixtral().stop(4, HSDP).start(3, FSDP)
    run.assert_agrees(alone)
    _, report = transformers.AutoModelForCausalLM.from_pretrained(run.folder(), output_loading_info=True)
    assert not any(report.values())


def test_stored_weights_reach_their_shards_and_experts_are_divided_evenly(mixtral, alone):
    origin = {name: alone.item["model"][name] for name in ("objective", "tokenizer")}
    origin |= {"config": {}, "weights": alone.files()}
    sharded = mixtral(model=origin).start(4, FSDP, SHOW_SHARES)
    sharded.assert_agrees(mixtral(model=origin).start(1))
    assert sharded.figures()[1] < alone.figures()[1]
    shares = [line.split()[1:] for line in sharded.output.splitlines() if line.startswith("holds")]
    assert all(int(held) <= int(most) for _, held, most in shares)
    assert {held for name, held, _ in shares if name.endswith("experts.down_proj")} == {str(3 * 32 * 64 // 4)}


@pytest.mark.parametrize(("holds", "exchanges"), [(True, 1), (False, 2)])
def test_gradients_that_may_be_held_are_exchanged_once_a_step(mixtral, alone, holds, exchanges):
    run = mixtral().start(4, HSDP, COUNT_EXCHANGES.format(holds=holds))
    run.assert_agrees(alone)
    assert run.output.count("exchange") == exchanges * STEPS * 4 * 3  # ranks, and units: two layers and the rest


@pytest.mark.parametrize(("factory", "execution"), [("own:Tied", FSDP), ("own:scripted", {"micro_batch_size": 1})])
def test_a_module_of_the_user_resumes_on_several_ranks(planned, factory, execution):
    new = planned({"factory": factory})
    run = new().stop(2, execution | {"checkpoint_every": 1}).start(2, execution)
    run.assert_agrees(new().start(1, {"micro_batch_size": 2}))  # in as many passes, which the module counts


@pytest.mark.parametrize(("ranks", "execution"), [(2, {}), (2, FSDP | {"activation_checkpointing": 1})])
def test_lora_agrees_with_one_process_and_resumes_exactly(adapted, adapted_alone, ranks, execution):
    unbroken = adapted().start(ranks, execution)
    unbroken.assert_agrees(adapted_alone)
    resumed = adapted().stop(ranks, execution).start(ranks, execution)
    assert ADAPTER in resumed.files()
    assert (resumed.files(), resumed.figures()) == (unbroken.files(), unbroken.figures())


def test_lora_under_hsdp_holds_frozen_weights_in_16_bits_beside_adapters_in_32(adapted, adapted_alone):
    train = adapted_alone.item["train"] | {"precision": "bf16", "optimizer": "muon"}
    sharded, whole = adapted(train=train).start(4, HSDP), adapted(train=train).start(1)
    assert sharded.figures() == pytest.approx(whole.figures(), rel=0.02)


def test_a_checkpoint_that_one_rank_cannot_write_is_not_sealed(mixtral):
    run = mixtral().start(2, FSDP | {"checkpoint_every": 1}, FULL_DISK_ON_RANK_1, status=1)
    assert "is full. Make room" in run.output
    assert not list(run.store.root.glob(f"runs/{run.key}/checkpoints/step-*"))


def serve():
    """For each line of input, run a job on so many ranks, each of which runs some code first."""
    import multiprocessing
    import signal

    import peft  # noqa: F401
    import torch.distributed.fsdp
    import transformers.models.mixtral.modeling_mixtral  # noqa: F401

    import tokenonce.stages.train.loop  # noqa: F401
    from tokenonce.config.sharding import shard_elements
    from tokenonce.job.launch import _environments
    from tokenonce.job.runner import run_stage
    from tokenonce.model import lazy, outline, parts
    from tokenonce.model.parallel import Placed
    from tokenonce.stages.train import checkpoint
    from tokenonce.stages.train.learner import Learner

    # So that a tiny model is treated as a large one is.
    outline.MOST_BUILT_WHOLE, outline.SMALLEST_GROUP = 0, 5000
    lazy.BLOCK_ELEMENTS = parts.BLOCK_ELEMENTS = 3000
    torch.set_num_threads(1)
    names = {"os": os, "signal": signal, "Learner": Learner, "Placed": Placed, "checkpoint": checkpoint}

    def rank(job, variables, code, output):
        os.environ.update(variables)
        os.dup2(output, 1), os.dup2(output, 2)
        signal.alarm(200)
        exec(code, names | {"shard_elements": shard_elements})
        sys.exit(run_stage("train", job))

    for line in iter(sys.stdin.readline, ""):
        job, count, code = json.loads(line)
        output = os.open(Path(job).with_suffix(".output"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
        ranks = [
            multiprocessing.get_context("fork").Process(target=rank, args=(Path(job), variables, code, output))
            for variables in _environments("cpu", count, 1)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        print(ranks[0].exitcode, flush=True)


if __name__ == "__main__":
    serve()
