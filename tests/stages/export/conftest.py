import pytest
from project import prose
from results_kit import Results, wide_tokenizer_json

from tokenonce.config.export import FORMATS


@pytest.fixture
def lab(tmp_path):
    return Results(tmp_path / "project", report=False)


def _mixture(folder, vocab_size=None):
    """Two weighted sources, with blank lines, duplicates and a task's text among them, in every format."""
    lab = Results(folder, report=False)
    lab.texts = prose(150)
    docs, books = lab.texts[:100], lab.texts[100:]
    lab.write_jsonl("data/a.jsonl", [*docs[:30], "", " ", *docs[30:60]])
    lab.write_jsonl('data/b, "more".jsonl', [*docs[60:], *docs[:5]])
    lab.write_jsonl("books.jsonl", books)
    lab.write_jsonl("task.jsonl", docs[40:50])
    if vocab_size:
        lab.write("tokenizer/tokenizer.json", wide_tokenizer_json(vocab_size))
    lab.config["sources"]["books"] = {"path": "books.jsonl"}
    lab.config["tasks"] = {"quiz": {"type": "last_word", "path": "task.jsonl"}}
    lab.config["datasets"]["main"] |= {
        "sources": {"books": 0.25, "docs": 0.75},
        "dedup": "exact",
        "decontaminate": ["quiz"],
        "export": [form for form in FORMATS if form != "nanogpt" or (vocab_size or 0) <= 2**16],
    }
    lab.make()
    return lab


@pytest.fixture(scope="session")
def mixture(tmp_path_factory):
    return _mixture(tmp_path_factory.mktemp("mixture") / "it's a projéct")


@pytest.fixture(scope="session")
def wide_mixture(tmp_path_factory):
    return _mixture(tmp_path_factory.mktemp("wide"), vocab_size=100_278)


@pytest.fixture(params=["mixture", "wide_mixture"])
def either(request):
    return request.getfixturevalue(request.param)
