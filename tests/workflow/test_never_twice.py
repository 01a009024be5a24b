"""The table in docs/store.md, row by row: what each event tokenizes and trains again, by the journal."""

import copy
import gzip
import json
import lzma
import os
import shutil

import pytest
from project import Project, prose, reference_ids, small_tokenizer_json

RUN = {
    "dataset": "main",
    "model": {"type": "gpt2", "config": {"n_layer": 1, "n_embd": 16, "n_head": 2}},
    "train": {"steps": 2, "sequence_length": 16, "batch_size": 2},
}
MANIFEST = "results/datasets/main/manifest.json"
TEXTS = prose(260)
A, B, OTHER, NEW = TEXTS[:200], TEXTS[200:220], TEXTS[220:240], TEXTS[240:]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished"))
    config = project.small_corpus()
    project.write_jsonl("data/a.jsonl", A)
    project.write_jsonl("data/b.jsonl", B)
    project.write_jsonl("other.jsonl", OTHER)
    config["sources"]["other"] = {"path": "other.jsonl"}
    config["datasets"]["main"]["sources"] = {"docs": 0.7, "other": 0.3}
    config["runs"] = {"tiny": RUN}
    project.configure(config)
    project.settle()
    assert len(project.made("shard")) > 6
    return project, config


class Copy(Project):
    """The finished project, moved to a new folder with its store."""

    def __init__(self, finished, folder):
        original, config = finished
        super().__init__(shutil.copytree(original.folder, folder, symlinks=True))
        self.config = copy.deepcopy(config)
        self.shards, self.runs = self.made("shard"), self.made("run")

    def rerun(self, *arguments, ok=True):
        self.configure(self.config)
        return self.snakemake(*arguments, ok=ok)

    def assert_redoes_nothing(self, store="store"):
        outcome = self.rerun()
        assert not {"clean", "pretokenize", "assemble", "train", "evaluate"} & set(outcome.jobs), outcome.output
        assert (self.made("shard", store), self.made("run", store)) == (self.shards, self.runs)
        return outcome

    def tokenized_again(self):
        """Prepare the dataset, check that it would now be trained on, and count the shards that were made."""
        before, jobs = self.made("shard"), self.rerun(MANIFEST).jobs
        assert bool(jobs["pretokenize"]) == (self.made("shard") != before)
        assert self.settle(until="train").name == "train.json"
        return len(self.made("shard").items() - self.shards.items())


@pytest.fixture
def moved(finished, tmp_path):
    return Copy(finished, tmp_path / "moved")


def test_running_again_starts_no_job_and_needs_no_snakemake_metadata(finished):
    project, _ = finished
    assert "Nothing to be done" in project.snakemake().output
    shutil.rmtree(project.folder / ".snakemake")
    assert "Nothing to be done" in project.snakemake().output
    assert "Nothing to be done" in project.snakemake("-n").output
    assert not project.journal() and project.documents() == reference_ids(A + B + OTHER)


def test_moving_the_project_and_store_and_touching_and_renaming_files(moved):
    (moved.folder / "data/a.jsonl").rename(moved.folder / "data/z.jsonl")  # which changes their order too
    (moved.folder / "other.jsonl").touch()
    (moved.folder / "store").rename(moved.folder.parent / "elsewhere")
    moved.config["store"] = "../elsewhere"
    key = moved.result("datasets/main/manifest.json")["key"]
    moved.assert_redoes_nothing("../elsewhere")
    assert moved.result("datasets/main/manifest.json")["key"] == key
    assert moved.documents() == reference_ids(B + A + OTHER)


