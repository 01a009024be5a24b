"""Real text that every Python has, for the demo: `python:documentation` and `python:library`."""

import json
import sysconfig
import tokenize
from collections.abc import Iterator
from pathlib import Path

LIBRARY_CHARACTERS = 3_000_000


def write_python_text(url: str, path: Path) -> None:
    documents = _documentation() if url == "python:documentation" else _library()
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps({"id": name, "text": text}) + "\n" for name, text in documents)


def _documentation() -> Iterator[tuple[str, str]]:
    from pydoc_data.topics import topics

    yield from sorted(topics.items())


def _library() -> Iterator[tuple[str, str]]:
    size = 0
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        with tokenize.open(path) as module:
            text = module.read()
        yield path.name, text
        size += len(text)
        if size >= LIBRARY_CHARACTERS:
            return
