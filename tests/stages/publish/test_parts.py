"""The report's figures, and when it is written again."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inprocess import masked_run, small_run
from project import prose
from results_kit import Results

from tokenonce.config.source import Source
from tokenonce.data import draw
from tokenonce.plan.described import shown_settings
from tokenonce.plan.report import report_view
from tokenonce.stages.publish.report.costs import costs
from tokenonce.stages.publish.report.curves import thinned, ticks
from tokenonce.stages.publish.report.page import render
from tokenonce.stages.publish.report.scores import score_tables


def view_of(lab):
    with lab.inside():
        plan = lab.plan()
        return plan, json.loads(json.dumps(report_view(plan)))


def cost_rows(page):
    """Results made and reused, by stage."""
    section = page.partition('id="cost"')[2].partition("</table>")[0]
    rows = re.findall(r'"row">([\w ]+)<td>[^<]*<td>[^<]*<td>(\d+)\s*<td>(\d+)', section)
    return {stage: (int(made), int(reused)) for stage, made, reused in rows}


@given(st.floats(0, 1e13), st.floats(1e-9, 1e13), st.integers(3, 9))
def test_ticks_span_the_values_and_are_few(low, width, count):
    high = low + max(width, low * 1e-6)
    found = ticks(low, high, count)
    assert found[0] <= low * (1 + 1e-12) and high * (1 - 1e-8) <= found[-1] and 2 <= len(found) <= count + 4


@pytest.mark.parametrize("value", [0, 5.5])
def test_a_flat_curve_has_an_axis(value):
    assert ticks(value, value, 5)[0] <= value < ticks(value, value, 5)[-1]


def test_a_long_log_is_thinned_and_keeps_its_ends():
    points = np.stack([np.arange(100_002.0), np.arange(100_002.0) % 2], axis=1)
    few = thinned(points, 102)
    assert (len(few), few[0].tolist(), few[-1].tolist()) == (102, [0, 0], [100_001, 1])
    assert set(few[1:-1, 1]) == {0.5}


def test_losses_under_different_tokenizers_are_not_ranked():
    def run(tokenizer, loss, bits):
        metrics = {"wiki": {"loss": loss, "bits_per_byte": bits}}
        return {"baseline": False, "tokenizer": tokenizer, "objective": "causal", "metrics": metrics}

    assert score_tables([run("a", 3, 1.2), run("a", 4, 1.6)])[0]["best"] == {"loss": 3, "bits_per_byte": 1.2}
    assert score_tables([run("a", 3, 1.2), run("b", 4, 1.1)])[0]["best"] == {"bits_per_byte": 1.1}


def test_gpu_time_is_counted_only_for_work_on_a_gpu(study):
    plan, view = view_of(study)
    assert costs(view["work"], 0)["total"]["gpu"] == 0
    next(record for record in plan.used.values() if "device_seconds" in record).update(
        device="H100", device_seconds=7200
    )
    next(record for (kind, _), record in plan.used.items() if kind == "score").update(device="H100", seconds=90)
    with study.inside():
        stages = costs(report_view(plan)["work"], 0)["stages"]
    assert {stage["name"]: stage["gpu"] for stage in stages if stage["gpu"]} == {"train": 7200, "evaluate": 90}


def test_secrets_in_addresses_stay_out():
    url, mirror = "https://me:hunter2@example.org/a.jsonl?token=hunter2", "https://example.com/a.jsonl?sig=hunter2"
    shown = shown_settings(Source(url=(url,), mirrors=(mirror,)))
    assert shown == {"url": ["https://example.org/a.jsonl"], "mirrors": ["https://example.com/a.jsonl"]}


def test_only_so_many_shards_are_read_and_the_page_says_so(study, monkeypatch):
    monkeypatch.setattr(draw, "MOST_SHARDS", 1)
    plan, view = view_of(study)
    assert re.search(r"in 1 of its \d+ shards", render(plan.store, view, 0))


def test_rare_reasons_are_folded_and_still_add_up(study):
    plan, view = view_of(study)
    view["sources"][-1] |= {"read": 4 + 78, "dropped": {f"<why {count}>": count for count in range(1, 13)}}
    page = render(plan.store, view, 0)
    assert re.search(r"4 other reasons.*&lt;why 1&gt; \(1\).*?</details>\s*<td>−10<", page, re.S)


def test_an_empty_config_has_a_report(tmp_path):
    lab = Results(tmp_path)
    lab.config = {"runs": {}}
    lab.make()
    assert cost_rows((tmp_path / "results/report.html").read_text()) == {"total": (0, 0)}


def test_with_nothing_to_do_nothing_is_written(study):
    assert study.make() == {}


def test_snakemake_writes_the_report_tells_what_it_reused_and_then_rests(project):
    project.configure(project.small_corpus(40))
    report = project.folder / "results/report.html"
    project.snakemake()
    shards = len(project.made("shard"))
    assert cost_rows(report.read_text())["pretokenize"] == (shards, 0)
    written = report.stat().st_mtime_ns  # the journal has no line for `publish`
    assert not project.snakemake().jobs and report.stat().st_mtime_ns == written
    project.write_jsonl("data/b.jsonl", prose(1, seed=5))
    project.snakemake("results/report.html")
    assert cost_rows(report.read_text())["pretokenize"] == (1, shards)


def test_masked_models_and_a_users_own_module_are_reported(tmp_path):
    lab = Results(tmp_path)
    lab.write("own_module.py", "import torch\n\ndef build(size):\n    return torch.nn.Embedding(size, size)\n")
    lab.write_jsonl("wiki.jsonl", ["The object of a name."])
    lab.config["tasks"] = {"wiki": {"type": "perplexity", "path": "wiki.jsonl"}}
    lab.config["tokenizers"]["masked"] = {"train": {"sources": ["docs"], "style": "roberta", "vocab_size": 400}}
    lab.config["datasets"]["masked"] = {"sources": ["docs"], "tokenizer": "masked", "validation": 0}
    own = small_run({"factory": "own_module:build", "args": {"size": 400}}, steps=1)
    lab.make(own={**own, "evaluate": ["wiki"]}, gaps={**masked_run(steps=1), "evaluate": ["wiki"]})
    page = (tmp_path / "results/report.html").read_text()
    assert "own_module:build" in page and ">pseudo-likelihood<" in page and "no loss or perplexity is marked" in page
    assert "pipeline_tag: fill-mask" in (lab.model_folder("gaps") / "README.md").read_text()
    assert "factory.json" in (lab.model_folder("own") / "README.md").read_text()
