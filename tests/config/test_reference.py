"""The Default column of docs/config.md says what happens without a setting."""

import re

import pytest

from tokenonce.config.load import load
from tokenonce.config.reference import reference

CONFIG = """\
sources:
  news: {path: data, SOURCE}
tokenizers:
  gpt2: {hub: gpt2}
datasets:
  main: {sources: [news], tokenizer: gpt2, DATASET}
"""


@pytest.fixture(scope="module")
def rows():
    """The type, default and meaning of each setting, by its table's heading and its name."""
    found = {}
    for table in re.split(r"^#+ ", reference(), flags=re.M)[1:]:
        heading = table.partition("\n")[0].strip("`")
        for name, *cells in re.findall(r"^\| `(\w+)` \| (.*?) \| (.*?) \| (.*) \|$", table, re.M):
            found[heading, name] = cells
    return found


@pytest.mark.parametrize(
    ("heading", "name", "shown"),
    [
        ("sources.NAME", "clean", "`minimal`"),
        ("sources.NAME", "split_by", "`file`"),
        ("datasets.NAME", "dedup", "`none`"),
        ("datasets.NAME", "validation", "`{fraction: 0.01, max_tokens: 10000000}`"),
    ],
)
def test_typing_the_default_of_a_section_changes_nothing(rows, tmp_path, heading, name, shown):
    def config_with(setting):
        text = CONFIG.replace("SOURCE" if heading == "sources.NAME" else "DATASET", setting)
        (tmp_path / "config.yaml").write_text(re.sub("SOURCE|DATASET", "", text))
        return load([tmp_path / "config.yaml"], {})[0]

    assert rows[heading, name][1] == shown
    assert config_with(f"{name}: {shown.strip('`')}") == config_with("")


def test_every_section_says_what_happens_without_it(rows):
    headings = {heading for heading, _ in rows}
    sections = {
        (heading, name): cells
        for (heading, name), cells in rows.items()
        if (name if heading == "The cluster file" else f"{heading}.{name}") in headings
    }
    assert {("runs.NAME", "execution"), ("The cluster file", "gpu"), ("sources.NAME.clean", "c4")} < set(sections)
    silent = [key for key, (_, default, meaning) in sections.items() if not default and "Without it" not in meaning]
    assert silent == []


def test_defaults_that_follow_the_preset_or_the_language_are_shown(rows):
    assert rows["sources.NAME.clean", "unicode"][1] == "on in `minimal` and `web`"
    assert rows["sources.NAME.clean", "c4"][1] == "on in `web`"
    assert rows["sources.NAME.clean", "mask"][1] == "off"
    assert rows["sources.NAME.clean.c4", "min_line_words"][1] == "`3` for English"
