"""Reading a folder of tokenizer files, as the Hub serves it or as someone filled it by hand."""

import json
import tempfile
from pathlib import Path

import orjson
from tokenizers import Tokenizer

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError, some

_VOCABULARIES = ("vocab.json", "merges.txt", "vocab.txt", "*.model")
_TEXT_FILES = (
    *_VOCABULARIES[:3],
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)


def read_folder(folder: Path) -> tuple[Tokenizer, Json, Json]:
    """The tokenizer, its `tokenizer.json` with nothing that cuts, pads or draws lots, and its config."""
    config, special = (_read_json(folder / name) for name in ("tokenizer_config.json", "special_tokens_map.json"))
    # As in transformers, the older file wins unless the config is of the newer kind.
    config = special | config if "added_tokens_decoder" in config else config | special
    if (folder / "chat_template.jinja").is_file():
        config["chat_template"] = _read_text(folder / "chat_template.jinja")
    if (folder / "tokenizer.json").is_file():
        given = _read_json(folder / "tokenizer.json")
    else:
        given, named = _convert(folder, config)
        config |= named
    try:
        tokenizer = Tokenizer.from_buffer(orjson.dumps(given | {"truncation": None, "padding": None}))
    except Exception as error:  # the library raises nothing narrower
        raise UserError(
            f"tokenizer.json is not a tokenizer that the tokenizers library can load ({error}). "
            "Check that it is the right file; if a newer release wrote it, upgrade tokenizers."
        ) from None
    definition = orjson.loads(tokenizer.to_str())  # in the library's present form, whichever release wrote it
    model = definition["model"]
    if model["type"] == "Unigram":
        model["vocab"] = given["model"]["vocab"]  # the library's round trip moves the last digit of some scores
    if model["type"] == "BPE":
        model["dropout"] = None
    return tokenizer, definition, config


def _read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path.name} is not UTF-8 text. Download it again, or save it as UTF-8.") from None
    _refuse_stand_in(path.name, text[:200])
    return text


def _refuse_stand_in(name: str, start: str) -> None:
    if start.startswith("version https://git-lfs"):
        raise UserError(f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository.")
    if start.lstrip().lower().startswith(("<!doctype html", "<html")):
        raise UserError(f"{name} is a web page. Download it again, with /resolve/ in place of /blob/ in its address.")


def _read_json(path: Path) -> Json:
    if not path.is_file():
        return {}
    try:
        document = json.loads(_read_text(path))
    except ValueError as error:
        raise UserError(f"{path.name} is not valid JSON ({error}). It may be cut short: download it again.") from None
    if not isinstance(document, dict):
        raise UserError(f"{path.name} should hold a JSON object. Check that it is the right file.")
    return document


def _convert(folder: Path, config: Json) -> tuple[Json, Json]:
    """Make the missing `tokenizer.json` through transformers, and give the names of its special tokens too."""
    names = {path.name for pattern in _VOCABULARIES for path in folder.glob(pattern)}
    if not names or names in ({"vocab.json"}, {"merges.txt"}):
        held = some(sorted(path.name for path in folder.iterdir())) or "nothing"
        raise UserError(
            "found no tokenizer: it takes tokenizer.json, vocab.json with merges.txt, vocab.txt or a SentencePiece "
            f".model file, and the files are: {held}. Add its tokenizer.json."
        )
    texts = {name: _read_text(folder / name) for name in _TEXT_FILES if (folder / name).is_file()}
    files = {name: text.encode() for name, text in texts.items()}  # transformers would keep a BOM in a token
    for path in folder.glob("*.model"):
        files[path.name] = path.read_bytes()
        _refuse_stand_in(path.name, files[path.name][:200].decode("latin-1"))
    kind = None
    if not config.get("tokenizer_class") and not _read_json(folder / "config.json").get("model_type"):
        kind = _evident_kind(folder, names)

    from transformers import AutoTokenizer

    try:
        with tempfile.TemporaryDirectory() as copy:
            for name, content in files.items():
                Path(copy, name).write_bytes(content)
            made = AutoTokenizer.from_pretrained(copy, tokenizer_type=kind, trust_remote_code=False)
        definition = json.loads(made.backend_tokenizer.to_str())
    except Exception as error:
        cure = "Add its tokenizer.json"
        if any(name.endswith(".model") for name in names):
            cure += ", or `pip install sentencepiece protobuf`"
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"transformers cannot make a tokenizer from {some(sorted(names))} ({cause}). {cure}.") from None
    if len(definition["model"]["vocab"]) <= len(definition["added_tokens"]) + 1:  # it found none of its own files
        raise UserError(f"{type(made).__name__} does not read {some(sorted(names))}. Add its tokenizer.json.")
    return definition, made.special_tokens_map


def _evident_kind(folder: Path, names: set[str]) -> str:
    if {"vocab.json", "merges.txt"} <= names:
        vocabulary = _read_json(folder / "vocab.json")
        if {"Ġ", "<s>", "</s>", "<mask>"} <= vocabulary.keys():
            return "roberta"
        if {"Ġ", "<|endoftext|>"} <= vocabulary.keys():
            return "gpt2"
    raise UserError(
        f"the files ({some(sorted(names))}) do not say which kind of tokenizer they belong to. "
        "Add its tokenizer.json, or the model's config.json and tokenizer_config.json."
    )
