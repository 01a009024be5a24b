"""When an export is made, made again, or refused."""

import json

import pytest
from project import prose
from results_kit import Results, wide_tokenizer_json

from tokenonce.config.errors import UserError


@pytest.fixture
def lab(tmp_path):
    return Results(tmp_path / "project", report=False)


def train_tokens(lab):
    return lab.result("datasets/main/manifest.json")["train"]["tokens"]


def test_too_little_for_olmo_2_is_refused_with_both_numbers_and_no_file(lab):
    lab.make()
    lab.config["datasets"]["main"]["export"] = {
        "megatron": None,
        "dolma": {"sequence_length": 4096, "batch_size": 1024},
    }
    with pytest.raises(UserError, match=f"no dolma export .* 4,194,304 tokens .* the {train_tokens(lab):,} tokens"):
        lab.make()
    assert not lab.export("").exists()


def test_exactly_one_batch_is_enough_and_validation_does_not_count(lab):
    lab.make()
    batch = {"sequence_length": 16, "batch_size": train_tokens(lab) // 16}
    lab.config["datasets"]["main"]["export"] = {"dolma": batch}
    assert lab.make()["export"] == 1
    batch["batch_size"] += 1
    with pytest.raises(UserError, match="one batch is"):
        lab.make()


def test_a_weighted_source_must_give_a_sequence(lab):
    lab.add_source("tiny", 2, seed=1)
    settings = {"sources": {"docs": 0.5, "tiny": 0.5}, "export": {"datatrove": {"sequence_length": 2048}}}
    lab.config["datasets"]["main"] |= settings
    with pytest.raises(UserError, match="source 'tiny' has a share"):
        lab.make()


def test_nanogpt_needs_a_sequence_to_validate_on(lab):
    lab.config["datasets"]["main"] |= {"validation": 0.0001, "export": {"nanogpt": {"sequence_length": 2048}}}
    with pytest.raises(UserError, match=r"val.bin would have .* needs 2,049"):
        lab.make()


def test_nanogpt_refuses_a_wide_vocabulary_before_anything_is_tokenized(lab):
    lab.write("tokenizer/tokenizer.json", wide_tokenizer_json(100_278))
    lab.config["datasets"]["main"]["export"] = ["nanogpt"]
    with pytest.raises(UserError, match="cannot hold the 100,278 ids"):
        lab.make()
    assert not lab.made("shard")


def test_an_export_follows_its_dataset_and_is_otherwise_left_alone(lab):
    def fingerprint():
        return json.loads((lab.export("huggingface") / "train/state.json").read_text())["_fingerprint"]

    lab.make()
    lab.config["datasets"]["main"]["export"] = ["huggingface"]
    assert lab.make() == {"export": 1}
    lab.config["datasets"]["main"]["export"] = [{"huggingface": {"sequence_length": 8}}]
    assert lab.make() == {}
    before = fingerprint()
    next(lab.export("huggingface").glob("train/*.arrow")).unlink()
    killed = lab.write("results/datasets/main/export/.huggingface.tmp/train/half.arrow", "half")
    assert lab.make() == {"export": 1}
    assert fingerprint() == before and not killed.exists() and not list(lab.export("").rglob("half*"))
    lab.write_jsonl("data/b.jsonl", prose(5, seed=7))
    lab.config["datasets"]["main"]["validation"] = 0
    assert lab.make()["export"] == 1
    assert fingerprint() != before and not (lab.export("huggingface") / "validation").exists()


@pytest.mark.parametrize(
    ("export", "message"),
    [
        (["olmo"], "did you mean 'dolma'"),
        ("megatorn", "did you mean 'megatron'"),
        (["dolma", "Dolma"], "twice"),
        ({"dolma": {"batch_size": 4}}, "needs `sequence_length`"),
        ({"dolma": {"sequence_len": 4}}, "did you mean 'sequence_length'"),
    ],
)
def test_mistakes_in_the_setting(lab, export, message):
    lab.config["datasets"]["main"]["export"] = export
    with pytest.raises(UserError, match=message):
        lab.plan()


def test_snakemake_prepare_exports_and_does_so_again_when_forced(project):
    config = project.small_corpus(30)
    config["datasets"]["main"]["export"] = ["megatron"]
    project.configure(config)
    assert "export/megatron/megatron.sh" in project.snakemake("prepare").output
    jobs = project.snakemake("prepare", "-R", "export").jobs
    assert (jobs["export"], jobs["pretokenize"]) == (1, 0)
    assert not (project.folder / "results" / "report.html").exists()
