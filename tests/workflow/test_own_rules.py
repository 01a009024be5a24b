"""A user's own rules before and after ours, under `include` and `module`."""

import gzip
import json
import re
import shutil
import textwrap

import pytest
from inprocess import small_run
from project import CHECKOUT, prose, reference_ids

INCLUDE = """
        import tokenonce
        include: tokenonce.SNAKEFILE
"""
MANIFEST = "results/datasets/main/manifest.json"


def times_run(project, rule):
    path = project.folder / f"{rule}.ran"
    return len(path.read_text()) if path.exists() else 0


def test_a_rule_on_a_model_trains_it_and_runs_nothing_else(project):
    config = project.small_corpus(20)
    config["datasets"]["main"]["export"] = ["nanogpt"]
    config["datasets"]["other"] = {"sources": ["docs"], "tokenizer": "small", "dedup": "exact"}
    config["tasks"] = {"quiz": {"type": "last_word", "path": "data/a.jsonl"}}
    config["runs"] = {"a": {**small_run(), "evaluate": ["quiz"]}, "b": small_run(seed=1)}
    project.configure(config)
    project.own_workflow(f"""{INCLUDE}
        rule weigh:
            input: "results/runs/{{r}}/model"
            output: "results/weighed/{{r}}.txt"
            shell: "ls {{input}} > {{output}}"
    """)
    needed = {"download", "cut", "clean", "pretokenize", "assemble", "gate", "train"}
    assert set(project.snakemake("results/weighed/a.txt", "-n").planned) == needed | {"result_model", "weigh", "total"}
    assert project.snakemake("results/weighed/a.txt").jobs == dict.fromkeys(needed, 1)
    assert "model.safetensors" in (project.folder / "results/weighed/a.txt").read_text()

    project.settle()  # the scores and the model card, which are no reason to weigh again
    assert "Nothing to be done" in project.snakemake("results/weighed/a.txt").output


def test_every_documented_path_is_an_input(trained):
    paths = ["datasets/main", "datasets/main/manifest.json", "datasets/main/export/nanogpt"]
    paths += ["datasets/main/export/nanogpt/train.bin", "datasets/main/export/huggingface/tokenizer"]
    paths += ["runs/a", "runs/a/model", "runs/a/model/config.json", "runs/a/model/README.md", "runs/a/log.jsonl"]
    paths += ["runs/a/metrics.json", "summary.csv", "report.html", "jobs.jsonl"]
    trained.own_workflow(f"""{INCLUDE}
        rule figure:
            input: expand("results/{{path}}", path={paths})
            output: "results/figure.txt", "results/runs/a/notes.txt", "results/runs/by-hand/metrics.json"
            shell: "ls -d {{input}} | tee {{output}}"

        rule mistaken:
            input: "results/datasets/main/export/nanogpt/trian.bin"
            output: touch("never")
    """)
    shutil.rmtree(trained.folder / "results")
    assert trained.snakemake("results/figure.txt").jobs == {"export": 2}
    assert (trained.folder / "results/figure.txt").read_text().split() == sorted(f"results/{path}" for path in paths)
    assert "mean 'results/datasets/main/export/nanogpt/train.bin'?" in trained.snakemake("never", ok=False).output


def test_a_users_rule_may_write_into_a_results_folder(trained):
    trained.own_workflow(f"""{INCLUDE}
        rule convert:
            input: "results/runs/{{r}}/model/config.json"
            output: "results/runs/{{r}}/model/model.gguf"
            shell: "cp {{input}} {{output}}"

        rule pack:
            input: "{{file}}"
            output: "{{file}}.gz"
            shell: "gzip < {{input}} > {{output}}"
    """)
    export = trained.folder / "results/datasets/main/export/nanogpt"
    shutil.rmtree(export, ignore_errors=True)
    targets = ["results/runs/a/model/model.gguf", "results/datasets/main/export/nanogpt/train.bin.gz"]
    assert trained.snakemake(*targets).jobs == {"export": 1}
    assert gzip.decompress((export / "train.bin.gz").read_bytes()) == (export / "train.bin").read_bytes()
    assert trained.result("runs/a/model/model.gguf")["n_layer"] == 1
    assert "Nothing to be done" in trained.snakemake(*targets).output


def test_a_dry_run_shows_the_rules_behind_a_report_that_will_change(trained):
    trained.own_workflow(f"""{INCLUDE}
        rule send:
            input: "results/report.html", "results/summary.csv"
            output: "sent"
            shell: "touch {{output}}"
    """)
    trained.write("sent", "")
    assert not trained.snakemake("sent", "-n").planned
    trained.write_jsonl("data/a.jsonl", prose(61))
    assert trained.snakemake("sent", "-n").planned.keys() >= {"train", "result_report", "result_summary", "send"}


def test_needs_that_no_rule_makes_are_named(project):
    project.configure({"sources": {"made": {"path": "made/*.jsonl", "needs": ["maed"]}}})
    output = project.snakemake(ok=False).output
    assert "MissingInputException" in output and "source 'made' needs maed, which no rule makes" in output


def test_a_users_rule_follows_the_result(project):
    """It runs again when the result changes, and not when a file was only touched."""
    project.configure(project.small_corpus(20))
    project.own_workflow(f"""{INCLUDE}
        rule count:
            input: "{MANIFEST}"
            output: "copy.json"
            shell: "cp {{input}} {{output}}; printf x >> count.ran"

        rule after:
            input: "copy.json"
            output: "last.json"
            shell: "cp {{input}} {{output}}; printf x >> after.ran"
    """)
    project.settle(MANIFEST.removeprefix("results/"))
    project.snakemake("last.json")
    (project.folder / "data/a.jsonl").touch()
    assert project.snakemake("last.json").jobs == {"cut": 1}
    assert (times_run(project, "count"), times_run(project, "after")) == (1, 1)
    project.write_jsonl("data/a.jsonl", prose(21))
    project.snakemake("last.json")
    assert json.loads((project.folder / "last.json").read_text())["documents"] == 21


