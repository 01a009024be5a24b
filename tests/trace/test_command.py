"""What `tokenonce trace` tells a user, and the report's links from spikes to their text."""

import html
import io
import json
import re
import tarfile

import pytest
from inprocess import Lab, small_run
from project import prose
from results_kit import Results
from trace_kit import traced

from tokenonce.cli.tracing.items import phrases_of
from tokenonce.stages.publish.report.spikes import largest_spikes

QUESTION = "Which of the seven moons rises first over the salt marsh in early winter?"
HOSTILE = "\x1b[2J\x07<script>alert(1)</script>\u202e\nnext"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Its run has not been trained."""
    lab = Lab(tmp_path_factory.mktemp("lab"), documents=12)
    texts = [f"marker {n} is here" for n in range(20)] + ["marker 4 is here", HOSTILE, f"Quiz. {QUESTION} Who knows."]
    lab.write_jsonl("notes.jsonl", texts)
    lab.write_jsonl("book.jsonl", ["Its first words. " + " ".join(prose(4, seed=2)) + " Its last words."])
    with tarfile.open(lab.folder / "more.tar", "w") as archive:
        member = tarfile.TarInfo("inner/a.jsonl")
        member.size = len(content := b'{"text": "one"}\n\n{"text": "in an archive"}\n')
        archive.addfile(member, io.BytesIO(content))
    lab.write(
        "quiz.jsonl", json.dumps({"context": f"Question: {QUESTION}\nAnswer:", "choices": ["a", "b"], "label": 0})
    )
    files = {"notes": "notes.jsonl", "book": "book.jsonl", "more": "more.tar"}
    lab.config["sources"] |= {name: {"path": path, "clean": "none"} for name, path in files.items()}
    lab.config["datasets"]["main"] |= {"sources": ["docs", *files], "dedup": "exact", "validation": 0.2}
    lab.config["tasks"] = {"quiz": {"type": "multiple_choice", "path": "quiz.jsonl"}}
    run = small_run(epochs=2, batch_size=1, packing="documents") | {"evaluate": ["quiz"]}
    lab.make(until="train", a=run)
    return lab


def said(lab, *arguments, ok=True):
    return lab.tokenonce("trace", *arguments, "--configfile", "mine.yaml", ok=ok).output


def test_a_match_that_no_step_saw_says_why(lab):
    matches = traced(lab, "a", "--text", "arker")["matches"]
    assert [match["line"] for match in matches] == list(range(1, 22))
    assert {(match["fates"]["a"], len(match["steps"])) for match in matches} == {
        ("train", 2),
        ("validation", 0),
        ("duplicate", 0),
    }
    output = said(lab, "a", "--text", "arker")
    assert output.count("left out as a duplicate") == 1 and "only in the validation split" in output
    assert "has logged no step" in output and "No document" in said(lab, "a", "--text", "marker 77")


def test_a_document_that_where_leaves_out_has_no_steps(tmp_path):
    lab = Lab(tmp_path)
    records = [{"text": f"text {n} of ten", "good": n % 2} for n in range(9)] + [{"text": "last of ten"}]
    lab.write("data/a.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    lab.config["sources"]["docs"] |= {"scores": {"good": {"field": "good"}}, "keep": "tokens"}
    lab.config["datasets"]["main"] |= {"where": {"good": {"min": 1}}, "validation": 0}
    lab.make(until="gate", a=small_run(epochs=1, batch_size=1, packing="documents"))
    matches = traced(lab, "a", "--text", "of ten")["matches"]
    assert [match["fates"]["a"] for match in matches] == [*["unselected", "train"] * 4, "unselected", "unscored"]
    for match in matches:
        seen = [traced(lab, "a", "--step", step)["documents"][0]["line"] for step in match["steps"]]
        assert seen == [match["line"]] * (match["fates"]["a"] == "train")


def test_each_side_of_a_divided_document_has_its_own_fate(lab):
    (first,), (last,) = (traced(lab, "a", "--text", f"Its {end} words")["matches"] for end in ("first", "last"))
    assert (first["fates"], len(first["steps"])) == ({"a": "train"}, 2)
    assert (last["fates"], last["steps"]) == ({"a": "validation"}, [])


def test_a_member_of_an_archive_is_named_for_as_long_as_the_store_has_its_lines(lab):
    assert "[more] more.tar, inner/a.jsonl line 3 (1 time)" in said(lab, "a", "--text", "an archive")
    (lines,) = lab.folder.glob("store/objects/*/*.json.gz")
    lines.unlink()
    assert "[more] more.tar, at a line that the store has lost" in said(lab, "a", "--text", "an archive")


def test_the_limit_is_stated_and_can_be_lifted(lab):
    answers = [traced(lab, "a", "--text", "arker", "--limit", limit) for limit in (20, 21, 0)]
    assert [(len(answer["matches"]), answer["complete"]) for answer in answers] == [(20, False), (21, True), (21, True)]
    assert "stopped at its limit of 3" in said(lab, "a", "--text", "arker", "--limit", 3)


def test_the_terminal_obeys_nothing_in_a_document(lab):
    (match,) = traced(lab, "a", "--text", "\x07<script>alert(1)")["matches"]
    for output in (said(lab, "a", "--text", "<script>alert(1)</script>"), said(lab, "a", "--step", match["steps"][0])):
        assert "\\x1b[2J\\x07<script>" in output and output.replace("\n", "").isprintable()


def test_an_item_is_found_without_the_words_of_its_template(lab):
    answer = traced(lab, "a", "--task", "quiz", "--item", 0)
    (match,) = answer["matches"]
    assert (match["file"], match["line"], len(match["phrases"])) == ("notes.jsonl", 23, len(answer["phrases"]))


def test_any_eleven_words_of_an_item_hold_a_phrase_and_a_short_item_is_sought_whole():
    words = [f"w{n}" for n in range(37)]
    phrases = phrases_of({"context": " ".join(words[:-1]), "continuations": [" w36"], "label": 0})
    assert all(any(phrase in " ".join(words[at : at + 11]) for phrase in phrases) for at in range(27))
    assert phrases_of({"context": "Sky?", "continuations": [" red", " blue"], "label": 1}) == ["Sky? red", "Sky? blue"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["b", "--step", 1], "there is no run 'b'"),
        (["a", "--step", 0], "numbered from 1 to"),
        (["a", "--step", 10**6], "has no step 1,000,000"),
        (["a", "--text", ""], "is empty"),
        (["a", "--text", "\udcff"], "not UTF-8"),
        (["a", "--text", "a", "--limit", -1], "--limit should be"),
        (["a", "--task", "quiz"], "go together"),
        (["a", "--task", "quizz", "--item", 0], "there is no task 'quizz'"),
        (["a", "--task", "quiz", "--item", 1], "counted from 0"),
        (["a", "--step", 1, "--store", "empty"], "Run `snakemake prepare`"),
    ],
)
def test_mistakes_are_named(lab, arguments, message):
    assert message in said(lab, *arguments, ok=False)


def test_spikes_are_leaps_above_the_steps_before():
    losses = [9 - step / 20 + step % 2 / 10 for step in range(100)]

    def steps():
        log = [{"step": 10 * n, "tokens": n, "loss": loss} for n, loss in enumerate(losses)]
        return [spike.step for spike in largest_spikes(log)]

    assert steps() == []
    for at, rise in {20: 1, 50: 3, 51: 2.5, 70: 0.9, 99: 2, 5: float("nan")}.items():
        losses[at] += rise
    assert steps() == [500, 990, 200]


def test_the_report_links_a_spike_to_its_text(tmp_path):
    lab = Results(tmp_path)
    lab.write_jsonl("data/a.jsonl", [f"{'so it goes ' * 4}{n % 5}" for n in range(40)] + [HOSTILE])
    lab.config["sources"]["docs"]["clean"] = "none"
    lab.make(a=small_run(epochs=2, batch_size=1, packing="documents", learning_rate=0.01, schedule="constant"))
    steps = traced(lab, "a", "--text", "alert")["matches"][0]["steps"]
    page = (tmp_path / "results/report.html").read_text()
    largest = re.search(r'<a href="#(spike-0-(\d+))"', page)
    assert int(largest[2]) in steps and "<script" not in page
    shown = re.search(rf'id="{largest[1]}".*?trace a --step {largest[2]}<.*?<blockquote>(.*?)</blockquote>', page, re.S)
    (seen,) = traced(lab, "a", "--step", largest[2])["documents"]
    assert html.unescape(shown[1]) == re.sub("[\x1b\x07\u202e]", lambda found: ascii(found[0])[1:-1], seen["text"])
