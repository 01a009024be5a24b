"""GPT-2's scores, through every stage, against those of lm-evaluation-harness 0.4.13.

These are the first fifth of the items that `benchmarks/evaluate.py` scores with both tools. The text fills 3 windows.
"""

import pytest
import torch
from huggingface_hub import HfApi

GPT2 = "openai-community/gpt2"


def test_gpt2_scores_as_in_the_harness(project, shared_data):
    try:
        HfApi().model_info(GPT2)
    except Exception as error:
        pytest.skip(f"cannot reach {GPT2} on the Hub: {type(error).__name__}")
    project.write("wiki.txt", (shared_data / "wiki.test.raw").read_bytes()[:11_890])
    piqa = {"context": "Question: {goal}\nAnswer:", "choices": ["sol1", "sol2"], "limit": 20}
    piqa |= {"path": f"{shared_data}/piqa_valid.jsonl", "labels": f"{shared_data}/piqa_valid_labels.lst"}
    blimp = {"context": "", "choices": ["sentence_good", "sentence_bad"], "label": 0, "limit": 10}
    tasks = {
        "lambada": {"type": "last_word", "path": f"{shared_data}/lambada_test.jsonl", "limit": 40},
        "piqa": {"type": "multiple_choice", **piqa},
        "blimp": {"type": "multiple_choice", "path": f"{shared_data}/blimp_adjunct_island.jsonl", **blimp},
        "wiki": {"type": "perplexity", "path": "wiki.txt"},
    }
    project.configure({"tasks": tasks, "runs": {"gpt2": {"model": {"pretrained": GPT2}, "evaluate": [*tasks]}}})

    torch.set_num_threads(1)
    jobs = project.settle()
    assert jobs["evaluate"] == 1 and not jobs["train"]
    lambada, piqa, blimp, wiki = project.result("runs/gpt2/metrics.json").values()
    assert (lambada["accuracy"], lambada["perplexity"]) == pytest.approx((0.40, 38.81871), rel=1e-4)
    assert (piqa["accuracy"], piqa["accuracy_norm"], blimp["accuracy"]) == pytest.approx((0.60, 0.70, 0.90))
    assert wiki["tokens"] == 2_658
    assert (wiki["loss"] * wiki["tokens"], wiki["bits_per_byte"]) == pytest.approx((8348.716, 1.013007), rel=1e-4)
    assert not project.settle()
