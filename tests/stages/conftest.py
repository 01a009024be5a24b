import pytest

from tokenonce.job.job import Job
from tokenonce.store.ledger import Ledger


@pytest.fixture
def task(tmp_path, store):
    return Job(tmp_path / "task.json", "source 'a'", store, Ledger(tmp_path / "ledger"), {}, [], False, 1)
