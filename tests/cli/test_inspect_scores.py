"""Scores in the manifest, in `tokenonce inspect` and in the report."""

import html
import json
import math
import re

import pytest
from project import Project
from scores_kit import ids_of, scored_corpus, write_records

from tokenonce.data import draw, score_spread
from tokenonce.plan.data.datasets import dataset

MANIFEST = "datasets/main/manifest.json"
SCORES = {"edu": {"field": "edu"}, "p": {"field": "meta.p"}, "commas": {"function": "mine:commas"}}


def configured(folder):
    """Lines 1 to 4 have no `edu`, and the last three are copies."""
    project = Project(folder)
    project.config, project.records = scored_corpus(project)
    for record in project.records:
        record["text"] = record["text"].replace("Traceback", "Trace")  # which `Project` takes for a crash
    for record in project.records[:4]:
        del record["edu"]
    project.records[9] |= {"text": "<script>\x1b[2J</script>", "edu": 9}
    write_records(project, project.records + project.records[20:23])
    project.config["sources"]["docs"] |= {"scores": SCORES, "clean": "none"}
    main = project.config["datasets"]["main"] | {"dedup": "exact"}
    project.config["datasets"] = {
        "main": main | {"where": {"edu": {"min": 2, "max": 4}}},
        "top": main | {"where": {"edu": {"top": "30%"}}},
    }
    project.configure(project.config)
    return project


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    project = configured(tmp_path_factory.mktemp("scored"))
    project.settle()
    return project


def inspect(project, *arguments, ok=True):
    output = project.tokenonce("inspect", *arguments, "--configfile", "mine.yaml", ok=ok).output
    return json.loads(output) if "--json" in arguments else output


def score(project, name, *arguments, of="main"):
    [found] = inspect(project, of, "--score", name, *arguments, "--json")["scores"]
    return found


def lines(side):
    return {example["line"] for example in side["examples"]}


def test_the_histogram_and_each_side_are_what_plain_python_gives(scored):
    found, having = score(scored, "edu", "--count", 1000), dict(enumerate(scored.records[4:], 5))
    assert (found["documents"], found["unscored"], found["threshold_from"]) == (116, 4, "where")
    for row in found["histogram"]:
        count = sum(row["from"] <= record["edu"] < row["to"] for record in having.values())
        assert (row["documents"], row["within"]) == (count, count * (2 <= row["from"] <= 4))
    assert sum(row["documents"] for row in found["histogram"]) == 116
    for side, values in zip(found["sides"], [(0, 1), (2, 3, 4), (9,)], strict=True):
        records = {line: record for line, record in having.items() if record["edu"] in values}
        assert (side["documents"], side["tokens"]) == (len(records), sum(map(len, ids_of(records.values()))))
        shown = {example["line"]: (example["score"], example["text"]) for example in side["examples"]}
        assert shown == {line: (record["edu"], record["text"][:300]) for line, record in records.items()}


def test_under_top_the_sides_part_equal_scores_as_the_dataset_does(scored):
    below, within = score(scored, "edu", "--count", 1000, of="top")["sides"]
    assert max(one["score"] for one in below["examples"]) == min(one["score"] for one in within["examples"])
    assert ids_of(scored.records[line - 1] for line in sorted(lines(within))) == scored.documents("top")


def test_any_threshold_can_be_tried_and_examples_follow_the_seed(scored, monkeypatch):
    values = [record["meta"]["p"] for record in scored.records]
    one, same, other = (score(scored, "p", "--threshold", 0.3, "--seed", seed)["sides"] for seed in (1, 1, 2))
    assert one == same and lines(one[0]) != lines(other[0]) and [len(lines(side)) for side in one] == [3, 3]
    assert one[0]["documents"] == sum(value < 0.3 for value in values)
    near = score(scored, "p", "--threshold", 0.3, "--near", 0.05, "--count", 1000)["sides"]
    assert lines(near[1]) == {line for line, value in enumerate(values, 1) if 0.3 <= value <= 0.35} != set()
    assert score(scored, "p")["threshold"]["min"] == sorted(values)[59]
    monkeypatch.setattr(score_spread, "MOST_SAMPLED", 10)
    thinned = score(scored, "p")
    assert sum(row["documents"] for row in thinned["histogram"]) == 120 and thinned["figures"]["max"] == max(values)


def test_the_terminal_gets_histograms_with_their_marks_and_text_as_text(scored):
    summary = inspect(scored, "main")
    assert all(f"Score {name} of docs" in summary for name in SCORES) and "116 documents have it, and 4 have" in summary
    assert re.search(r" 1 to 2 +\d+ -+\n +2 to 3 +\d+ #+  <- where: 2\n", summary) and "<- median" in summary
    assert "  - above 4: 1 document (0.9%)" in summary
    shown = inspect(scored, "main", "--score", "edu")
    assert "9: data/a.jsonl, line 10 (unselected)\n      '<script>\\x1b[2J" in shown


