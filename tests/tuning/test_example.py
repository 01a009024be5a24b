"""config/examples/chat.yaml, with a small model and local files in place of the Hub's."""

import json
import math

import pytest
from project import CHECKOUT
from ruamel.yaml import YAML


def test_from_a_base_model_to_chat_to_preferences_to_scores(lab):
    config = YAML(typ="safe").load(CHECKOUT / "config/examples/chat.yaml")
    lab.set_pairs({side: pair["prompt"] + pair[side] for side in ("chosen", "rejected")} for pair in lab.pairs)
    lab.write("quiz.jsonl", json.dumps({"context": "Sky?", "choices": ["red", "blue"], "label": 1}))
    for name, path in {"chats": "chat.jsonl", "pairs": "pairs.jsonl"}.items():
        reading = {key: value for key, value in config["sources"][name].items() if key not in ("hub", "split")}
        config["sources"][name] = reading | {"path": path}
    config |= {
        "tokenizers": {"smol": {"path": "base"}},
        "tasks": {"arc": {"type": "multiple_choice", "path": "quiz.jsonl"}},
    }
    for run in config["runs"].values():
        run["model"] |= {"pretrained": "base"} if "pretrained" in run["model"] else {}
        run.get("train", {}).update(sequence_length=192, batch_size=2)
    lab.config = config
    lab.settle()
    assert lab.losses("dpo")[0] == pytest.approx(math.log(2), abs=1e-5)
    assert all("accuracy" in lab.result(f"runs/{name}/metrics.json")["arc"] for name in ("base", "sft", "dpo"))
    assert "reward accuracy" in (lab.folder / "results/report.html").read_text().replace("_", " ").lower()
    assert "preference-tuned" in (lab.model_folder("dpo") / "README.md").read_text()
    assert set(lab.settle()) == set()
