"""`tokenizers`: fetched, local or trained."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from tokenonce.config.base import Invalid, Json, Parse, Section, setting
from tokenonce.config.units import Count, FilePath, Several, Size, Whole

LOTS = 1 << 20  # a passage's seeded hash gives it one of these, and the sample is the passages with the lowest
_YES_OR_NO = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off", "none"), False)


def _parse_start_token(value: Any) -> str | bool:
    if isinstance(value, str) and value.lower() in _YES_OR_NO:
        return _YES_OR_NO[value.lower()]
    if not isinstance(value, str | bool) or value == "":
        raise Invalid('should be a token in quotes, such as "<s>" or "[CLS]", or else true or false')
    return value


StartToken = Annotated[str | bool, Parse(_parse_start_token, "a token, true or false")]


@dataclass(frozen=True, kw_only=True)
class TokenizerTraining(Section):
    """Trains a byte-level BPE tokenizer on cleaned text."""

    sources: Several[str] = setting("The names of the sources to learn from.")
    vocab_size: Count = setting("The number of tokens in the vocabulary, special ones included.", 32000)
    style: Literal["gpt2", "roberta"] = setting(
        "Whether documents get GPT-2's special tokens or RoBERTa's. A masked model needs `roberta`.", "gpt2"
    )
    pattern: Literal["gpt2", "multilingual"] = setting(
        "How text is split into words. `gpt2` cuts a word at each combining mark, such as Hindi's vowel signs.", "gpt2"
    )
    sample: Size = setting("The most text to learn from. Of larger sources, a sample of this size is taken.", 10**9)
    seed: Whole = setting("The seed that chooses the sample.", 0)

    def __post_init__(self) -> None:
        if not self.sources:
            raise Invalid("name at least one source", "sources")
        if self.vocab_size < 261:
            raise Invalid("should be at least 261, for the 256 bytes and the special tokens", "vocab_size")


@dataclass(frozen=True, kw_only=True)
class Tokenizer(Section):
    """A [tokenizer](tokens.md#where-a-tokenizer-comes-from). It needs exactly one of `hub`, `path` and `train`."""

    hub: str | None = setting("A model repository on the Hugging Face Hub, whose tokenizer is fetched.", None)
    revision: str = setting(
        "The branch, tag or commit of `hub` to use. It is pinned to its commit at first use.", "main"
    )
    path: FilePath | None = setting(
        "A local folder with the tokenizer's files, a `tokenizer.json`, or a SentencePiece or tiktoken file.", None
    )
    train: TokenizerTraining | None = setting(
        "Trains a new tokenizer on your sources. Without it, the tokenizer comes from `hub` or `path`.", None
    )
    eos_token: str | None = setting(
        "The token that ends each document. Without it, the tokenizer's own files decide.", None
    )
    bos_token: StartToken | None = setting(
        "The token that starts each document, `true` for the one that its files name, or `false` for none. Without it, "
        "the tokenizer's template decides.",
        None,
    )
    chat_template: FilePath | None = setting(
        "A Jinja file with the [chat template](chat-templates.md). Without it, the tokenizer's own is used.", None
    )
    complete_turns: bool = setting(
        "Whether a turn gets [the prompt and the stop token](chat-templates.md#completing-turns) that it has at "
        "inference, where the chat template's own text lacks them.",
        False,
    )

    def __post_init__(self) -> None:
        self.one_of("hub", "path", "train")
        if self.train and self.eos_token:
            raise Invalid("a trained tokenizer takes its end token from its style", "eos_token")
        if self.train and self.bos_token is not None:
            raise Invalid("a trained tokenizer takes its start token from its style", "bos_token")

    def as_json(self) -> Json:
        settings = super().as_json()
        if self.train and self.train.pattern == "gpt2":  # so that what was described without it does not look changed
            del settings["train"]["pattern"]
        for name in ("chat_template", "complete_turns"):
            if not settings[name]:
                del settings[name]
        return settings
