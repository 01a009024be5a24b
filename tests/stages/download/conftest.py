import json
from collections import Counter
from contextlib import chdir
from pathlib import Path

import pytest
from huggingface_hub import constants
from project import Project, small_tokenizer_json
from web_server import Server

from tokenonce.cli import main
from tokenonce.config.load import load
from tokenonce.data.pieces import read_piece
from tokenonce.job.job import Job
from tokenonce.job.stages import STAGES
from tokenonce.plan.data.datasets import dataset
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.goals import prepare_everything
from tokenonce.plan.planner import Planner
from tokenonce.plan.usage import Usage
from tokenonce.store import Store
from tokenonce.store.ledger import Ledger


class Runner(Project):
    """Plans and runs rounds of jobs in this process, as Snakemake would in many."""

    def __init__(self, folder, store):
        super().__init__(folder)
        self.store, self.after_job = Store(store), lambda: None
        self.write("tokenizer/tokenizer.json", small_tokenizer_json())

    def settle(self, config=None, ask=prepare_everything, force=()):
        """Run until `ask` wants nothing, and give its answer."""
        self.configure({"store": str(self.store.root), "shard_size": "10kB", **(config or {})})
        self.items, self.notices, self.rounds, done = Counter(), [], 0, Counter()
        with chdir(self.folder):
            settings, usage = load([Path("mine.yaml")], {}), Usage(self.store, [Path("mine.yaml")])
            while True:
                plan = Planner(*settings, self.store, Ledger(), lambda rule, key: rule in force and not done[rule, key])
                answer = ask(plan)
                usage.save(plan, busy=bool(plan.work), complete=not plan.work)
                self.notices += plan.notices
                if not plan.work:
                    return answer
                self.rounds += 1
                for work in plan.work:
                    done.update((work.rule, key) for key in work.items)
                    assert max(done.values()) <= 3, f"{work.rule} makes no progress"
                    self._run(work, work.rule in force)

    def prepare(self, source, force=(), **more):
        """Make a dataset of one source, and give the manifest's key."""
        config = {
            "sources": {"s": source},
            "tokenizers": {"t": {"path": "tokenizer"}},
            "datasets": {"d": {"sources": ["s"], "tokenizer": "t", "validation": 0}},
        }
        return self.settle(config | more, lambda plan: prepare_everything(plan) or dataset(plan, "d"), force).key

    def texts(self, source, force=()):
        found = self.settle(
            {"sources": {"s": {"clean": "none", **source}}, "shard_size": "200kB"},
            lambda plan: corpus(plan, "s"),
            force,
        )
        batches = (batch for piece in found.pieces() for batch in read_piece(self.store, piece.text))
        return [text.decode() for batch in batches for text in batch]

    def update(self, *names):
        with chdir(self.folder):
            return main(["update", *names, "--configfile", "mine.yaml"])

    def stored_text(self):
        """The sizes of the downloads and pieces that the store holds."""
        files = [*self.store.root.glob("objects/*/*.zst"), *self.store.root.glob("partial/*/*")]
        files += [path for path in self.store.root.glob("objects/*/*") if path.is_file() and not path.suffix]
        return [path.stat().st_size for path in files]

    def _run(self, work, force):
        settings, items = json.loads(json.dumps([work.settings, list(work.items.values())]))
        task = Job(Path("job.json"), str(work.subject), self.store, Ledger(), settings, items, force, 1)
        task.say = self.notices.append
        for item in items:
            STAGES[work.rule].load()(task)(item)
            self.items[work.rule] += 1
        self.after_job()


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Also the Hub, for a user who has no login and no cache."""
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("TOKENONCE_RETRY_SECONDS", "0.001")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    with Server() as started:
        monkeypatch.setenv("HF_ENDPOINT", started.url)
        yield started


@pytest.fixture
def other_server():
    with Server() as started:
        yield started


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path / "one", tmp_path / "store")


@pytest.fixture
def neighbour(tmp_path):
    """Another project on the same store."""
    return Runner(tmp_path / "two", tmp_path / "store")
