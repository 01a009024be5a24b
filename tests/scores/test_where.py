import json
import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
from project import prose
from scores_kit import ids_of, scored_corpus, write_records

from tokenonce.config.errors import UserError
from tokenonce.data.losses import source_losses
from tokenonce.job import savepoint
from tokenonce.stages.assemble.top import TopSearch

SCORES = {"edu": {"field": "edu"}, "p": {"field": "meta.p"}, "commas": {"function": "mine:commas"}}
MANIFEST = "datasets/main/manifest.json"
SCORING = {"score_documents", "pretokenize", "clean", "cut", "dedup"}


@pytest.fixture
def corpus(project):
    config, records = scored_corpus(project)
    config["sources"]["docs"]["scores"] = SCORES
    return config, records


def select(project, config, where, **settings):
    config["datasets"]["main"] |= {"where": where, **settings}
    project.configure(config)
    project.settle()
    return project.documents(split="train")


def test_thresholds_of_two_scores_score_and_tokenize_once_and_equal_a_plain_filter(project, corpus):
    config, records = corpus
    for number, (least, most) in enumerate([(0, 9), (1, 5), (2, 3), (3, 2), (4, 4)]):
        kept = select(project, config, {"edu": {"min": least}, "commas": {"max": most}})
        assert kept == ids_of(r for r in records if r["edu"] >= least and r["text"].count(",") <= most)
        assert SCORING.isdisjoint(project.ran) == (number > 0)


def test_adding_a_score_changes_no_key_and_a_renamed_one_is_not_made_again(project):
    config, _ = scored_corpus(project)
    select(project, config, {})
    before = {kind: project.made(kind) for kind in ("cut", "clean", "shard", "dataset")}
    config["sources"]["docs"]["scores"] = SCORES
    select(project, config, {})
    assert project.ran["score_documents"] == 3
    assert before == {kind: project.made(kind) for kind in before}
    select(project, config, {"commas": {"min": 1}})
    config["sources"]["docs"]["scores"] = {"marks": SCORES["commas"]}
    select(project, config, {"marks": {"min": "1.0"}})
    assert set(project.ran) == {"publish"}


def test_an_edit_scores_only_its_pieces_again_and_an_edited_field_tokenizes_nothing(project, corpus):
    config, records = corpus
    config["sources"]["docs"]["scores"] = {"commas": SCORES["commas"]}
    config["shard_size"] = "3kB"
    select(project, config, {"commas": {"min": 2}})
    assert project.items["score_documents"] > 8
    records[50]["text"] += " a, b, c"
    write_records(project, records)
    assert select(project, config, {"commas": {"min": 2}}) == ids_of(r for r in records if r["text"].count(",") >= 2)
    assert 1 <= project.items["score_documents"] == project.items["pretokenize"] <= 2
    config["sources"]["docs"]["scores"] = SCORES
    select(project, config, {"edu": {"min": 4}})
    records[7]["edu"] = 9
    write_records(project, records)
    assert select(project, config, {"edu": {"min": 5}}) == ids_of([records[7]])
    assert "pretokenize" not in project.ran


@pytest.mark.parametrize("saves", [False, True])
def test_top_keeps_an_exact_share_whatever_the_ties(project, corpus, saves, monkeypatch):
    config, records = corpus
    monkeypatch.setattr(savepoint, "SAVE_SECONDS", 0 if saves else 1000)
    best = sorted(records, key=lambda record: -record["meta"]["p"])[:12]
    assert select(project, config, {"p": {"top": "10%"}}) == ids_of(r for r in records if r in best)
    smaller, larger = (select(project, config, {"edu": {"top": share}}) for share in (0.25, 0.3))
    assert (len(smaller), len(larger)) == (30, 36) and all(ids in larger for ids in smaller)
    edu = {tuple(ids): record["edu"] for ids, record in zip(ids_of(records), records, strict=True)}
    assert sorted(edu[tuple(ids)] for ids in larger) == sorted(edu.values())[-36:]


