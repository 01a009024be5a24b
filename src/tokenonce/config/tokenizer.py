"""`tokenizers`: fetched, local or trained."""

from dataclasses import dataclass
from typing import Literal

from tokenonce.config.base import Invalid, Section, setting
from tokenonce.config.units import Count, FilePath, Several, Size, Whole


@dataclass(frozen=True, kw_only=True)
class TokenizerTraining(Section):
    """A byte-level BPE, trained on cleaned text."""

    sources: Several[str] = setting("The sources to learn from.")
    vocab_size: Count = setting("The number of tokens, special ones included.", 32000)
    style: Literal["gpt2", "roberta"] = setting("Whose special tokens and template to use.", "gpt2")
    sample: Size = setting("The most text to learn from.", 10**9)
    seed: Whole = setting("Chooses the sample.", 0)

    def __post_init__(self) -> None:
        if not self.sources:
            raise Invalid("name at least one source", "sources")
        if self.vocab_size < 261:
            raise Invalid("should be at least 261, for the 256 bytes and the special tokens", "vocab_size")


@dataclass(frozen=True, kw_only=True)
class Tokenizer(Section):
    """A tokenizer."""

    hub: str | None = setting("A model repository on the Hugging Face Hub.", None)
    revision: str = setting("A branch, tag or commit of `hub`, pinned at first use.", "main")
    path: FilePath | None = setting("A folder or a `tokenizer.json`.", None)
    train: TokenizerTraining | None = setting("Train one.", None)
    eos_token: str | None = setting("The token that ends each document, where the files name none or another.", None)

    def __post_init__(self) -> None:
        self.one_of("hub", "path", "train")
        if self.train and self.eos_token:
            raise Invalid("a trained tokenizer takes its end token from its style", "eos_token")
