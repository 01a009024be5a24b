"""The real planner and the real jobs, run in this process, so that many runs share one import of torch."""

import contextlib
import json
import os
import signal
import sys
from collections import Counter
from unittest import mock

import safetensors.torch
import torch
from project import Project, prose

from tokenonce.config.load import load
from tokenonce.job.job import read_job
from tokenonce.job.runner import run_items
from tokenonce.job.stages import STAGES
from tokenonce.plan.planner import Planner, Subject
from tokenonce.plan.runs import run as runs
from tokenonce.plan.views import show
from tokenonce.stages.train.worker import STOP_SIGNALS
from tokenonce.store import Store, stamps
from tokenonce.store.files import write_json
from tokenonce.store.ledger import Ledger

NO_DROPOUT = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
GPT2 = {"type": "gpt2", "config": {"n_layer": 1, "n_embd": 32, "n_head": 2}}
STILL_GPT2 = {"type": "gpt2", "config": GPT2["config"] | NO_DROPOUT}
TINY = {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
STILL_ROBERTA = {"type": "roberta", "config": TINY | {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}}


def small_run(model=GPT2, execution=None, **train):
    length = {} if {"tokens", "epochs"} & set(train) else {"steps": 6}
    train = {**length, "sequence_length": 32, "batch_size": 4, "learning_rate": 3e-3, **train}
    return {"dataset": "main", "model": model, "train": train, "execution": {"log_every": 1, **(execution or {})}}


def masked_run(model=STILL_ROBERTA, **settings):
    return {**small_run(model, **settings), "dataset": "masked", "objective": "masked"}


class Lab(Project):
    """A project with the datasets `main` and `masked`. `config` may be changed at will."""

    def __init__(self, folder, documents=60):
        super().__init__(folder)
        self.config = self.small_corpus(documents)
        self.config["tokenizers"]["masked"] = {"train": {"sources": ["docs"], "style": "roberta", "vocab_size": 400}}
        self.config["datasets"]["masked"] = {"sources": ["docs"], "tokenizer": "masked", "validation": 0.1}
        self.ran, self.notices, self._tasks = Counter(), [], 0

    def add_source(self, name, documents, seed):
        self.write_jsonl(f"{name}.jsonl", [f"{name}: {text}" for text in prose(documents, seed)])
        self.config["sources"][name] = {"path": f"{name}.jsonl"}

    def plan(self, force=()):
        self.configure(self.config)
        config, cluster = load([self.folder / "mine.yaml"], {})
        store, ledger = Store(self.folder / "store"), Ledger(self.folder / ".tokenonce" / "ledger")
        return Planner(config, cluster, store, ledger, lambda rule, key: rule in force and not self.ran[rule])

    def make(self, until=None, force=(), **these_runs):
        """Make these runs, else the config's. Gives how many jobs of each rule ran, or the first task of `until`."""
        self.config["runs"] = these_runs or self.config["runs"]
        self.ran = Counter()
        with self.inside():
            while (plan := self._planned(force)).work:
                for work in plan.work:
                    task = self._freeze(plan, work, work.rule in force)
                    if work.rule == until:
                        return task
                    self.run_job(work.rule, task)
                    self.ran[work.rule] += 1
        return self.ran

    def run_job(self, rule, path):
        with self.inside():
            run_items(STAGES[rule], read_job(path))

    @contextlib.contextmanager
    def inside(self):
        """Work in the project's folder, and undo what jobs do to the process that they take for their own."""
        handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        torch.set_num_threads(1)
        with (
            contextlib.chdir(self.folder),
            mock.patch.object(stamps, "CLOCK_TICK_SECONDS", 0),
            mock.patch.object(sys, "path", sys.path.copy()),
            mock.patch.dict(os.environ),
        ):
            try:
                yield
            finally:
                for number, handler in handlers.items():
                    signal.signal(number, handler)

    def log(self, name):
        return [json.loads(line) for line in (self.folder / f"results/runs/{name}/log.jsonl").read_text().splitlines()]

    def losses(self, name):
        return [line["loss"] for line in self.log(name)]

    def validation(self, name):
        return self.result(f"runs/{name}/metrics.json")["validation"]

    def model_folder(self, name):
        return self.folder / "results" / "runs" / name / "model"

    def weights(self, name):
        return safetensors.torch.load_file(self.model_folder(name) / "model.safetensors")

    def checkpoints(self):
        return sorted(self.folder.glob("store/runs/*/checkpoints/step-*"))

    def _planned(self, force):
        plan = self.plan(force)
        for name in plan.config.runs:
            runs.prepare(plan, name)
        for name in () if plan.work else plan.config.runs:
            if view := runs.follow(plan, name):
                show(plan, Subject("run", name), f"runs/{name}/metrics.json", view)
        self.notices += [notice for notice in plan.notices if notice not in self.notices]
        return plan

    def _freeze(self, plan, work, force):
        self._tasks += 1
        path = self.folder / "tasks" / f"{self._tasks}.json"
        places = {"store": str(plan.store.root), "ledger": str(plan.ledger.folder), "subject": str(work.subject)}
        write_json(path, {**places, "force": force, "settings": work.settings, "items": list(work.items.values())})
        return path