def test_renaming_and_reordering_everything_and_changing_how_it_runs(moved):
    moved.write("site.yaml", "cpu: {partition: other, cpus: 7}\nmax_jobs: 3")
    moved.write("tok/tokenizer.json", json.dumps(json.loads(small_tokenizer_json()), indent=3, sort_keys=True))
    execution = {"execution": {"checkpoint_every": 1}, "resources": {"runtime": "20h"}}
    moved.config = {
        "runs": {"renamed": {**RUN, "dataset": "corpus", **execution}},
        "datasets": {"corpus": {"validation": "10%", "tokenizer": "bpe", "sources": {"a": 3, "z": 7}}},
        "tokenizers": {"bpe": {"path": "tok/tokenizer.json"}},
        "sources": {"a": {"path": ["other.jsonl"], "clean": "minimal"}, "z": {"path": "data"}},
        "shard_size": 10000,
        "cluster": "site.yaml",
    }
    moved.assert_redoes_nothing()
    assert moved.result("runs/renamed/metrics.json")["validation"]["loss"] > 0


def test_compressing_the_same_text_differently(moved):
    for name, ending, compress in (("data/a.jsonl", ".gz", gzip.compress), ("data/b.jsonl", ".xz", lzma.compress)):
        moved.write(name + ending, compress((moved.folder / name).read_bytes()))
        (moved.folder / name).unlink()
    assert "gone" not in moved.assert_redoes_nothing().output


def test_new_training_and_selection_settings_tokenize_nothing(moved):
    moved.config["tasks"] = {"quiz": {"type": "last_word", "path": "other.jsonl", "limit": 2}}
    original = copy.deepcopy(moved.config)
    changes = [
        ("runs", "tiny", {"train": {**RUN["train"], "learning_rate": 0.02}}),
        ("runs", "tiny", {"train": {**RUN["train"], "sequence_length": 32}}),
        ("datasets", "main", {"validation": 0.3}),
        ("datasets", "main", {"sources": {"docs": 0.5, "other": 0.5}}),
        ("datasets", "main", {"dedup": "exact"}),
        ("datasets", "main", {"decontaminate": ["quiz"]}),
    ]
    for section, name, change in changes:
        moved.config = copy.deepcopy(original)
        moved.config[section][name].update(change)
        assert moved.tokenized_again() == 0, change


def test_going_back_to_an_earlier_config_restores_its_results(moved):
    first = moved.result("runs/tiny/metrics.json")
    moved.config["runs"]["tiny"] = {**RUN, "train": {**RUN["train"], "learning_rate": 0.02}}
    moved.configure(moved.config)
    assert moved.settle()["train"] == 1
    assert moved.result("runs/tiny/metrics.json") != first
    moved.config["runs"]["tiny"], moved.runs = RUN, moved.made("run")
    moved.assert_redoes_nothing()
    assert moved.result("runs/tiny/metrics.json") == first


def test_an_edit_that_keeps_size_and_mtime_is_noticed_and_stays_local(moved):
    moved.settle()
    path = moved.folder / "data/a.jsonl"
    before, edited = path.stat(), [*A[:100], A[100].swapcase(), *A[101:]]
    moved.write_jsonl("data/a.jsonl", edited)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert 1 <= moved.tokenized_again() <= 3
    assert moved.documents() == reference_ids(edited + B + OTHER)


@pytest.mark.parametrize("texts", [[NEW[0], *A], A[:7] + A[8:]], ids=["insert", "delete"])
def test_inserting_or_deleting_a_document_stays_local(moved, texts):
    moved.write_jsonl("data/a.jsonl", texts)
    assert 1 <= moved.tokenized_again() <= 3
    assert moved.documents() == reference_ids(texts + B + OTHER)


def test_adding_a_file_tokenizes_only_that(moved):
    moved.write_jsonl("data/c.jsonl", NEW)
    made = moved.tokenized_again()
    shards = moved.result("datasets/main/manifest.json")["shards"]
    assert made == sum(shard["origin"]["file"] == "data/c.jsonl" for shard in shards) > 0


def test_new_cleaning_settings_tokenize_only_the_pieces_whose_text_changes(moved):
    moved.write("own.py", f"def step(text):\n    return text.upper() if text == {A[5]!r} else text\n")
    moved.config["sources"]["docs"]["clean"] = {"preset": "minimal", "custom": ["own:step"]}
    assert moved.tokenized_again() == 1


