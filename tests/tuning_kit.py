"""A small pretrained model with a chat template, conversations and pairs for it, and its losses in plain torch."""

import json
import random

import torch
import transformers
from inprocess import Lab
from project import END, prose, small_tokenizer_json
from tokenizers import Tokenizer

TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|stop|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def turn(role, content):
    return {"role": role, "content": content}


def conversations(count, seed=0):
    chance, words = random.Random(seed), " ".join(prose(20)).split()

    def words_of(role):
        return turn(role, " ".join(chance.sample(words, chance.randint(1, 6))))

    return [[words_of(role) for role in ["user", "assistant"] * chance.randint(1, 2)] for _ in range(count)]


def save_base(folder, tokenizer=None, **settings):
    if tokenizer is None:
        inner = Tokenizer.from_str(small_tokenizer_json())
        inner.add_special_tokens(["<|start|>", "<|stop|>"])
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token=END, chat_template=TEMPLATE)
    torch.manual_seed(0)
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.1, **SIZES | settings)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tokenizer


def tuning_run(dataset="chat", execution=None, model=None, **train):
    train = {"steps": 4, "sequence_length": 192, "batch_size": 3, "learning_rate": 1e-3, **train}
    run = {"dataset": dataset, "model": {"pretrained": "base", **(model or {})}, "train": train}
    return run | {"execution": {"log_every": 1, **(execution or {})}}


def preference_run(**settings):
    return tuning_run("pairs", **settings) | {"objective": "preference"}


class Tuning(Lab):
    """A Lab with the model `base`, and the datasets `chat` and `pairs`."""

    def __init__(self, folder, count=24, tokenizer=None, **settings):
        super().__init__(folder, documents=12)
        self.tokenizer = save_base(self.folder / "base", tokenizer, **settings)
        self.config["tokenizers"] = {"base": {"path": "base"}}
        self.config["sources"] |= {
            "chat": {"path": "chat.jsonl", "messages": "messages"},
            "pairs": {"path": "pairs.jsonl", "messages": "prompt", "chosen": "chosen", "rejected": "rejected"},
        }
        self.config["datasets"] = {
            name: {"sources": [name], "tokenizer": "base", "validation": 0} for name in ("chat", "pairs")
        }
        self.config["shard_size"] = "2kB"
        self.set_chats(conversations(count))
        others = conversations(count, seed=1)
        self.set_pairs(
            {"prompt": one[:-1], "chosen": one[-1:], "rejected": other[-1:]}
            for one, other in zip(self.chats, others, strict=True)
        )

    def set_chats(self, chats):
        self.chats = list(chats)
        self.write("chat.jsonl", "".join(json.dumps({"messages": chat}) + "\n" for chat in self.chats))

    def set_pairs(self, pairs):
        self.pairs = list(pairs)
        self.write("pairs.jsonl", "".join(json.dumps(pair) + "\n" for pair in self.pairs))

    def ids(self, chat, **options):
        return self.tokenizer.apply_chat_template(chat, return_dict=False, **options)

    def answers(self, chat):
        """Where each of the assistant's turns lies, up to its stop token."""
        numbers = [number for number, message in enumerate(chat) if message["role"] == "assistant"]
        return [
            range(len(self.ids(chat[:number], add_generation_prompt=True)), len(self.ids(chat[: number + 1])) - 1)
            for number in numbers
        ]

    def token_losses(self, model, chat, places):
        ids = torch.tensor(self.ids(chat))
        losses = torch.nn.functional.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:], reduction="none")
        return losses[[place - 1 for place in places]]

    def load(self, folder="base"):
        return transformers.AutoModelForCausalLM.from_pretrained(self.folder / folder).eval()
