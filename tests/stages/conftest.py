from collections import defaultdict
from functools import partial

import pytest

from tokenonce.job.events import EventReader, events_path
from tokenonce.job.job import Job
from tokenonce.job.stages import Stage
from tokenonce.store.ledger import Ledger


@pytest.fixture
def job(tmp_path, store):
    return Job(tmp_path / "job.json", "source 'a'", store, Ledger(tmp_path / "ledger"), {}, [], False, 1)


@pytest.fixture
def counted(monkeypatch):
    """By stage: each item that is done in this process, with all that its worker reported of its progress."""
    found, load = defaultdict(list), Stage.load

    def watch(stage, job):
        work, events = load(stage)(job), EventReader(events_path(job.path))

        def watched(item):
            job.progress.begin(item["key"])
            events.read()
            work(item)
            job.progress.finish()
            found[stage.name].append((item, [event["progress"] for event in events.read() if "progress" in event]))

        return watched

    monkeypatch.setattr("tokenonce.job.events.PROGRESS_SECONDS", 0)
    monkeypatch.setattr(Stage, "load", lambda stage: partial(watch, stage))
    return found
