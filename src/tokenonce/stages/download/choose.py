"""Which files of a folder or a repository make a tokenizer, a model or a corpus."""

import fnmatch
import re
from collections.abc import Collection, Sequence

from tokenonce.config.errors import UserError, some
from tokenonce.data.tokenizers.files import MODEL_FILE

TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja")
WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"
_VOCABULARY = re.compile(r"vocab\.(json|txt)|merges\.txt|bpe\.codes|[^/]+\.(model|spm|tiktoken)")
_WEIGHTS_SHARD = re.compile(r"[^/]+-\d+-of-\d+\.safetensors")
_PICKLED = re.compile(r"[^/]+\.(bin|pt|pth|ckpt)")
_NOT_DATA = re.compile(r"(.*/)?(\..*|readme(\.\w+)?|licen[cs]e(\.\w+)?|dataset_infos?\.json|.*\.py)", re.I)


def tokenizer_files(names: Collection[str], where: str) -> list[str]:
    vocabulary = ["tokenizer.json"] if "tokenizer.json" in names else sorted(filter(_VOCABULARY.fullmatch, names))
    vocabulary = vocabulary or sorted(name for name in names if "/" not in name and MODEL_FILE.fullmatch(name))
    if not vocabulary:
        raise UserError(
            f"{where} holds no tokenizer: no tokenizer.json, vocab.json, vocab.txt or SentencePiece model. "
            f"It holds: {some(sorted(names)) or 'nothing'}. Name one that has such a file."
        )
    return [*vocabulary, *(name for name in (*TOKENIZER_SETTINGS, "config.json") if name in names)]


def config_file(names: Collection[str], where: str) -> list[str]:
    if "config.json" not in names:
        raise UserError(
            f"{where} is not a transformers model, since it has no config.json. "
            f"It holds: {some(sorted(names)) or 'nothing'}. Name a folder that `save_pretrained` wrote."
        )
    return ["config.json"]


def model_files(names: Collection[str], where: str) -> list[str]:
    settings = [*config_file(names, where), *["generation_config.json"] * ("generation_config.json" in names)]
    if WEIGHTS in names:
        weights = [WEIGHTS]
    elif WEIGHTS_INDEX in names:
        weights = [WEIGHTS_INDEX, *sorted(filter(_WEIGHTS_SHARD.fullmatch, names))]
    elif pickled := sorted(filter(_PICKLED.fullmatch, names)):
        raise UserError(
            f"{where} has only pickled weights ({some(pickled, 3)}), which can run code as they load. If you trust "
            "them, convert them with transformers: `AutoModelForCausalLM.from_pretrained(NAME).save_pretrained(FOLDER)`"
            " (or the model's own class), save its tokenizer there too, and name that folder."
        )
    else:
        raise UserError(f"{where} has no weights. Add {WEIGHTS}, or {WEIGHTS_INDEX} and the files that it names.")
    return [*settings, *weights]


def classifier_files(names: Collection[str], where: str) -> list[str]:
    return list(dict.fromkeys([*model_files(names, where), *tokenizer_files(names, where)]))


def named_file(name: str, names: Collection[str], where: str) -> list[str]:
    if name not in names:
        raise UserError(f"{where} has no file '{name}'. Correct `file`. It has: {some(sorted(names)) or 'none'}.")
    return [name]


FILES_OF = {"tokenizer": tokenizer_files, "config": config_file, "model": model_files, "classifier": classifier_files}


def is_data(name: str) -> bool:
    return not _NOT_DATA.fullmatch(name)


def corpus_files(names: Collection[str], patterns: Sequence[str], where: str) -> list[str]:
    """The files that each name, folder or glob matches, sorted, in the order of the patterns."""
    data = sorted(filter(is_data, names))
    chosen: list[str] = []
    for pattern in patterns or ["**"]:
        parts = pattern.removeprefix("./").strip("/").split("/")
        found = [pattern] if pattern in names else [name for name in data if matches(name.split("/"), parts)]
        if not found:
            raise UserError(f"no file of {where} matches '{pattern}'. Correct `files`. It has: {some(data) or 'none'}.")
        chosen += found
    return list(dict.fromkeys(chosen))


def matches(path: list[str], pattern: list[str]) -> bool:
    """Whether the pattern matches the path or a folder above it. `*` stays within a folder; `**` does not."""
    if not pattern or not path:
        return not pattern
    if pattern[0] == "**":
        return any(matches(path[skipped:], pattern[1:]) for skipped in range(len(path)))
    return (path[0] == pattern[0] or fnmatch.fnmatchcase(path[0], pattern[0])) and matches(path[1:], pattern[1:])
