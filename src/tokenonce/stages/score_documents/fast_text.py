"""The probability that a fastText model gives a label."""

import mmap
import struct
from collections.abc import Callable
from pathlib import Path

from tokenonce.config.errors import UserError, suggest
from tokenonce.config.extras import require_extra
from tokenonce.store import Store
from tokenonce.store.damage import check
from tokenonce.store.records import StoredFile

PREFIX = "__label__"
_MAGIC, _SUPERVISED, _CENTROIDS = 793712314, 3, 256


def fasttext_scorer(store: Store, file: StoredFile, label: str) -> Callable[[list[str]], list[float]]:
    require_extra("fasttext", "fasttext", "a `fasttext` score")
    import fasttext

    _check_layout(path := check(store, file))
    model = fasttext.load_model(str(path))
    labels = model.get_labels()
    wanted = label if label in labels else PREFIX + label
    if wanted not in labels:
        names = [name.removeprefix(PREFIX) for name in labels]
        raise UserError(f"{path.name} has no label '{label}'; {suggest(label, names)}")

    def score(text: str) -> float:
        # The model reads one line. It leaves out the labels whose probability is about 0.
        predictions = model.f.predict(text.replace("\n", " ") + "\n", -1, 0.0, "strict")
        return next((probability for probability, name in predictions if name == wanted), 0.0)

    return lambda texts: list(map(score, texts))


def _check_layout(path: Path) -> None:
    """Given a file that is cut short, fastText hangs, or loads a model that gives wrong scores."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            kind = _Layout(data).walk()
    except (ValueError, struct.error):
        raise UserError(f"{path.name} is cut short, or is no fastText model. Fetch or copy it again.") from None
    if kind != _SUPERVISED:
        raise UserError(f"{path.name} holds word vectors, and has no labels. Name a supervised fastText model.")


class _Layout:
    def __init__(self, data: mmap.mmap) -> None:
        self._data = data

    def walk(self) -> int:
        """Go through all parts of the file, and give the kind of model."""
        magic, _version, *arguments = self._read("14id")
        if magic != _MAGIC:
            raise ValueError
        entries, _words, _labels, _tokens, pruned = self._read("3i2q")
        for _ in range(entries):
            if (end := self._data.find(b"\0")) < 0:
                raise ValueError
            self._data.seek(end + 10)  # past its count and its type
        self._skip(8 * max(pruned, 0))
        (is_quantized,) = self._read("?")
        self._matrix(is_quantized)
        self._matrix(self._read("?")[0] and is_quantized)
        return arguments[7]

    def _matrix(self, is_quantized: int) -> None:
        if not is_quantized:
            rows, columns = self._read("2q")
            return self._skip(4 * rows * columns)
        has_norms, rows, _, codes = self._read("?2qi")
        for size in [codes, rows][: 1 + has_norms]:
            self._skip(size)
            self._skip(4 * self._read("4i")[0] * _CENTROIDS)

    def _read(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(f"<{layout}", self._data.read(struct.calcsize(f"<{layout}")))

    def _skip(self, size: int) -> None:
        self._data.seek(size, 1)