@pytest.mark.parametrize("seed", range(40))
def test_the_search_for_the_top_agrees_with_sorting(seed):
    chance = random.Random(seed)
    pool = [chance.choice([chance.gauss(0, 10.0 ** chance.randint(-9, 9)), 0.0, -0.0, math.inf, math.nan])]
    pool += [chance.gauss(0, 1) * chance.choice([1, 1e-12]) + chance.choice([0, 1]) for _ in range(seed**2)]
    scores = np.array([1.0] + [chance.choice(pool) for _ in range(chance.randint(1, 3000))])
    hashes = np.array([chance.getrandbits(64) for _ in scores], np.uint64)
    search = TopSearch(chance.choice([1, 1e-9, chance.random(), chance.random()]))
    while not search.is_done:
        for part in np.array_split(np.arange(len(scores)), 4):
            search.add(scores[part], hashes[part])
            search = TopSearch(**json.loads(json.dumps(vars(search))))
        search.end_pass()
    pairs = zip(scores.tolist(), hashes.tolist(), strict=True)
    ranked = sorted((pair for pair in pairs if not math.isnan(pair[0])), reverse=True)
    kept = [pair for pair in ranked if pair >= (search.score, search.least_hash)]
    assert kept == ranked[: max(math.ceil(search.share * len(ranked)), 1)]


def test_all_selections_validate_on_the_same_documents(project, corpus):
    config, records = corpus
    everything = select(project, config, {}, validation=0.2)
    held_out = project.documents(split="validation")
    for least in (2, 4):
        good = ids_of(record for record in records if record["edu"] >= least)
        assert select(project, config, {"edu": {"min": least}}) == [ids for ids in everything if ids in good]
        assert project.documents(split="validation") == held_out != []


def test_the_end_of_a_source_of_one_document_validates_even_if_it_is_left_out(project, corpus):
    config, records = corpus
    write_records(project, [{"text": " ".join(prose(20)), "edu": 1}], "book.jsonl")
    config["sources"]["book"] = {"path": "book.jsonl", "scores": {"edu": SCORES["edu"]}}
    everything = select(project, config, {}, sources=["docs", "book"], validation=0.2)
    held_out, amounts = project.documents(split="validation"), project.result(MANIFEST)["validation"]
    good = ids_of(record for record in records if record["edu"] >= 2)
    assert select(project, config, {"edu": {"min": 2}}) == [ids for ids in everything if ids in good]
    manifest = project.result(MANIFEST)
    assert (project.documents(split="validation"), manifest["validation"]) == (held_out, amounts)
    assert manifest["sources"][1]["lost"]["unselected"]["tokens"] == len(everything[-1])
    assert any("nothing of 'book'" in notice and "`tokenonce inspect main`" in notice for notice in project.notices)


def test_a_loss_of_no_text_has_a_size():
    """As where all that `where` takes of a source's one document is its start token."""
    amounts = {"train": {"tokens": 0, "bytes": 0}, "validation": {"tokens": 2, "bytes": 1}}
    source = {"duplicates": 0, "contaminated": 0, "unselected": 1, **amounts}
    dataset = SimpleNamespace(sources=[source], shards=[{"source": 0, "number": 0, "tokens": 3, "bytes": 1}])
    lost = source_losses(dataset, 0, {"read": 1, "kept": 1, "dropped": {}})["lost"]
    assert lost == {"unselected": {"documents": 1, "bytes": 0, "tokens": 1, "estimated": []}}


@pytest.mark.parametrize(
    "ends, kept", [({"min": 1e-50}, [1, 2, 3, 4]), ({"min": 3.00000001}, [4]), ({"max": 0.99999999}, [0])]
)
def test_an_end_just_beside_a_value_leaves_that_out(project, corpus, ends, kept):
    config, records = corpus
    assert select(project, config, {"edu": ends}) == ids_of(record for record in records if record["edu"] in kept)


