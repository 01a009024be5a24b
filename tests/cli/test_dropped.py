"""`tokenonce inspect --dropped`, and the sizes of what a dataset loses."""

import json

import pytest
from cleaning_kit import configure, random_texts, with_changes
from project import Project, reference_ids

from tokenonce.data import draw

MANIFEST = "datasets/main/manifest.json"
SHORT, BRACES = "gopher_quality: too few words", "own.keep: rejected"
GOOD = [f"{text} and the rest of it" for text in random_texts(40, 70)]
STEP = "def keep(text):\n    return '{' not in text and text.removesuffix(' Sign up!')\n"


def text_of(line):
    return [f"short {line}", f"{GOOD[0]} {{ {line}", f"short {line}", f"{GOOD[line // 4 % 40]} Sign up!"][line % 4]


# The second file has no shard, nor have its pieces, and they come after the first few of their reason.
FILES = {
    "web/a.jsonl": [text_of(line) for line in range(1, 161)],
    "web/b.jsonl": [f"{GOOD[1]} {{ {line}" for line in range(30)],
    "web/c.jsonl": [GOOD[5], with_changes(GOOD[6], [69]), "short\x1b[2J", *[""] * 9],
}
TEXTS = {(file, line): text for file, texts in FILES.items() for line, text in enumerate(texts, 1)}
DROPPED = {
    SHORT: {place: text for place, text in TEXTS.items() if text.startswith("short")},
    BRACES: {place: text for place, text in TEXTS.items() if "{" in text},
}


def make(project, source=None, **dataset):
    for file, texts in FILES.items():
        project.write_jsonl(file, texts)
    project.write("own.py", STEP)
    clean = {"gopher_quality": {}, "custom": "own:keep"}
    configure(project, {"web": {"clean": clean, **(source or {})}}, **{"dedup": "near", **dataset})
    project.configure(json.loads((project.folder / "mine.yaml").read_text()) | {"shard_size": "3kB"})
    project.settle()
    return project


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    return make(Project(tmp_path_factory.mktemp("web")))


def inspect(project, *arguments, ok=True):
    output = project.tokenonce("inspect", *arguments, "--configfile", "mine.yaml", ok=ok).output
    return json.loads(output) if "--json" in arguments else output


def places(documents):
    return {(document["file"], document["line"]): document["text"] for document in documents}


def written(project, *reason):
    inspect(project, "--dropped", *reason, "--output", "out.jsonl")
    return [json.loads(line) for line in (project.folder / "out.jsonl").read_text().splitlines()]


def test_all_dropped_documents_are_written_whole_with_their_place(web):
    for reason, texts in {**DROPPED, "empty": {place: "" for place, text in TEXTS.items() if not text}}.items():
        found = written(web, reason)
        assert places(found) == texts and len(found) == len(texts)
    reasons = [document["reason"] for document in written(web)]
    assert {reason: reasons.count(reason) for reason in reasons} == web.result(MANIFEST)["sources"][0]["dropped"]


def test_a_draw_follows_its_seed_and_reaches_every_document(web):
    def drawn(seed, count):
        found = inspect(web, "--dropped", "own.keep", "--seed", seed, "--count", count, "--json")
        assert (len(found["dropped"]), found["documents"], found["located"], found["notes"]) == (count, 70, 70, [])
        return places(found["dropped"])

    assert drawn(1, 5) == drawn(1, 5) != drawn(2, 5)
    seen = {place: text for seed in range(12) for place, text in drawn(seed, 35).items()}
    assert seen == {place: text[:300] for place, text in DROPPED[BRACES].items()}


def test_with_no_reason_each_has_a_few_and_a_dataset_may_follow_the_option(web):
    reasons = [document["reason"] for document in inspect(web, "--dropped", "--json")["dropped"]]
    assert reasons == ["duplicate"] * 2 + ["empty"] * 3 + [SHORT] * 3 + [BRACES] * 3
    for target in ("main", "results/datasets/main"):
        assert inspect(web, "--dropped", target) == inspect(web, "main", "--dropped")
    assert "short\\x1b[2J" in inspect(web, "--dropped", SHORT, "--count", 1000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dropped", "gofer"], f"before its colon:\n  duplicate\n  empty\n  {SHORT}\n  {BRACES}"),
        (["--dropped", "--source", "wob"], "did you mean 'web'?"),
        (["--dropped", "--count", 0], "at least 1"),
        (["--dropped", "--output", "web"], "not a plain file"),
        (["--dropped", "--output", "x", "--seed", 1], "takes no --count or --seed"),
        (["--output", "x"], "--output needs --dropped"),
    ],
)
def test_mistakes_are_refused(web, arguments, message):
    assert message in inspect(web, *arguments, ok=False)


