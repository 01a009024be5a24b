import json
from pathlib import Path

import pytest
from project import CHECKOUT

from tokenonce.config.config import Config
from tokenonce.config.errors import UserError
from tokenonce.config.load import load
from tokenonce.config.reference import reference

CLEAN = """\
sources:
  news: {path: data, clean: none}
tokenizers:
  gpt2: {hub: gpt2, revision: 0123456}
datasets:
  2024: {sources: [news], tokenizer: gpt2, validation: 1e-2}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, **overrides):
        Path("mine.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load([Path("mine.yaml")], overrides)

    return read


def test_values_mean_what_was_typed(read):
    config, _ = read(CLEAN)
    assert config.tokenizers["gpt2"].revision == "0123456"
    assert config.datasets["2024"].validation.fraction == 0.01
    assert config.runs == {}
    assert Config.restore(json.loads(json.dumps(config.as_json()))) == config


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n").rstrip(),
        "# a title\n---\n" + CLEAN + "runs:\n",
        CLEAN.replace("none", "None").replace("[news]", "news"),
    ],
)
def test_a_file_as_people_save_it_is_the_same_config(read, content):
    assert read(content) == read(CLEAN)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("sources:\n", "Sources:\n", "mine.yaml:1: Sources: unknown key; did you mean 'sources'?"),
        ("[news]", "[new]", "mine.yaml:6: datasets.2024.sources: there is no source 'new'; did you mean 'news'?"),
        ("clean: none", "clean: minimum", "unknown value 'minimum'; did you mean 'minimal'?"),
        (", tokenizer: gpt2", "", "mine.yaml:6: datasets.2024.tokenizer: is required"),
        ("path: data", "path: $NOT_SET/data", "mine.yaml:2: sources.news.path.0: the environment variable $NOT_SET is"),
        ("1e-2", "5", "datasets.2024.validation.fraction: should be a share from 0 to 1"),
        ("path: data", "path: a, url: 'https://example.org/a'", "mine.yaml:2: sources.news: needs exactly one of"),
        ("tokenizers:", "sources:", 'mine.yaml:3: not valid YAML: found duplicate key "sources"'),
        ("  news:", "  ../news:", "a name may hold"),
        ("[news]", "{news: -1}", "datasets.2024.sources.news: should be a share above 0"),
        ("1e-2", "!!int x", "mine.yaml: not valid YAML"),
        ("sources:\n", "cluster: ~nobody-at-all/x\nsources:\n", "there is no cluster file"),
        (CLEAN, "- a list", "should hold settings"),
    ],
)
def test_a_mistake_gets_one_line_with_its_place(read, old, new, message):
    with pytest.raises(UserError) as error:
        read(CLEAN.replace(old, new))
    assert message in str(error.value) and "\n" not in str(error.value)


def test_a_section_is_checked_in_each_place_that_uses_it(read):
    text = "sources: {a: {path: a, split_by: line}}\ntasks: {t: {type: perplexity, path: t, split_by: %s}}"
    config, _ = read(text % "paragraph")
    assert (config.sources["a"].split_by.unit, config.tasks["t"].split_by.unit) == ("line", "paragraph")
    with pytest.raises(UserError, match="did you mean 'separator'"):
        read(text % "{seperator: x}")


def test_aliases_that_stand_for_a_billion_values_are_refused(read):
    lines = ["a0: &a0 [x]"] + [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 10)]
    with pytest.raises(UserError, match="too many values"):
        read("\n".join(lines))


def test_cluster_files_extend_each_other_and_give_defaults(read, monkeypatch):
    monkeypatch.setenv("SCRATCH", "/scratch")
    Path("base.yaml").write_text("gpu: {partition: big, runtime: 20:00:00}\nstore: $SCRATCH/store\nresults: $NOT_SET")
    Path("site.yaml").write_text("extends: base.yaml\ngpu: {gpus_per_node: 4}")
    config, cluster = read("results: mine", cluster="site.yaml")
    assert (cluster.gpu.partition, cluster.gpu.runtime, cluster.gpu.gpus_per_node) == ("big", 1200, 4)
    assert (config.store, config.results) == ("/scratch/store", "mine")
    with pytest.raises(UserError, match="did you mean 'jean-zay'"):
        read("", cluster="jeanzay")
    Path("base.yaml").write_text("extends: site.yaml")
    with pytest.raises(UserError, match="leads back"):
        read("", cluster="site.yaml")
    with pytest.raises(UserError, match="--config: clustr: unknown key; did you mean 'cluster'"):
        read("", clustr="lumi")


@pytest.mark.parametrize("path", sorted((CHECKOUT / "config/examples").glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_is_a_valid_config(path):
    config, _ = load([path], {})
    assert config.datasets or config.runs


def test_the_reference_page_is_current():
    assert (CHECKOUT / "docs/config.md").read_text() == reference(), "run `make docs`"
