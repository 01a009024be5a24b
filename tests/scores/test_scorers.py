import csv
import gzip
import json
import math

import fasttext
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from project import prose
from scores_kit import ids_of, scored_corpus, stored_scores, write_records

from tokenonce.config.errors import UserError
from tokenonce.job import savepoint
from tokenonce.stages.score_documents import fields


def score(project, config, spec, **source):
    config["sources"]["docs"] |= {"scores": {"it": spec}, **source}
    project.configure(config)
    project.settle()
    return stored_scores(project, "it")


def save_as(project, kind, rows):
    path = project.folder / f"rows.{kind}"
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=25)
    elif kind == "csv":
        with path.open("w", newline="") as file:
            file.write("An export\r\n")
            writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
            writer.writeheader()
            writer.writerows(rows)
    else:
        lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
        path.write_bytes({"json": json.dumps(rows).encode(), "jsonl": lines, "jsonl.gz": gzip.compress(lines)}[kind])
    return path.name


@pytest.mark.parametrize("kind", ["jsonl", "jsonl.gz", "json", "csv", "parquet"])
def test_a_field_stays_with_its_document_through_all_that_drops_others_and_a_killed_job(project, kind, monkeypatch):
    config, records = scored_corpus(project)
    rows = [
        {"text": r["text"], "Edu": number, "lang": "en" if number % 7 else "fr"} for number, r in enumerate(records)
    ]
    for number, text in {3: "", 20: "  ", 33: "\x00\x01", 34: "DROP"}.items():
        rows[number]["text"] = text
    project.write("steps.py", "def keep(text): return text != 'DROP'")
    source = {"path": save_as(project, kind, rows), "where": {"lang": "en"}, "clean": {"custom": "steps:keep"}}
    monkeypatch.setattr(savepoint, "SAVE_SECONDS", 0)
    written, write = [], fields.write_scores

    def dying(store, values):
        written.append(values.tolist())
        if len(written) == 3:
            raise KeyboardInterrupt
        return write(store, values)

    monkeypatch.setattr(fields, "write_scores", dying)
    with pytest.raises(KeyboardInterrupt):
        score(project, config, {"field": "edu"}, **source)
    assert score(project, config, {"field": "edu"}) == [n for n in range(120) if n % 7 and n not in (3, 20, 33, 34)]
    assert written[3] == written[2]


def test_a_field_that_holds_no_numbers_is_named(project):
    config, records = scored_corpus(project)
    with pytest.raises(UserError, match=r"no document has the score 'it'.*line 1: there is no field 'ed'.*'edu'"):
        score(project, config, {"field": "ed"})
    records[4]["edu"] = "3,5"
    write_records(project, records)
    with pytest.raises(UserError, match=r"a.jsonl, line 5: 'edu' holds '3,5', and a score needs a number"):
        score(project, config, {"field": "edu"})
    assert [math.isnan(value) for value in score(project, config, {"field": "edu"}, on_error="skip")].index(True) == 4


def test_an_end_includes_its_value_in_a_column_of_32_bit_floats(project):
    config, records = scored_corpus(project, 3)
    table = pa.table({"text": [r["text"] for r in records], "p": pa.array([0.89, 0.9, 0.95], pa.float32())})
    pq.write_table(table, project.folder / "a.parquet")
    config["datasets"]["main"]["where"] = {"it": {"min": 0.9}}
    score(project, config, {"field": "p"}, path="a.parquet")
    assert project.documents() == ids_of(records[1:])


def test_with_keep_each_download_is_fetched_once_for_all_its_scores(project, server):
    config, records = scored_corpus(project)
    files = ["".join(json.dumps(record) + "\n" for record in records[at : at + 20]) for at in range(0, 120, 20)]
    config["sources"]["docs"] = {
        "url": [server.add(f"/{number}.jsonl", file.encode()) for number, file in enumerate(files)],
        "keep": ["tokens"],
        "scores": {"edu": {"field": "edu"}, "commas": {"function": "mine:commas"}},
    }
    config["datasets"]["main"]["where"] = {"edu": {"min": 2}, "commas": {"min": 1}}
    project.configure(config)
    project.settle()
    assert project.documents() == ids_of(r for r in records if r["edu"] >= 2 and "," in r["text"])
    assert project.items["cut"] == 6 and project.ran["discard"] > 1
    assert sorted(server.fetched()) == [f"{number}.jsonl" for number in range(6)]
    assert not list(project.folder.glob("store/objects/*/*.zst"))
    config["sources"]["docs"]["scores"]["p"] = {"field": "meta.p"}
    project.configure(config)
    project.settle()
    assert stored_scores(project, "p") == [record["meta"]["p"] for record in records]
    assert {"cut", "pretokenize"}.isdisjoint(project.ran)


def test_a_filter_scores_what_it_would_keep_as_a_cleaning_step(project):
    config, records = scored_corpus(project)
    rules = {"gopher_quality": {"min_words": 40}}
    values = score(project, config, {"filter": rules})
    config["sources"]["docs"] = {"path": "data/a.jsonl", "clean": rules}
    project.configure(config)
    project.settle()
    assert set(values) == {0, 1}
    assert project.documents() == ids_of(record for record, value in zip(records, values, strict=True) if value)


