from pathlib import Path

from tokenonce.config.cluster import Cluster
from tokenonce.config.config import Config
from tokenonce.plan.planner import Planner
from tokenonce.plan.usage import Usage
from tokenonce.store.files import read_json
from tokenonce.store.ledger import Ledger


def test_two_commands_in_one_project_keep_each_others_needs(store, tmp_path, monkeypatch):
    def needing(*keys):
        return Planner(Config(), Cluster(), store, Ledger(tmp_path), used={("shard", key): {} for key in keys})

    first = Usage(store, [Path("mine.yaml")])
    monkeypatch.setattr("os.getpid", lambda: 1)
    second = Usage(store, [Path("mine.yaml")])
    first.save(needing("a"), busy=True, complete=False)
    second.save(needing("b"), busy=True, complete=False)
    first.finish()
    assert read_json(first.path)["needs"] == ["shard/a", "shard/b"] and read_json(first.path)["busy_since"]
    second.finish()
    assert read_json(first.path)["busy_since"] is None
    second.save(needing("b"), busy=False, complete=True)
    assert read_json(first.path)["needs"] == ["shard/b"]
