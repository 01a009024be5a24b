"""TRL's SFTTrainer on the case that tuning.py describes in a JSON file. It writes each step's time beside that."""

import json
import sys
import time
from pathlib import Path

import datasets
import peft
import torch
import transformers
import trl

path = Path(sys.argv[1])
case, steps = json.loads(path.read_text()), []


class Timed(trl.SFTTrainer):
    def training_step(self, model, inputs, *others, **options):
        steps.append({"trained": int((inputs["labels"][:, 1:] != -100).sum()), "seconds": time.perf_counter()})
        return super().training_step(model, inputs, *others, **options)


class Clock(transformers.TrainerCallback):
    def on_step_end(self, *arguments, **options):
        steps[-1]["seconds"] = time.perf_counter() - steps[-1]["seconds"]


def conversation(record):
    user = f"{record['instruction']}\n{record['input']}"
    return {"messages": [{"role": "user", "content": user}, {"role": "assistant", "content": record["output"]}]}


arguments = trl.SFTConfig(
    output_dir=str(path.with_name("peer")),
    max_steps=case["steps"],
    max_length=case["sequence_length"],
    packing=case["packing"],
    per_device_train_batch_size=round(case["batch_size"] * (1 if case["packing"] else case["per_sequence"])),
    assistant_only_loss=True,
    learning_rate=1e-5,
    bf16=torch.cuda.is_available(),
    use_cpu=not torch.cuda.is_available(),
    gradient_checkpointing=False,
    save_strategy="no",
    report_to="none",
)
lora = case["lora"] and peft.LoraConfig(
    r=case["lora"]["rank"], lora_alpha=case["lora"]["alpha"], target_modules=case["lora"]["targets"]
)
Timed(
    transformers.AutoModelForCausalLM.from_pretrained(case["model"], dtype=torch.float32),
    arguments,
    train_dataset=datasets.Dataset.from_list(list(map(conversation, json.loads(Path(case["records"]).read_text())))),
    processing_class=transformers.AutoTokenizer.from_pretrained(case["model"]),
    peft_config=lora,
    callbacks=[Clock()],
).train()
path.with_name("steps.json").write_text(json.dumps(steps))