def test_another_shard_size_tokenizes_everything(moved):
    moved.config["shard_size"] = "1kB"
    assert moved.tokenized_again() > len(moved.shards)
    assert moved.documents() == reference_ids(A + B + OTHER)


def test_one_changed_merge_tokenizes_everything(moved):
    tokenizer = json.loads(small_tokenizer_json())
    tokenizer["model"]["merges"].pop()
    moved.write("tokenizer/tokenizer.json", json.dumps(tokenizer))
    assert moved.tokenized_again() == len(moved.shards)
    assert moved.documents() == reference_ids(A + B + OTHER, json.dumps(tokenizer))


def test_a_second_project_on_the_store_gets_its_own_results_for_nothing(moved, finished):
    for own in ("store", "results", ".tokenonce", ".snakemake"):
        shutil.rmtree(moved.folder / own)
    moved.config["store"] = str(finished[0].folder / "store")
    moved.assert_redoes_nothing(moved.config["store"])
    assert moved.result("runs/tiny/metrics.json") == finished[0].result("runs/tiny/metrics.json")


def test_a_purged_source_is_used_from_the_store_with_a_notice(moved):
    shutil.rmtree(moved.folder / "data")
    assert "gone: data/a.jsonl, data/b.jsonl" in moved.assert_redoes_nothing().output
    moved.config["sources"]["docs"]["text_field"] = "body"
    assert "data/a.jsonl is gone" in moved.rerun(ok=False).output


def test_partly_vanished_files_need_a_decision(moved):
    (moved.folder / "data/b.jsonl").unlink()
    output = moved.rerun(ok=False).output
    assert "data/b.jsonl" in output and "`missing: keep`" in output and "`missing: drop`" in output
    moved.config["sources"]["docs"]["missing"] = "keep"
    moved.assert_redoes_nothing()
    moved.config["sources"]["docs"]["missing"] = "drop"
    assert moved.tokenized_again() == 0
    assert moved.documents() == reference_ids(A + OTHER)


def test_a_forced_stage_is_really_redone_and_what_follows_is_kept(moved):
    outcome = moved.rerun("-R", "pretokenize")
    assert all(at > moved.shards[key] for key, at in moved.made("shard").items())
    assert not {"assemble", "train", "evaluate"} & set(outcome.jobs)
    scores = moved.made("score")
    outcome = moved.rerun("-R", "evaluate")
    assert outcome.jobs["evaluate"] == 1 and not outcome.jobs["train"]
    assert all(at > scores[key] for key, at in moved.made("score").items())


def test_a_damaged_shard_is_repaired_alone_before_training(moved):
    first, second = moved.result("datasets/main/manifest.json")["shards"][:2]
    folder = moved.folder / "results/datasets/main"
    os.truncate(folder / first["path"], 300)
    (folder / second["path"]).unlink()
    outcome = moved.rerun()
    assert outcome.output.count("is missing or truncated") == 2
    assert len(moved.made("shard").items() - moved.shards.items()) == 2
    assert not outcome.jobs["train"]
    assert moved.documents() == reference_ids(A + B + OTHER)


def test_a_repair_that_differs_is_announced_and_gives_new_keys(moved):
    key = moved.result("datasets/main/manifest.json")["key"]
    path = next((moved.folder / "store/records/shard").glob("*/*.json"))
    record = json.loads(path.read_text())
    tokens = record["files"]["tokens"]
    # As an older library would have left it: the same piece, with other ids.
    old_ids = bytearray((moved.folder / "store" / tokens["path"]).read_bytes())
    old_ids[-4] ^= 1
    tokens.update(path="objects/00/old.npy", sha256="0" * 64)
    old_shard = moved.write("store/objects/00/old.npy", bytes(old_ids))
    path.write_text(json.dumps(record))
    moved.settle("datasets/main/manifest.json")
    old_key = moved.result("datasets/main/manifest.json")["key"]
    old_shard.unlink()
    assert "does not match" in moved.rerun(MANIFEST).output
    assert old_key != moved.result("datasets/main/manifest.json")["key"] == key
