"""The `tokenize_classifier` job: try a classifier out, and store the ids that it is to see of each piece."""

from functools import cache
from itertools import chain
from typing import Any, NotRequired, TypedDict

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.chat.conversation import text_of
from tokenonce.data.pieces import read_piece
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.store import Store
from tokenonce.store.damage import check
from tokenonce.store.records import Files, Piece

CHARACTERS_A_TOKEN = 12  # so much of a long text is tried first
MARGIN = 256  # characters at the end of such a start, whose tokens the rest of the text might change


class Settings(TypedDict):
    model: Files
    tokenizer: Files
    max_length: int | None  # None is the most that it takes, which the trial finds


class Item(JobItem):
    piece: NotRequired[Piece]  # without it, the item is the trial


def open_worker(job: Job) -> Worker:
    settings: Settings = job.settings
    tokenizer = cache(lambda: _load_tokenizer(job.store, settings["tokenizer"]))

    def work(item: Item) -> None:
        if "piece" in item:
            assert settings["max_length"]
            return _store_ids(job, tokenizer(), settings["max_length"], item)
        from tokenonce.stages.tokenize_classifier.trial import try_out

        facts = try_out(job.store, settings["model"], tokenizer(), settings["max_length"])
        job.store.commit("classifier", item["key"], {}, **facts)

    return work


def _load_tokenizer(store: Store, files: Files) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    for file in files.values():
        check(store, file)
    try:
        return transformers.AutoTokenizer.from_pretrained(store.folder({"files": files}), trust_remote_code=False)
    except ValueError as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"transformers cannot load the classifier's tokenizer: {cause}") from None


def _store_ids(job: Job, tokenizer: Any, max_length: int, item: Item) -> None:
    dtype = np.min_scalar_type(max(tokenizer.get_vocab().values()))
    with ArrayWriter(job.store, dtype) as ids, ArrayWriter(job.store, np.uint32) as lengths:
        for batch in read_piece(job.store, item["piece"], job.progress.advance):
            kept = [at for at, document in enumerate(batch) if document]
            encoded = first_ids(tokenizer, [text_of(batch[at]) for at in kept], max_length)
            by_position = np.zeros(len(batch), np.uint32)
            by_position[kept] = list(map(len, encoded))
            ids.append(np.fromiter(chain.from_iterable(encoded), dtype))
            lengths.append(by_position)
        job.store.commit(
            "classifier_ids", item["key"], {"ids": ids.keep(), "lengths": lengths.keep()}, tokens=ids.length
        )


def first_ids(tokenizer: Any, texts: list[str], max_length: int) -> list[list[int]]:
    """What the tokenizer gives with `truncation`, without tokenizing the long rest of a text for nothing."""

    def encode(texts: list[str]) -> Any:
        return tokenizer(texts, truncation=True, max_length=max_length, return_attention_mask=False)

    if not texts or not tokenizer.is_fast or tokenizer.truncation_side != "right":
        return encode(texts)["input_ids"] if texts else []
    reach = CHARACTERS_A_TOKEN * max_length + MARGIN
    starts = [text[: text.rfind(" ", 0, reach) + 1].rstrip() or text if len(text) > reach else text for text in texts]
    encoded = encode(starts)
    ids = encoded["input_ids"]
    for at, (start, text) in enumerate(zip(starts, texts, strict=True)):
        if len(start) < len(text):
            last = max((end for _, end in encoded.encodings[at].offsets), default=0)
            if len(ids[at]) < max_length or last > len(start) - MARGIN:
                ids[at] = encode([text])["input_ids"][0]
    return ids
