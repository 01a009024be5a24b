import importlib
from dataclasses import dataclass

import pytest
from pydantic import TypeAdapter

from tokenonce.config.errors import UserError
from tokenonce.config.reading import Reading
from tokenonce.data.readers import read_documents, read_records

READING = TypeAdapter(Reading)


@dataclass
class Read:
    places: list
    texts: list
    skipped: list


class Files:
    """Reads bytes as the workflow does: from a path that tells nothing, with settings that went through a key."""

    def __init__(self, folder):
        self.path = folder / "raw"

    def read(self, name, data, **settings):
        skipped = []
        documents = list(self._start(read_documents, name, data, settings, skipped))
        return Read([(member, n) for member, n, _ in documents], [text.decode() for *_, text in documents], skipped)

    def texts(self, name, data, **settings):
        read = self.read(name, data, **settings)
        assert not read.skipped
        return read.texts

    def records(self, name, data, **settings):
        return [record for *_, record in self._start(read_records, name, data, settings, [])]

    def refusal(self, name, data, **settings):
        with pytest.raises(UserError) as raised:
            self.read(name, data, **settings)
        message = str(raised.value)
        assert message.startswith(name)
        assert "\n" not in message
        return message

    def _start(self, reader, name, data, settings, skipped):
        self.path.write_bytes(data.encode() if isinstance(data, str) else data)
        reading = Reading.restore(READING.validate_python(settings).keyed())
        return reader(self.path, name, reading, lambda *told: skipped.append(told))


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Blocks end every few bytes, so that short inputs meet every kind of boundary."""
    for reader in ("columnar", "records", "unpack"):  # one that loaded from here on would keep the small size for good
        importlib.import_module(f"tokenonce.data.readers.{reader}")
    monkeypatch.setattr("tokenonce.data.readers.content.BLOCK_BYTES", 5)