def test_a_function_is_keyed_by_its_code_and_arguments(project):
    config, records = scored_corpus(project)
    commas = [record["text"].count(",") for record in records]
    assert score(project, config, {"function": "mine:commas", "args": {"per": 2}}) == [count / 2 for count in commas]
    assert score(project, config, {"function": "mine:commas"}) == commas
    project.write("mine.py", "import numpy\ndef commas(texts): return numpy.array([',' in text for text in texts])")
    assert score(project, config, {"function": "mine:commas"}) == [count > 0 for count in commas]


@pytest.mark.parametrize(
    "body, message",
    [
        ("len(texts)", "should return a list of numbers, not int"),
        ("[1]", r"texts, and returned 1 values"),
        ("texts", "each score should be a number or None"),
        ("1 / 0", r"ZeroDivisionError.*\(mine.py, line 1\)"),
        ("[None] * len(texts)", "no document has the score"),
    ],
)
def test_a_function_that_fails_is_named(project, body, message):
    config, _ = scored_corpus(project)
    project.write("mine.py", f"def f(texts): return {body}")
    with pytest.raises(UserError, match=message):
        score(project, config, {"function": "mine:f"})


@pytest.fixture(scope="module")
def model_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fasttext")
    lines = (f"__label__{'code' if '(' in text else 'words'} {text}\n" for text in prose(300))
    (folder / "train.txt").write_text("".join(lines))
    model = fasttext.train_supervised(str(folder / "train.txt"), dim=8, epoch=5, thread=1, verbose=0, lr=0.5)
    model.save_model(str(folder / "model.bin"))
    model.quantize(qnorm=True, cutoff=300)
    model.save_model(str(folder / "model.ftz"))
    return folder


def by_library(path, label, records):
    model = fasttext.load_model(str(path))
    predictions = (model.predict(record["text"].replace("\n", " "), k=-1) for record in records)
    return [dict(zip(*prediction, strict=True)).get(f"__label__{label}", 0) for prediction in predictions]


@pytest.mark.parametrize("name", ["model.bin", "model.ftz"])
def test_fasttext_scores_are_the_librarys_and_a_cut_model_is_refused(project, model_files, name):
    config, records = scored_corpus(project)
    records[0]["text"] = records[0]["text"].replace(" ", "\n", 3)
    write_records(project, records)
    whole = (model_files / name).read_bytes()
    project.write(name, whole)
    values = score(project, config, {"fasttext": name, "label": "code"})
    assert values == by_library(model_files / name, "code", records) and len(set(values)) > 100
    project.write("moved", whole)
    score(project, config, {"fasttext": "moved", "label": "__label__code"})
    assert "score_documents" not in project.ran
    with pytest.raises(UserError, match="has no label 'cod'; did you mean 'code'"):
        score(project, config, {"fasttext": name, "label": "cod"})
    for size in (0, 100, len(whole) // 2, len(whole) - 1):
        project.write(name, whole[:size])
        with pytest.raises(UserError, match="is cut short, or is no fastText model"):
            score(project, config, {"fasttext": name, "label": "code"})


def test_a_fasttext_model_comes_from_the_hub(project, model_files, server):
    config, records = scored_corpus(project)
    server.publish("some/filter", {"models/small.bin": (model_files / "model.bin").read_bytes()}, "model")
    spec = {"fasttext": {"hub": "some/filter", "file": "models/small.bin"}, "label": "words"}
    assert score(project, config, spec) == by_library(model_files / "model.bin", "words", records)
    spec["fasttext"]["file"] = "small.bin"
    with pytest.raises(UserError, match=r"has no file 'small.bin'.*models/small.bin"):
        score(project, config, spec)


def test_the_published_language_identifier_scores_as_in_the_library(project, shared_data):
    config, records = scored_corpus(project, 30)
    records += [{"text": "Ceci est une phrase écrite en français."}, {"text": "これは日本語の文章です。"}]
    write_records(project, records)
    values = score(project, config, {"fasttext": str(shared_data / "web/lid.176.ftz"), "label": "en"})
    assert values == by_library(shared_data / "web/lid.176.ftz", "en", records) and max(values[-2:]) < 0.01


@pytest.mark.parametrize(
    "spec, message",
    [
        ({"field": "a", "filter": "fineweb"}, "needs exactly one of"),
        ({"fasttext": "lid.ftz"}, "needs the `label`"),
        ({"fasttext": {"hub": "a/b"}, "label": "x"}, "needs a repository and its file"),
        ({"field": "a", "label": "x"}, "goes with `fasttext` or `classifier`"),
        ({"filter": "c4"}, "changes the text"),
        ({"filter": "gopher"}, "unknown key"),
        ({"function": "mine.py"}, "should be module:function"),
    ],
)
def test_mistakes_in_a_score_are_named(project, spec, message):
    with pytest.raises(UserError, match=message):
        score(project, project.small_corpus(1), spec)