def test_what_where_leaves_out_is_a_loss_with_examples(scored):
    manifest = scored.result(MANIFEST)
    assert manifest["where"] == {"edu": {"min": 2, "max": 4, "top": None}}
    [source], outside = manifest["sources"], [record for record in scored.records[4:] if not 2 <= record["edu"] <= 4]
    assert source["dropped"] == {"duplicate": 3, "unselected": len(outside), "unscored": 4}
    assert source["lost"]["unselected"]["tokens"] == sum(map(len, ids_of(outside)))
    assert source["read"] == source["documents"] + sum(source["dropped"].values())
    assert "No document was dropped as 'contaminated'." in inspect(scored, "main", "--dropped", "contaminated")
    found = inspect(scored, "main", "--dropped", "unscored", "--json")["dropped"]
    assert [(one["line"], one["scores"]["edu"], one["scores"]["p"]) for one in found] == [
        (line, None, record["meta"]["p"]) for line, record in enumerate(scored.records[:4], 1)
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--score", "edo"], "did you mean 'edu'?"),
        (["--threshold", 1], "--threshold needs --score"),
        (["--score", "edu", "--threshold", "nan"], "finite number"),
        (["--score", "edu", "--dropped"], "does not go with --dropped"),
        (["--dropped", "--split", "train"], "--dropped does not go with --split"),
    ],
)
def test_mistakes_are_refused(scored, arguments, message):
    assert message in inspect(scored, "main", *arguments, ok=False)


def test_the_report_has_the_same_histogram_and_examples(scored):
    page, found = (scored.folder / "results/report.html").read_text(), score(scored, "edu")
    section = page.partition("<h4>Score edu")[2].partition("<h4>")[0]
    counts = re.findall(r'title="(\d+) documents from', section)
    assert list(map(int, counts)) == [row["documents"] for row in found["histogram"]] and "4 have none" in section
    assert re.findall(r'<hr style="left: ([\d.]+)%', section) == ["20.00", "50.00"]
    quoted = [html.unescape(text)[:8] for text in re.findall(r"<blockquote[^>]*>(.*?)</blockquote>", section, re.S)]
    assert quoted == [example["text"][:8] for side in found["sides"] for example in side["examples"]]
    assert "<script>" not in page


def test_the_manifest_waits_for_unused_scores_and_the_report_reads_few_shards(tmp_path, monkeypatch):
    project = configured(tmp_path)
    project.settle(lambda plan: dataset(plan, "main"))
    assert len(project.made("document_scores")) == 1
    assert set(project.settle(MANIFEST)) >= {"score_documents", "publish"} and not project.ran["assemble"]
    assert project.result(MANIFEST)["sources"][0]["scores"] == list(SCORES)
    monkeypatch.setattr(draw, "MOST_SHARDS", 1)
    project.settle()
    counted = re.search(
        r"(\d+) documents have it, and \d+ have none, in 1 of its", (tmp_path / "results/report.html").read_text()
    )
    assert 0 < int(counted[1]) < 116 and not project.settle()


def test_infinite_scores_stay_json_and_damaged_ones_are_not_shown(project):
    config, records = scored_corpus(project, 20)
    for number, record in enumerate(records):
        record |= {"edu": [-math.inf, math.inf, number, number][number % 4], "rare": max(number - 15, 0)}
    write_records(project, records)
    config["sources"]["docs"]["scores"] = {name: {"field": name} for name in ("edu", "rare")}
    config["datasets"]["main"]["where"] = {"edu": {"top": 0.25}}
    project.configure(config)
    project.settle()
    assert project.documents() == ids_of(records[1::4])
    assert "Infinity" not in (project.folder / "results" / MANIFEST).read_text()
    edu, rare = inspect(project, "--json")["scores"]
    assert edu["figures"]["min"] == -edu["figures"]["max"] < -1e308
    assert [edu["histogram"][at]["documents"] for at in (0, -1)] == [5, 5]
    assert (rare["threshold"]["min"], rare["threshold_from"]) == (1, "second-lowest score")
    assert "marks the second-lowest score" in (project.folder / "results/report.html").read_text()
    path = project.folder / "store" / project.result(MANIFEST)["shards"][0]["scores"]["rare"]["file"]["path"]
    path.chmod(0o644)
    path.write_bytes(path.read_bytes()[:-1] + b"\x7f")
    assert "is damaged. Run `tokenonce verify --set-aside`" in inspect(project, ok=False)
