"""`tokenonce inspect` on the token files of Dolma, Megatron, datatrove, nanoGPT and `datasets`."""

import argparse
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.config.units import parse_count
from tokenonce.stages.export.trainers import TRAINERS, shortfall
from tokenonce.store.files import read_json

if TYPE_CHECKING:
    from tokenizers import Tokenizer

    from tokenonce.stages.export.examine import Examined
    from tokenonce.stages.export.foreign import TokenFile

PREVIEW_TOKENS = 64
_TYPES = ("uint8", "uint16", "uint32", "int32", "int64", "uint64")
_HELD_OUT = re.compile(r"(?:^|[/_.-])(?:val|valid|validation|test)(?:[/_.-]|$)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for the token files of other tools")
    group.add_argument("--format", choices=list(TRAINERS), help="default: by the file's name")
    group.add_argument("--dtype", choices=_TYPES, help="the type of the ids, where the files record none")
    group.add_argument("--tokenizer", metavar="PATH_OR_NAME", help="a folder, a tokenizer.json or a name on the Hub")
    group.add_argument("--vocab-size", type=count, metavar="N", help="default: the tokenizer's")
    group.add_argument("--eos-id", type=int, metavar="N", help="ends a document, in a file with no index")
    group.add_argument("--sequence-length", type=count, metavar="N", help="check that the trainer gets a batch")
    group.add_argument("--batch-size", type=count, metavar="N", help="its sequences, over all ranks (default: 1)")


def count(text: str) -> int:
    return parse_count(text)


def run(arguments: argparse.Namespace) -> int:
    """The status is 1 if the files have a problem."""
    from tokenonce.cli.lengths import describe_lengths
    from tokenonce.stages.export.examine import document_lengths, examine
    from tokenonce.stages.export.foreign import find_files, format_of, open_file

    if arguments.batch_size and not arguments.sequence_length:
        raise UserError("--batch-size counts sequences, so it needs --sequence-length too.")
    if arguments.split or arguments.dropped is not None or arguments.score is not None:
        raise UserError("--split, --dropped and --score are for a dataset. For an export's split, name its folder.")
    target = Path(arguments.target).expanduser()
    paths = find_files(target)
    ours = _our_export(paths[0])
    tokenizer, eos_id = _load_tokenizer(arguments.tokenizer or ours.get("tokenizer"))
    eos_id = eos_id if arguments.eos_id is None else arguments.eos_id
    vocab_size = arguments.vocab_size or (max(tokenizer.get_vocab().values()) + 1 if tokenizer else None)
    dtype = arguments.dtype or ours.get("dtype")
    files = [open_file(path, arguments.format or format_of(path), dtype) for path in paths]
    found = [examine(file, vocab_size, eos_id) for file in files]
    counted = all(facts["documents"] is not None or not facts["tokens"] for facts in found)
    summary: Json = {
        "files": found,
        "tokens": sum(facts["tokens"] for facts in found),
        "documents": sum(facts["documents"] or 0 for facts in found) if counted else None,
        "vocab_size": vocab_size,
        "problems": [f"{facts['path']} {problem}" for facts in found for problem in facts["problems"]],
    }
    if counted and summary["documents"] and not summary["problems"]:
        summary["lengths"] = describe_lengths(chunk for file in files for chunk in document_lengths(file, eos_id))
    if arguments.sequence_length:
        summary["problems"] += _batch_problems(target, found, arguments.sequence_length, arguments.batch_size or 1)
    if arguments.document is not None or summary["tokens"]:
        summary["document"] = _document(files, found, arguments.document, eos_id, tokenizer)
    print(json.dumps(summary, indent=1) if arguments.json else _as_text(summary, arguments))
    return int(bool(summary["problems"]))


def _our_export(path: Path) -> dict[str, str]:
    for folder in path.absolute().parents[:3]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            facts = read_json(folder / "export.json")
            if path.absolute().relative_to(folder).as_posix() in facts["files"]:
                return {"dtype": facts["dtype"], "tokenizer": str(folder / "tokenizer")}
    return {}


