"""A user's project folder, driven through the real `snakemake` and `tokenonce` commands."""

import json
import os
import random
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import tokenonce

CHECKOUT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
END = "<|endoftext|>"


@cache
def paragraphs():
    return tuple(dict.fromkeys(p for name in sorted(topics) for p in topics[name].split("\n\n") if len(p) > 200))


def prose(count, seed=0):
    """Distinct documents of real English, which `minimal` leaves as they are."""
    return [" ".join(p.split()) for p in random.Random(seed).sample(paragraphs(), count)]


@cache
def small_tokenizer_json(vocab_size=400):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size, special_tokens=[END], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(paragraphs(), trainer)
    return tokenizer.to_str()


def reference_ids(texts, tokenizer_json=None):
    tokenizer = Tokenizer.from_str(tokenizer_json or small_tokenizer_json())
    tokenizer.encode_special_tokens = True
    return [[*tokenizer.encode(text).ids, tokenizer.token_to_id(END)] for text in texts]


@dataclass
class Outcome:
    status: int
    output: str

    @property
    def jobs(self):
        """How many jobs of each rule started."""
        return Counter(re.findall(r"^(?:local)?(?:rule|checkpoint) (\w+):", self.output, re.M))


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.env = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        self.prefix = []  # a command to run under, such as the test cluster's login node

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_jsonl(self, name, texts):
        return self.write(name, "".join(json.dumps({"text": text}) + "\n" for text in texts))

    def configure(self, config):
        self.write("mine.yaml", config if isinstance(config, str) else json.dumps(config, indent=1))

    def small_corpus(self, documents=200):
        """Write a corpus and a tokenizer, and give the config of the dataset `main` over them."""
        self.write_jsonl("data/a.jsonl", prose(documents))
        self.write("tokenizer/tokenizer.json", small_tokenizer_json())
        return {
            "shard_size": "10kB",
            "sources": {"docs": {"path": "data/*.jsonl*"}},
            "tokenizers": {"small": {"path": "tokenizer"}},
            "datasets": {"main": {"sources": ["docs"], "tokenizer": "small", "validation": 0.1}},
        }

    def snakemake_command(self, *arguments):
        cores = [] if {"--profile", "--cores"} & set(arguments) else ["--cores", "2"]
        return ["snakemake", *arguments, "--configfile", "mine.yaml", "-s", str(CHECKOUT / "Snakefile"), *cores]

    def snakemake(self, *arguments, ok=True):
        return self.run(self.snakemake_command(*arguments), ok)

    def tokenonce(self, *arguments, ok=True):
        return self.run(["tokenonce", *arguments], ok)

    def start(self, command):
        """Start a command in a process group of its own, so that a test can kill all of it."""
        return subprocess.Popen(
            [*self.prefix, *map(str, command)],
            cwd=self.folder,
            env=self.env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def run(self, command, ok=True):
        with self.start(command) as process:
            try:
                output, _ = process.communicate(timeout=900)
            except BaseException:
                os.killpg(process.pid, 9)
                raise
        assert (process.returncode == 0) == ok, output
        assert "Traceback" not in output, output
        return Outcome(process.returncode, output)

    def result(self, path):
        return json.loads((self.folder / "results" / path).read_text())

    def documents(self, name="main", split=None):
        dataset = tokenonce.open_dataset(self.folder / "results" / "datasets" / name)
        return [ids.tolist() for ids in dataset.documents(split)]

    def made(self, kind, store="store"):
        """When each record of a kind was made, by key. It changes exactly when the work is done again."""
        records = (json.loads(path.read_text()) for path in (self.folder / store / "records" / kind).glob("*/*.json"))
        return {record["key"]: record["made"]["at"] for record in records}
