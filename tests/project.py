"""A user's project folder, driven through the real commands, or through the real planner and jobs in this process."""

import contextlib
import io
import json
import os
import random
import re
import signal
import subprocess
import sys
import textwrap
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics
from unittest import mock

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from warm_start import run_snakemake

import tokenonce
from tokenonce import cli
from tokenonce.config.load import load
from tokenonce.job.events import EventReader, events_path
from tokenonce.job.job import read_job
from tokenonce.job.runner import run_items
from tokenonce.job.stages import STAGES
from tokenonce.plan.in_process import jobs_towards
from tokenonce.plan.planner import Planner
from tokenonce.plan.results import Result, results_of
from tokenonce.plan.schedule import Schedule
from tokenonce.plan.steps import Subject
from tokenonce.plan.usage import Usage
from tokenonce.store import Store, stamps
from tokenonce.store.ledger import Ledger

CHECKOUT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
SECONDS = 900  # after which a command is taken to hang
END = "<|endoftext|>"


@cache
def paragraphs():
    return tuple(dict.fromkeys(p for name in sorted(topics) for p in topics[name].split("\n\n") if len(p) > 200))


def prose(count, seed=0):
    """Distinct documents of real English, which `minimal` leaves as they are."""
    return [" ".join(p.split()) for p in random.Random(seed).sample(paragraphs(), count)]


@cache
def small_tokenizer_json(vocab_size=400):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size, special_tokens=[END], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(paragraphs(), trainer)
    return tokenizer.to_str()


def reference_ids(texts, tokenizer_json=None):
    tokenizer = Tokenizer.from_str(tokenizer_json or small_tokenizer_json())
    tokenizer.encode_special_tokens = True
    return [[*tokenizer.encode(text).ids, tokenizer.token_to_id(END)] for text in texts]


