"""The `clean` rule: one raw piece in, one cleaned piece out, and a reason for each document that is dropped."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from tokenonce.clean.repair import repair_unicode
from tokenonce.keys import Json
from tokenonce.pieces import read_piece, write_piece
from tokenonce.task import Task

EXAMPLES = 3


def run(task: Task, item: Json) -> None:
    if not task.force and task.store.finished("clean", item["key"]):
        return
    dropped: Counter[str] = Counter()
    examples: dict[str, list[int]] = defaultdict(list)

    def cleaned() -> Iterator[list[bytes]]:
        start = 0
        for batch in read_piece(task.store, item["piece"]):
            for at, document in enumerate(batch):
                batch[at] = repaired = repair_unicode(document)
                if repaired != document and not repaired.decode().strip():
                    batch[at], reason = b"", "unicode: nothing left"
                    dropped[reason] += 1
                    if dropped[reason] <= EXAMPLES:
                        examples[reason].append(start + at)
            start += len(batch)
            yield batch

    piece = (
        write_piece(task.store, cleaned())
        if task.settings["steps"]
        else write_piece(task.store, read_piece(task.store, item["piece"]))
    )
    facts = {name: piece[name] for name in ("content", "documents", "bytes")}
    task.store.commit("clean", item["key"], {"text": piece["file"]}, **facts, dropped=dropped, examples=examples)
