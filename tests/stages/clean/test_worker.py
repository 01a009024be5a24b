import pytest
from cleaning_kit import PROSE, Prepared, configure

from tokenonce.config.errors import UserError
from tokenonce.data import pieces
from tokenonce.plan.data.sources import corpus

GOOD = PROSE["en"]


def prepare(project, texts, **source):
    project.write_jsonl("web/a.jsonl", texts)
    configure(project, {"web": source})
    return Prepared(project)


def test_none_changes_nothing_and_minimal_is_the_default(project):
    texts = ["a\0b\r\n", "\0 \x01", "  cafe\u0301"]
    assert prepare(project, texts, clean="none").texts() == texts
    minimal = prepare(project, texts)
    assert minimal.texts() == ["ab\n", "  café"]
    assert minimal.funnel("web") == {"read": 3, "kept": 2, "dropped": {"unicode: nothing left": 1}}


def test_every_drop_has_a_reason_and_examples_that_lead_to_the_raw_text(project, monkeypatch):
    monkeypatch.setattr(pieces, "BATCH_BYTES", 1000)
    good = [f"{GOOD} That was day {number}." for number in range(8)]
    bad = {
        "language: looks like fr": PROSE["fr"],
        "gopher_quality: too few words": GOOD[:90],
        "c4: holds '{'": GOOD + "{",
    }
    done = prepare(project, [*good[:4], *bad.values(), " ", *good[4:], PROSE["fr"]], clean="web")
    assert done.texts() == good
    dropped = dict.fromkeys(bad, 1) | {"language: looks like fr": 2, "empty": 1}
    assert done.funnel("web") == {"read": 13, "kept": 8, "dropped": dropped}
    [piece] = project.answer(lambda plan: corpus(plan, "web")).pieces()
    raw = [document.decode() for batch in pieces.read_piece(done.store, piece.raw) for document in batch]
    examples = done.store.record("clean", piece.key)["examples"]
    shown = {reason: {raw[at] for at in positions} for reason, positions in examples.items()}
    assert shown == {reason: {text} for reason, text in bad.items()}
    assert not done.notices


@pytest.mark.parametrize("code", PROSE)
def test_web_keeps_prose_in_the_language_that_is_named(project, code):
    assert prepare(project, list(PROSE.values()), clean="web", language=code).texts() == [PROSE[code]]


def test_any_language_keeps_them_all(project):
    assert prepare(project, list(PROSE.values()), clean="web", language="any").texts() == list(PROSE.values())


def test_dropping_most_warns_and_dropping_all_fails(project):
    [notice] = prepare(project, [GOOD, GOOD[:80], GOOD[:90]], clean="web").notices
    assert "source 'web'" in notice and "`gopher_quality` dropped 2 (mostly: too few words)" in notice
    with pytest.raises(UserError, match=r"none of its 2 documents: `language` dropped 2.*set `language: ru`"):
        prepare(project, [PROSE["ru"]] * 2, clean="web")


def test_a_change_that_leaves_the_text_alone_tokenizes_nothing(project):
    prepare(project, [GOOD])
    assert prepare(project, [GOOD], language="fr").items["clean"] == 0
    again = prepare(project, [GOOD], clean="web")
    assert (again.items["clean"], again.items["pretokenize"]) == (1, 0)
