import pytest

from tokenonce.ledger import Ledger
from tokenonce.task import Task


@pytest.fixture
def task(tmp_path, store):
    return Task(tmp_path / "task.json", "source 'a'", store, Ledger(tmp_path / "ledger"), {}, [], False, 1)