def test_each_duplicate_names_the_document_that_was_kept(web):
    exact, near = written(web, "duplicate")
    for copy, original in ((exact, GOOD[5]), (near, GOOD[6])):
        kept = copy["kept"]
        assert TEXTS[kept["file"], kept["line"]] == f"{original} Sign up!" and kept["text"] == original[:300]
        assert (copy["text"], kept["fate"]) == (TEXTS[copy["file"], copy["line"]], "train")
    shown = inspect(web, "--dropped", "duplicate")
    assert "  a copy of [web] web/a.jsonl, line 23\n" in shown and "a near copy of [web] web/a.jsonl, line 27" in shown


def test_losses_have_bytes_and_tokens_and_those_of_untokenized_text_are_estimates(web):
    source, copies = web.result(MANIFEST)["sources"][0], FILES["web/c.jsonl"][:2]
    tokens, size = sum(map(len, reference_ids(copies))), len("".join(copies).encode())
    assert source["lost"]["duplicate"] == {"documents": 2, "bytes": size, "tokens": tokens, "estimated": []}
    assert source["lost"]["empty"] == {"documents": 9, "bytes": None, "tokens": None, "estimated": []}
    assert source["trimmed"]["bytes"] == 40 * len(" Sign up!")
    for reason, texts in DROPPED.items():
        loss = source["lost"][reason]
        assert (loss["bytes"], loss["estimated"]) == (len("".join(texts.values()).encode()), ["tokens"])
    guess = source["lost"][BRACES]["tokens"]
    assert guess == pytest.approx(sum(map(len, reference_ids(DROPPED[BRACES].values()))), rel=0.1)
    assert f" ~{guess:,}  {BRACES}" in inspect(web) and f" {tokens:,}  duplicate" in inspect(web)
    assert f"≈ −{guess:,}\n" in (web.folder / "results/report.html").read_text()


@pytest.mark.parametrize("most_shards", [1000, 3])
def test_several_late_losses_are_exact_or_say_that_they_are_not(project, monkeypatch, most_shards):
    monkeypatch.setattr(draw, "MOST_SHARDS", most_shards)
    project.write_jsonl("web/a.jsonl", GOOD + GOOD[:9])
    project.write_jsonl("quiz.jsonl", GOOD[20:24])
    tasks = {"quiz": {"type": "perplexity", "path": "quiz.jsonl"}}
    configure(project, {"web": {}}, tasks, dedup="exact", decontaminate=["quiz"])
    project.configure(json.loads((project.folder / "mine.yaml").read_text()) | {"shard_size": "2kB"})
    project.settle(MANIFEST)
    lost = project.result(MANIFEST)["sources"][0]["lost"]
    tokens = [sum(map(len, reference_ids(texts))) for texts in (GOOD[:9], GOOD[20:24])]
    found, sampled = [lost[reason]["tokens"] for reason in ("duplicate", "contaminated")], most_shards == 3
    assert found == pytest.approx(tokens, rel=0.2 * sampled) and sum(found) == sum(tokens)
    assert lost["duplicate"]["estimated"] == ["bytes", "tokens"] * sampled


def test_without_the_text_the_places_are_still_given(project):
    make(project, {"keep": ["tokens"]}, dedup="exact")
    assert places(written(project, SHORT)) == dict.fromkeys(DROPPED[SHORT], "")
    assert "no longer has the text" in inspect(project, "--dropped", SHORT)
    [copy] = written(project, "duplicate")
    assert copy["text"] == GOOD[5] and copy["kept"]["exact"]


def test_records_of_an_earlier_release_give_what_they_have_and_name_the_cure(project):
    make(project)
    for path in project.folder.glob("store/records/[cd][lu]*/*/*.json"):
        record = json.loads(path.read_text())
        record["files"].pop("copy_of", None)
        new_fields = ("positions", "places", "dropped_bytes", "trimmed_bytes")
        path.unlink()
        path.write_text(json.dumps({name: value for name, value in record.items() if name not in new_fields}))
    assert set(project.settle()) == {"publish"}
    assert project.result(MANIFEST)["sources"][0]["lost"][SHORT]["bytes"] is None
    assert places(written(project, SHORT)).items() < DROPPED[SHORT].items()
    assert [copy["kept"] for copy in written(project, "duplicate")] == [None, None]
    shown = inspect(project, "--dropped")
    assert " of the 162 dropped documents" in shown and all(f"-R {rule}" in shown for rule in ("cut", "clean", "dedup"))

    project.write_jsonl("web/d.jsonl", ["short one"])
    project.settle()
    loss = project.result(MANIFEST)["sources"][0]["lost"][SHORT]
    assert loss["bytes"] == 82 * len("short one") and loss["estimated"] == ["bytes", "tokens"]

    assert set(project.settle(force=["clean", "dedup"])) == {"clean", "dedup", "publish"}
    assert len(written(project, SHORT)) == 82 and all(copy["kept"] for copy in written(project, "duplicate"))
