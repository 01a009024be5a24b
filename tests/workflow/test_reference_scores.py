"""GPT-2's scores, through every stage, against those of lm-evaluation-harness 0.4.13."""

import pytest
import torch
from huggingface_hub import HfApi

GPT2 = "openai-community/gpt2"


def test_gpt2_scores_as_in_the_harness(project, shared_data):
    try:
        HfApi().model_info(GPT2)
    except Exception as error:
        pytest.skip(f"cannot reach {GPT2} on the Hub: {type(error).__name__}")
    project.write("wiki.txt", (shared_data / "wiki.test.raw").read_bytes()[:59_453])
    piqa = {"context": "Question: {goal}\nAnswer:", "choices": ["sol1", "sol2"], "limit": 100}
    piqa |= {"path": f"{shared_data}/piqa_valid.jsonl", "labels": f"{shared_data}/piqa_valid_labels.lst"}
    blimp = {"context": "", "choices": ["sentence_good", "sentence_bad"], "label": 0, "limit": 50}
    tasks = {
        "lambada": {"type": "last_word", "path": f"{shared_data}/lambada_test.jsonl", "limit": 200},
        "piqa": {"type": "multiple_choice", **piqa},
        "blimp": {"type": "multiple_choice", "path": f"{shared_data}/blimp_adjunct_island.jsonl", **blimp},
        "wiki": {"type": "perplexity", "path": "wiki.txt"},
    }
    project.configure({"tasks": tasks, "runs": {"gpt2": {"model": {"pretrained": GPT2}, "evaluate": [*tasks]}}})

    torch.set_num_threads(1)
    jobs = project.settle()
    assert jobs["evaluate"] == 1 and not jobs["train"]
    lambada, piqa, blimp, wiki = project.result("runs/gpt2/metrics.json").values()
    assert (lambada["accuracy"], lambada["perplexity"]) == pytest.approx((0.370, 35.73664), rel=1e-3)
    assert (piqa["accuracy"], piqa["accuracy_norm"], blimp["accuracy"]) == pytest.approx((0.60, 0.63, 0.82), rel=1e-3)
    assert wiki["tokens"] == 13_827
    assert (wiki["loss"] * wiki["tokens"], wiki["bits_per_byte"]) == pytest.approx((46613.6127, 1.131133), rel=1e-3)
    assert not project.settle()
