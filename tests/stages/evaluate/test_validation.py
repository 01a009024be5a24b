import math

import numpy as np
import pytest
import torch
import transformers
from inprocess import Lab, masked_run, small_run
from project import reference_ids

from tokenonce.data.dataset import Dataset
from tokenonce.plan.data.datasets import dataset


def test_each_held_out_token_is_scored_once_and_by_source(tmp_path):
    lab = Lab(tmp_path, documents=20)
    lab.write_jsonl("held.jsonl", texts := ["Déjà vu, encore une fois.", "A second text, " * 9 + "at last."])
    lab.config["sources"]["held"] = {"path": "held.jsonl"}
    lab.config["datasets"]["main"]["validation"] = {"sources": ["held"], "fraction": 0.2}
    lab.make(a=small_run(steps=20))
    model = transformers.AutoModelForCausalLM.from_pretrained(lab.model_folder("a"))
    stream = torch.tensor([0, *np.concatenate(reference_ids(texts))])
    blocks = [stream[start : start + 33] for start in range(0, len(stream) - 1, 32)]
    with torch.no_grad():
        sums = [
            torch.nn.functional.cross_entropy(model(b[None, :-1]).logits[0], b[1:], reduction="sum") for b in blocks
        ]
    total, count, size = sum(sums).item(), len(stream) - 1, len("".join(texts).encode())
    expected = {
        "loss": total / count,
        "perplexity": math.exp(total / count),
        "bits_per_byte": total / size / math.log(2),
    }
    whole = lab.validation("a")
    assert whole["sources"]["held"] == pytest.approx({**expected, "tokens": count}, rel=1e-5)
    with lab.inside():
        plan = lab.plan()
        assert whole["tokens"] == len(Dataset(plan.store, dataset(plan, "main").record).extent("validation")) > count
    parts = whole["sources"].values()
    assert whole["loss"] == pytest.approx(sum(part["loss"] * part["tokens"] for part in parts) / whole["tokens"])


def test_validation_masks_depend_on_no_seed_and_a_run_is_scored_like_its_parent(tmp_path):
    lab = Lab(tmp_path, documents=20)
    runs = {f"seed{seed}": masked_run(seed=seed, learning_rate=1e-9, packing="documents") for seed in (1, 2)}
    lab.make(**runs, again={"model": {"run": "seed1"}})
    assert lab.ran["evaluate"] == 2
    assert lab.validation("seed1")["tokens"] == lab.validation("seed2")["tokens"]
    assert lab.validation("seed1") == lab.validation("again") != lab.validation("seed2")
    assert "bits_per_byte" not in lab.validation("again")