def test_a_rule_that_makes_a_source_runs_first_and_only_when_snakemake_would(project):
    config = project.small_corpus(20)
    config["sources"]["made"] = {"path": "made/*.jsonl", "needs": ["made"]}
    config["datasets"]["main"]["sources"].append("made")
    project.configure(config)
    project.write_jsonl("raw.jsonl", prose(5, seed=1))
    project.own_workflow(f"""{INCLUDE}
        rule convert:
            input: "raw.jsonl"
            output: directory("made")
            shell: "mkdir made; cp raw.jsonl made/a.jsonl; printf x >> convert.ran"
    """)
    assert "your own rules have yet to make made" in project.tokenonce("status", "--configfile", "mine.yaml").output
    planned = project.snakemake("prepare", "-n").planned
    assert (planned["convert"], planned["cut"], planned["assemble"]) == (1, 2, 1)
    project.snakemake("prepare")
    assert project.documents() == reference_ids(prose(20) + prose(5, seed=1))
    for flags in ([], ["-n"]):
        assert "Nothing to be done" in project.snakemake("prepare", *flags).output

    project.write_jsonl("raw.jsonl", prose(6, seed=1))
    assert project.snakemake("prepare", "-n").planned["pretokenize"] == 1
    assert {entry["name"] for entry in project.snakemake("prepare").entries} == {"made", "main"}
    assert project.documents() == reference_ids(prose(20) + prose(6, seed=1))
    shutil.rmtree(project.folder / "made")
    assert project.snakemake("prepare").jobs == {"cut": 1}
    assert times_run(project, "convert") == 3


def test_as_a_module(project):
    """Two of them, with their configs inside the user's, beside keys and hooks that are none of ours."""
    project.small_corpus(20)
    project.configure(
        """
        samples: [1, 2]
        common: &common
          sources: {docs: {path: data}}
          tokenizers: {small: {path: tokenizer}}
          datasets: {main: {sources: [docs], tokenizer: small, validation: 1e-1}}
        lm: {<<: *common, x-note: mine}
        """
    )
    project.own_workflow(f"""
        import tokenonce

        rule all:
            input: "both.txt"

        module lm:
            snakefile: tokenonce.SNAKEFILE
            config: config["lm"]
        use rule * from lm as lm_*
        use rule clean from lm as lm_clean with:
            priority: 5

        module second:
            snakefile: tokenonce.SNAKEFILE
            config: {{**config["common"], "results": "other", "shard_size": "2kB"}}
        use rule * from second as second_*

        rule both:
            input: "{MANIFEST}", "other/datasets/main/manifest.json"
            output: "both.txt"
            run:
                print(config["samples"], len(rules.lm_prepare.input), file=open(output[0], "w"))

        onsuccess:
            shell("touch hooked")
    """)
    assert project.snakemake().jobs["pretokenize"] == 1
    assert (project.folder / "both.txt").read_text() == "[1, 2] 2\n" and (project.folder / "hooked").exists()
    assert project.documents() == reference_ids(prose(20))
    assert len(json.loads((project.folder / "other/datasets/main/manifest.json").read_text())["shards"]) > 1
    forced = project.snakemake("lm_prepare", "-R", "lm_clean")
    assert forced.jobs == {"clean": 1} and "lm_clean docs: done" in forced.output
    assert len(list(project.folder.glob("store/projects/*"))) == 2
    assert "dataset `main`: ready" in project.tokenonce("status", "--configfile", "mine.yaml", "--section", "lm").output


def test_a_modules_prefix_is_refused_with_its_cure(project):
    project.configure({"lm": project.small_corpus(20)})
    project.own_workflow("""
        import tokenonce
        module lm:
            snakefile: tokenonce.SNAKEFILE
            config: config["lm"]
            prefix: "inner"
        use rule * from lm as lm_*
    """)
    assert "set `store` and `results` in its config" in project.snakemake("lm_prepare", "-n", ok=False).output


@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
def test_the_users_own_rule_all(project, order):
    project.configure(project.small_corpus(20))
    project.own_workflow("".join([f'\n        rule all:\n            input: "{MANIFEST}"\n', INCLUDE][::order]))
    planned = project.snakemake("-n").planned
    assert planned["result_manifest"] and not planned["result_report"]


def test_a_users_failing_rule_is_reported_as_snakemake_does(trained):
    trained.own_workflow(f"""{INCLUDE}
        rule broken:
            input: "{MANIFEST}"
            output: "never"
            shell: "echo my own words; false"
    """)
    output = trained.snakemake("never", ok=False).output
    assert "my own words" in output and "Error in rule broken" in output and "Exiting because" in output


def test_the_manuals_examples_plan_what_it_says(project):
    page = (CHECKOUT / "docs/extending.md").read_text()
    included, as_a_module = re.findall(r"```snakemake\n(import.*?)```", page, re.S)
    config = re.search(r"```yaml\n(.*?)```", page, re.S)[1]
    project.config_arguments = []
    project.write("notes.txt", "\n".join(prose(20)))
    project.write("config/config.yaml", config)
    project.own_workflow(included)
    order = list(project.snakemake("-n").planned)
    assert order.index("collect") < order.index("cut") < order.index("train") < order.index("measure")
    assert project.snakemake("results/datasets/main/manifest.json").jobs["assemble"]

    project.write("config.yaml", "lm:\n" + textwrap.indent(config, "  "))
    project.own_workflow(as_a_module)
    assert {"lm_train", "lm_all"} <= set(project.snakemake("-n").planned)