def _load_tokenizer(name: str | None) -> tuple["Tokenizer | None", int | None]:
    if name is None:
        return None, None
    import shutil
    import tempfile

    from tokenonce.data.tokenizers.files import MODEL_FILE
    from tokenonce.data.tokenizers.folder import read_folder
    from tokenonce.data.tokenizers.special import name_tokens

    path = Path(name).expanduser()
    if not path.exists():
        path = _from_hub(name)
    if path.is_dir() or path.name == "tokenizer.json":
        tokenizer, files = read_folder(path if path.is_dir() else path.parent)
    else:
        with tempfile.TemporaryDirectory() as folder:
            shutil.copyfile(
                path, Path(folder, "tokenizer.model" if MODEL_FILE.fullmatch(path.name) else "tokenizer.json")
            )
            tokenizer, files = read_folder(Path(folder))
    with suppress(UserError):  # without an end token, the ids can still be decoded
        return tokenizer, tokenizer.token_to_id(name_tokens(tokenizer, files.config, None)["eos_token"])
    return tokenizer, None


def _from_hub(name: str) -> Path:
    from huggingface_hub import snapshot_download

    wanted = ["tokenizer*", "special_tokens_map.json", "config.json", "vocab.*", "merges.txt"]
    try:
        return Path(snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # its errors share no narrower class
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"--tokenizer {name} is no file or folder, and the Hub does not give it ({cause}).") from None


def _batch_problems(target: Path, found: list["Examined"], length: int, batch_size: int) -> list[str]:
    """In a folder, files named as held out do not count towards a batch."""
    training = found
    if target.is_dir():
        names = [Path(facts["path"]).relative_to(target).as_posix() for facts in found]
        chosen = [name.startswith("train") or not _HELD_OUT.search(name) for name in names]
        training = [facts for facts, trains in zip(found, chosen, strict=True) if trains] or found
    sizes: dict[str, list[int]] = {}
    for facts in training:
        sizes.setdefault(facts["format"], []).append(facts["tokens"])
    missing = (shortfall(form, tokens, length, batch_size) for form, tokens in sizes.items())
    return [f"too small for a batch: {why}" for why in missing if why]


def _document(
    files: list["TokenFile"],
    found: list["Examined"],
    asked: int | None,
    eos_id: int | None,
    tokenizer: "Tokenizer | None",
) -> Json:
    """The document asked for, counted over all files, or else the start of the first."""
    from tokenonce.stages.export.examine import read_document

    number = asked or 0
    counts = [facts["documents"] or int(facts["tokens"] > 0) for facts in found]
    if asked is not None and any(facts["documents"] is None and facts["tokens"] for facts in found):
        raise UserError("These files have no index of documents. Give --tokenizer or --eos-id to tell them apart.")
    if not 0 <= number < sum(counts):
        raise UserError(f"There is no document {number}: the files hold {sum(counts):,}, counted from 0.")
    place = 0
    while number >= counts[place]:
        number, place = number - counts[place], place + 1
    ids = read_document(files[place], number, eos_id, PREVIEW_TOKENS if asked is None else 2**62)
    text = tokenizer.decode([n for n in ids if 0 <= n < 2**32], skip_special_tokens=False) if tokenizer else None
    return {"number": asked or 0, "path": found[place]["path"], "ids": ids, "text": text}


def _as_text(summary: Json, arguments: argparse.Namespace) -> str:
    from tokenonce.cli.lengths import format_lengths

    def sizes(facts: Json) -> str:
        documents = "" if facts["documents"] is None else f"{facts['documents']:,} documents, "
        return f"{documents}{facts['tokens']:,} tokens"

    lines = []
    for facts in summary["files"]:
        largest = f", {facts['dtype']}, largest id {facts['largest_id']}" if facts["tokens"] else ""
        lines.append(f"{facts['path']}: {facts['format']}, {sizes(facts)}{largest}")
    if len(summary["files"]) > 1:
        lines.append(f"In all: {sizes(summary)}")
    if "lengths" in summary:
        lines += ["", format_lengths(summary["lengths"])]
    if document := summary.get("document"):
        title = "The first ids" if arguments.document is None else f"Document {document['number']}"
        lines += ["", f"{title}, in {document['path']}:", " ".join(map(str, document["ids"]))]
        lines.append("Give --tokenizer to decode them." if document["text"] is None else document["text"])
    unchecked = "" if summary["vocab_size"] else " Give --tokenizer or --vocab-size to check the ids too."
    lines += ["", *([f"Problem: {problem}." for problem in summary["problems"]] or [f"No problem found.{unchecked}"])]
    # A corpus may hold the escape codes of a terminal.
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", "\n".join(lines))