@dataclass
class Outcome:
    status: int
    output: str
    entries: list  # the lines that the journal gained

    @property
    def jobs(self):
        """How many jobs of each rule ran."""
        return Counter(entry["rule"] for entry in self.entries)

    @property
    def planned(self):
        """How many jobs of each rule a dry run shows, in its order."""
        assert "dry-run" in self.output or "Nothing to be done" in self.output, self.output
        table = self.output.rpartition("Job stats:")[2]
        return Counter({rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", table, re.M)})


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.env = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        self.prefix = []  # a command to run under, such as the test cluster's login node
        self.snakefile, self.config_arguments = CHECKOUT / "Snakefile", ["--configfile", "mine.yaml"]
        self.notices, self.after_job = [], lambda: None

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_jsonl(self, name, texts):
        return self.write(name, "".join(json.dumps({"text": text}) + "\n" for text in texts))

    def configure(self, config):
        self.write("mine.yaml", config if isinstance(config, str) else json.dumps(config, indent=1))

    def small_corpus(self, documents=200):
        """Write a corpus and a tokenizer, and give the config of the dataset `main` over them."""
        self.write_jsonl("data/a.jsonl", prose(documents))
        self.write("tokenizer/tokenizer.json", small_tokenizer_json())
        return {
            "shard_size": "10kB",
            "sources": {"docs": {"path": "data/*.jsonl*"}},
            "tokenizers": {"small": {"path": "tokenizer"}},
            "datasets": {"main": {"sources": ["docs"], "tokenizer": "small", "validation": 0.1}},
        }

    def snakemake_command(self, *arguments):
        cores = [] if {"--profile", "--cores"} & set(arguments) else ["--cores", "2"]
        return ["snakemake", *arguments, *self.config_arguments, "-s", str(self.snakefile), *cores]

    def snakemake(self, *arguments, ok=True):
        command, before = self.snakemake_command(*arguments), len(self.journal())
        if self.prefix:
            return self.run(command, ok)
        return self._outcome(*run_snakemake(command, self.folder, self.env, SECONDS), before, ok)

    def tokenonce(self, *arguments, ok=True):
        if self.prefix:
            return self.run(["tokenonce", *arguments], ok)
        printed = io.StringIO()
        with self.inside(), contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            os.environ.update(self.env)
            status = cli.main(list(map(str, arguments)))
        return self._outcome(status, printed.getvalue(), len(self.journal()), ok)

    def start(self, command):
        """Start a command in a process group of its own, so that a test can kill all of it."""
        return subprocess.Popen(
            [*self.prefix, *map(str, command)],
            cwd=self.folder,
            env=self.env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def run(self, command, ok=True):
        before = len(self.journal())
        with self.start(command) as process:
            try:
                output, _ = process.communicate(timeout=SECONDS)
            except BaseException:
                os.killpg(process.pid, 9)
                raise
        return self._outcome(process.returncode, output, before, ok)

    def _outcome(self, status, output, entries_before, ok):
        assert (status == 0) == ok, output
        assert "Traceback" not in output, output
        return Outcome(status, output, self.journal()[entries_before:])

    def own_workflow(self, text):
        """Run under this Snakefile from here on."""
        self.snakefile = self.write("Snakefile", textwrap.dedent(text))

    def journal(self):
        path = self.folder / "results/jobs.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    @contextlib.contextmanager
    def inside(self):
        """Work in the project's folder, and undo what jobs do to the process that they take for their own."""
        handlers = {number: signal.getsignal(number) for number in (signal.SIGUSR2, signal.SIGTERM, signal.SIGINT)}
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

    def plan(self):
        """A planner that has looked at nothing yet. Use it `inside`."""
        with contextlib.chdir(self.folder):
            config, cluster = load([Path("mine.yaml")], {})
            return Planner(config, cluster, Store(config.store), Ledger(self.folder / ".tokenonce/ledger"))

    def settle(self, *wanted, force=(), until=None, backwards=False):
        """Plan and run jobs in this process, towards results by their paths (else all) or by a function that asks.

        `ran` and `items` then count the jobs and their items by rule. With `until`, this stops before the first job of
        that rule, and gives its file.
        """
        self.ran, self.items = Counter(), Counter()
        with self.inside():
            plan = self.plan()
            schedule = Schedule(plan, self.notices.append, Usage(plan.store, [Path("mine.yaml")]), set(force))
            known, anything = results_of(plan.config), Subject("project", "asked")
            results = [known[path] if isinstance(path, str) else Result("asked", anything, path) for path in wanted]
            for wave, path in jobs_towards(schedule, results or known.values(), self.folder / ".tokenonce/jobs"):
                rule = wave.work.step.rule
                if rule == until:
                    return path
                self.run_job(rule, path, backwards)
                self.ran[rule] += 1
                self.items[rule] += len(wave.work.items)
                self.after_job()
        return self.ran

    def answer(self, ask, **options):
        """What a function of the planner gives once all the work that it asks for is done."""
        answers = []
        self.settle(lambda plan: answers.append(ask(plan)), **options)
        return answers[-1]

    def run_job(self, rule, path, backwards=False):
        with self.inside():
            job = read_job(path)
            job.items = job.items[:: -1 if backwards else 1]
            try:
                run_items(STAGES[rule], job)
            finally:
                events = EventReader(events_path(path)).read()
                self.notices += [event["notice"] for event in events if "notice" in event]

    def result(self, path):
        return json.loads((self.folder / "results" / path).read_text())

    def documents(self, name="main", split=None):
        dataset = tokenonce.open_dataset(self.folder / "results" / "datasets" / name)
        return [ids.tolist() for ids in dataset.documents(split)]

    def made(self, kind, store="store"):
        """When each record of a kind was made, by key. It changes exactly when the work is done again."""
        records = (json.loads(path.read_text()) for path in (self.folder / store / "records" / kind).glob("*/*.json"))
        return {record["key"]: record["made"]["at"] for record in records}
