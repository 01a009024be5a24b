"""transformers' `Trainer` on a job of training_job.py: the same first weights, batches and optimizer.

`Trainer` needs accelerate. Where that is missing, transformers' own loss in a plain loop stands in, under that name.
"""

import importlib.util
import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
import transformers

job, batches = Path(sys.argv[1]), np.load(sys.argv[2])
item = json.loads(job.read_text())["items"][0]
origin, train, execution = item["model"], item["train"], item["execution"]
causal, on_gpu = origin["objective"] == "causal", torch.cuda.is_available()
at_once = execution.get("micro_batch_size", train["batch_size"])
ends, losses = [], []


class Rows(torch.utils.data.IterableDataset):
    def __iter__(self):
        for ids, targets in zip(batches["ids"], batches["targets"], strict=True):
            yield {"input_ids": ids, "labels": targets} | ({"shift_labels": targets} if causal else {})


class Clock(transformers.TrainerCallback):
    def on_log(self, args, state, control, logs, **others):
        if "loss" in logs:
            ends.append(time.perf_counter())
            losses.append(float(logs["loss"]))


def with_trainer(model):
    arguments = transformers.TrainingArguments(
        output_dir=str(job.parent / "peer"),
        max_steps=train["steps"],
        per_device_train_batch_size=at_once,
        gradient_accumulation_steps=train["batch_size"] // at_once,
        learning_rate=train["learning_rate"],
        lr_scheduler_type="constant",
        weight_decay=0.1,
        adam_beta2=0.95,
        bf16=on_gpu,
        torch_compile=execution.get("compile", False),
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        remove_unused_columns=False,
        dataloader_pin_memory=on_gpu,
    )
    transformers.Trainer(model, arguments, train_dataset=Rows(), callbacks=[Clock()]).train()


def with_plain_loop(model):
    device = "cuda" if on_gpu else "cpu"
    weights = list(model.to(device).train().parameters())
    groups = [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": 0.1},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, train["learning_rate"], (0.9, 0.95), fused=True)
    model = torch.compile(model) if execution.get("compile") else model
    loader, passes = iter(torch.utils.data.DataLoader(Rows(), at_once)), train["batch_size"] // at_once
    for _ in range(train["steps"]):
        total = 0
        for _ in range(passes):
            with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
                loss = model(**{name: part.to(device) for name, part in next(loader).items()}).loss / passes
            loss.backward()
            total += loss.detach()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(total.item())
        ends.append(time.perf_counter())


derived = {
    "vocab_size": item["tokenizer"]["vocab_size"],
    "max_position_embeddings": train["sequence_length"] + (0 if causal else 2),
    **{"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "use_cache": False},
}
config = transformers.AutoConfig.for_model(origin["type"], **derived, **origin["config"])
torch.manual_seed(0)
model = (transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM).from_config(config)
has_trainer = importlib.util.find_spec("accelerate") is not None
(with_trainer if has_trainer else with_plain_loop)(model)
outcome = {
    "name": "Trainer" if has_trainer else "a plain transformers loop",
    "losses": losses,
    "seconds": [0, *np.diff(ends).tolist()],
    "gpu_memory": torch.cuda.max_memory_allocated() if on_gpu else None,
}
(job.parent / "peer.json").write_text(json.dumps(outcome))
