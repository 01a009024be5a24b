"""TRL's side of chat_prepare.py: load a file of conversations, and have SFTTrainer prepare it with assistant masks."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from datasets import load_dataset
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer


def main(corpus: str, tokenizer_folder: str, out: str) -> None:
    # AutoTokenizer would rebuild it as GPT-2's, without the step that splits digits.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(tokenizer_folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes))
    # Without a length it spares itself two passes, and cuts nothing.
    settings = SFTConfig(out, assistant_only_loss=True, max_length=None, use_cpu=True, bf16=False, report_to=[])
    wall, cpu = time.perf_counter(), time.process_time()
    dataset = load_dataset("json", data_files=corpus, split="train")
    prepared = SFTTrainer(model, settings, train_dataset=dataset, processing_class=tokenizer).train_dataset
    counts = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    labels = np.concatenate([chunk.flatten().to_numpy() for chunk in prepared.data["labels"].chunks])
    after_stops = int(np.count_nonzero((labels[:-1] == tokenizer.eos_token_id) & (labels[1:] != -100)))
    trained = int(np.count_nonzero(labels != -100)) - after_stops
    counts |= {"tokens": len(labels), "trained": trained, "after_stops": after_stops}
    Path(out, "counts.json").write_text(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
