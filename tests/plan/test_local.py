from pathlib import Path

import pytest

from tokenonce.errors import UserError
from tokenonce.ledger import Ledger
from tokenonce.plan.local import absent_files, present_files
from tokenonce.plan.planner import Planner, Subject
from tokenonce.spec.cluster import Cluster
from tokenonce.spec.config import Config
from tokenonce.spec.source import Location

SUBJECT = Subject("source", "docs")


@pytest.fixture
def plan(tmp_path, monkeypatch, store):
    monkeypatch.chdir(tmp_path)
    for name in (
        "my [1]/a b.txt",
        "my [1]/deep/c.txt",
        "my [1]/.DS_Store",
        "my [1]/.git/x",
        "my [1]/state.json",
        "store/x.txt",
        "top.txt",
    ):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("x")
    return Planner(Config(), Cluster(), store, Ledger())


@pytest.mark.parametrize(
    "patterns, expected",
    [
        (["my [1]"], ["my [1]/a b.txt", "my [1]/deep/c.txt"]),
        (["my [1]/*.txt"], ["my [1]/a b.txt"]),
        (["my [1]/*.*"], ["my [1]/a b.txt"]),
        (["my [1]/state.json"], ["my [1]/state.json"]),
        (["."], ["my [1]/a b.txt", "my [1]/deep/c.txt", "top.txt"]),
        (["top.txt", "./**/*.txt"], ["top.txt", "my [1]/a b.txt", "my [1]/deep/c.txt"]),
    ],
)
def test_files_folders_and_globs(plan, patterns, expected):
    assert present_files(plan, SUBJECT, Location(path=tuple(patterns))) == expected


def test_a_broken_link_is_not_passed_over(plan):
    Path("link.txt").symlink_to("nowhere")
    with pytest.raises(UserError, match=r"link\.txt is a broken link"):
        present_files(plan, SUBJECT, Location(path=("*.txt",)))


def test_a_rename_does_not_hide_a_loss_but_new_text_shows_intent(plan):
    def absent(**present):
        return absent_files(plan, SUBJECT, Location(path=("*",)), present, lambda path, sha256: sha256)

    absent(a="1", b="2")
    plan.ledger.note(*plan.to_note.popitem())
    assert absent(a="1", renamed="2") == {} and not plan.notices
    with pytest.raises(UserError, match="1 of its 2 files vanished: b"):
        absent(renamed="1")
    assert absent(a="1", new="3") == {} and "leaving out" in plan.notices[0]