def test_duplicates_go_first_and_are_found_once_for_all_thresholds(project, corpus):
    config, records = corpus
    write_records(project, [*records, *records[:40]])
    best = sorted(records, key=lambda record: -record["meta"]["p"])
    for count in (12, 30):
        kept = select(project, config, {"p": {"top": count / 120}}, dedup="exact")
        assert sorted(kept) == sorted(ids_of(best[:count]))
    assert SCORING.isdisjoint(project.ran)


def test_documents_without_a_score_are_left_out_and_counted(project, corpus):
    config, records = corpus
    del records[0]["edu"]
    records[1]["edu"], records[2]["edu"], records[3]["edu"], records[4]["edu"] = None, "", " 3.5", True
    records[5]["edu"] = "FALSE"
    write_records(project, records)
    assert select(project, config, {"edu": {"max": 9}}) == ids_of(records[3:])
    assert any("3 documents of 'docs' lack a score" in notice for notice in project.notices)
    assert any("`tokenonce inspect main --dropped unscored`" in notice for notice in project.notices)


def test_a_range_may_apply_to_some_sources_only(project, corpus):
    config, records = corpus
    books = [{"text": text.upper()} for text in prose(20)]
    write_records(project, books, "books.jsonl")
    config["sources"]["books"] = {"path": "books.jsonl"}
    with pytest.raises(UserError, match=r"'books' has no score 'edu'.*`sources: \[docs\]`"):
        select(project, config, {"edu": {"min": 3}}, sources=["docs", "books"])
    kept = select(project, config, {"edu": {"min": 3, "sources": "docs"}})
    assert kept == ids_of([*(record for record in records if record["edu"] >= 3), *books])


def test_a_selection_of_nothing_is_refused_with_the_scores_that_there_are(project, corpus):
    with pytest.raises(UserError, match=r"leaves nothing of 'docs' to train on. 'edu' lies between 0 and 4"):
        select(project, corpus[0], {"edu": {"min": 5}})


def test_a_range_can_be_swept_under_a_dataset_or_a_run(project, corpus):
    config, records = corpus
    config["datasets"]["good"] = config["datasets"]["main"] | {"sweep": {"where.edu.min": [2, 4]}}
    run = {"model": {"type": "llama"}, "train": {"steps": 1}}
    config["runs"] = {
        "a": run | {"dataset": "good", "sweep": {"train.seed": [0, 1]}},
        "b": run | {"dataset": "main", "sweep": {"dataset.where.edu.min": [3], "train.seed": [0, 1]}},
        "c": run | {"sweep": {"dataset": ["main", "good"]}},
    }
    project.configure(config)
    assert [run.dataset for run in project.plan().config.runs.values()] == [
        *["good-min=2", "good-min=2", "good-min=4", "good-min=4"],
        *["main-min=3", "main-min=3"],
        *["main", "good-min=2", "good-min=4"],
    ]
    names = {"good-min=2": 2, "main-min=3": 3, "good-min=4": 4}
    project.settle(*(f"datasets/{name}/manifest.json" for name in names))
    for name, least in names.items():
        assert project.documents(name) == ids_of(record for record in records if record["edu"] >= least)
    assert project.ran["pretokenize"] == 1


@pytest.mark.parametrize(
    "where, message",
    [
        ({"edy": {"min": 1}}, "has no score 'edy'; did you mean 'edu'"),
        ({"edu": 3}, "should be a range such as"),
        ({"edu": {}}, "needs `min`, `max` or `top`"),
        ({"edu": {"min": "3,5"}}, "should be a number"),
        ({"edu": {"min": 3, "max": 2}}, "is above `max`"),
        ({"edu": {"top": 10}}, "should be a share"),
        ({"edu": {"top": 0.1, "min": 0}}, "takes the place of `min`"),
        ({"edu": {"min": 1, "sources": ["doc"]}}, "trains on no source 'doc'"),
    ],
)
def test_mistakes_in_where_are_named(project, corpus, where, message):
    with pytest.raises(UserError, match=message):
        select(project, corpus[0], where)
