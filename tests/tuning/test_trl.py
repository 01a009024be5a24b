"""Our losses beside those of TRL's own trainers, on real chats with SmolLM2's tokenizer.

Each step takes all of the data, so that neither side's order matters. TRL's masks include the line break after a
turn's stop token, which a model never produces. So it gets a template that has the same text and leaves that out.
"""

import json

import pytest
import transformers
from tuning_kit import Tuning, preference_run, tuning_run

import tokenonce

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MARKED = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\n"
    "You are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n{% endif %}"
    "{% for m in messages %}{{ '' if loop.first else '\n' }}{{ '<|im_start|>' + m.role + '\n' }}"
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}"
    "{% else %}{{ m.content }}<|im_end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '\n<|im_start|>assistant\n' }}{% endif %}"
)
LENGTH, STEPS, COUNT = 320, 2, 3
TRAIN = {"steps": STEPS, "sequence_length": LENGTH, "warmup": 0, "schedule": "constant", "weight_decay": 0}
LORA = {"rank": 4, "alpha": 8, "targets": ["q_proj", "v_proj"]}


@pytest.fixture(scope="module")
def lab(tmp_path_factory, shared_data):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    except OSError as error:
        pytest.skip(f"{SMOL} cannot be fetched: {error}")
    lab = Tuning(tmp_path_factory.mktemp("trl"), tokenizer=tokenizer, tie_word_embeddings=True)
    chats = [record["messages"] for record in json.loads((shared_data / "chat/messages_en_demo.json").read_text())]
    short = sorted(chats, key=lambda chat: len(lab.ids(chat)))
    lab.set_chats([*short[: COUNT - 1], next(chat for chat in short if len(chat) > 3)])
    roles = {"human": "user", "gpt": "assistant", "system": "system"}

    def turns(*given):
        return [{"role": roles[one["from"]], "content": one["value"]} for one in given]

    records = json.loads((shared_data / "chat/dpo_en_demo.json").read_text())
    lab.set_pairs(
        {"prompt": turns(*r["conversations"]), "chosen": turns(r["chosen"]), "rejected": turns(r["rejected"])}
        for r in sorted(records, key=lambda record: len(json.dumps(record)))[:COUNT]
    )
    return lab


def losses_of_trl(lab, kind, model, records, **settings):
    import datasets
    import trl

    tokenizer = transformers.AutoTokenizer.from_pretrained(lab.folder / "base", chat_template=MARKED)
    arguments = getattr(trl, f"{kind}Config")(
        output_dir=str(lab.folder / "trl"),
        max_steps=STEPS,
        max_length=LENGTH,
        per_device_train_batch_size=COUNT,
        learning_rate=1e-3,
        lr_scheduler_type="constant",
        adam_beta2=0.95,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        **settings,
    )
    data = datasets.Dataset.from_list(records)
    trainer = getattr(trl, f"{kind}Trainer")(model, args=arguments, train_dataset=data, processing_class=tokenizer)
    trainer.train()
    return [line for line in trainer.state.log_history if "loss" in line]


@pytest.mark.parametrize("packing", ["documents", "packed"])
def test_fine_tuning(lab, packing):
    lab.settle("datasets/chat/manifest.json")
    rows = len(tokenonce.open_dataset(lab.folder / "results/datasets/chat").sequences(LENGTH, packing=packing))
    lab.make(a=tuning_run(batch_size=rows, packing=packing, **TRAIN))
    records = [{"messages": chat} for chat in lab.chats]
    theirs = losses_of_trl(lab, "SFT", lab.load(), records, assistant_only_loss=True, packing=packing == "packed")
    assert (rows < COUNT) == (packing == "packed")
    assert lab.losses("a") == pytest.approx([line["loss"] for line in theirs], abs=1e-5)


def test_lora(lab):
    """TRL goes on from our first adapter, which a step at a vanishing rate has left as it was drawn."""
    import peft

    run = tuning_run(model={"lora": LORA}, batch_size=COUNT, packing="documents", **TRAIN)
    lab.make(a=run, first=run | {"train": run["train"] | {"steps": 1, "learning_rate": 1e-30}})
    lab.settle("runs/first/adapter")
    model = peft.PeftModel.from_pretrained(lab.load(), lab.folder / "results/runs/first/adapter", is_trainable=True)
    theirs = losses_of_trl(lab, "SFT", model, [{"messages": chat} for chat in lab.chats], assistant_only_loss=True)
    assert lab.losses("a") == pytest.approx([line["loss"] for line in theirs], abs=1e-5)
    assert lab.losses("a")[0] - lab.losses("a")[-1] > 1e-3


def test_preferences(lab):
    lab.make(a=preference_run(batch_size=COUNT, **TRAIN))
    theirs = losses_of_trl(lab, "DPO", lab.load(), lab.pairs, beta=0.1)
    assert lab.losses("a") == pytest.approx([line["loss"] for line in theirs], abs=1e-5)
    for ours, name in {"reward_margin": "rewards/margins", "reward_accuracy": "rewards/accuracies"}.items():
        assert [line[ours] for line in lab.log("a")[1:]] == pytest.approx([line[name] for line in theirs[1:]], abs=1e-4)


def test_packing_wastes_little_of_the_alpaca_sample(lab, shared_data):
    turns = {"user": "{instruction}\n{input}", "assistant": "{output}"}
    lab.config["sources"]["alpaca"] = {"path": str(shared_data / "chat/alpaca_en_demo.json"), "messages": turns}
    lab.config["datasets"]["alpaca"] = {"sources": ["alpaca"], "tokenizer": "base", "validation": 0}
    lab.config["shard_size"] = "100kB"
    lab.settle("datasets/alpaca/manifest.json")
    dataset = tokenonce.open_dataset(lab.folder / "results/datasets/alpaca")
    assert 0.97 < sum(min(len(ids), 1024) for ids in dataset) / len(dataset.sequences(1024)) / 1024 <= 1
