"""Training a byte-level BPE on a sample of cleaned text.

Passages are chosen by their seeded hash, and the trainer only counts words. So the result depends on the text and the
settings, and not on the order of documents, the bounds of pieces or the number of threads.

A large corpus is first sifted by items of their own, each of which stores the passages with low lots as a piece. If
those pieces hold more than the sample, they have the same sample as the whole corpus.
"""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from xxhash import xxh3_64_intdigest

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError, readable_size
from tokenonce.config.tokenizer import LOTS, TokenizerTraining
from tokenonce.data.chat.conversation import utf8_of
from tokenonce.data.chat.stored import store_with_template
from tokenonce.data.pieces import read_piece, write_piece
from tokenonce.data.tokenizers.adopt import adopt
from tokenonce.data.tokenizers.patterns import MULTILINGUAL
from tokenonce.job.events import Progress
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.job.stages import Worker
from tokenonce.store import Store
from tokenonce.store.records import Piece

PASSAGE_BYTES = 4096  # a longer document is sampled in parts, so that one huge document can be sampled at all
MOST_MARKS = 0.01  # of a sample's characters, without a warning. Hindi has over 0.3.
SPECIAL_TOKENS = {
    "gpt2": {"eos_token": "<|endoftext|>"},
    "roberta": {
        "bos_token": "<s>",
        "pad_token": "<pad>",
        "eos_token": "</s>",
        "unk_token": "<unk>",
        "mask_token": "<mask>",
    },
}


class Item(JobItem):
    pieces: list[Piece]
    training: Json  # a TokenizerTraining, without its sources and its defaults


class Sift(JobItem):
    pieces: list[Piece]
    seed: int
    lots: int  # passages with a lower lot are kept


def open_worker(job: Job) -> Worker:
    def work(item: Any) -> None:
        if "template" in item:
            return store_with_template(job.store, item["key"], item["tokenizer"], item["template"])
        return _sift(job, item) if "lots" in item else _make_tokenizer(job, item)

    return work


def _sift(job: Job, item: Sift) -> None:
    if not job.may_skip("passages", item["key"]):
        found = _passages_with_lots(job.store, item["pieces"], item["seed"], job.progress)
        kept = write_piece(job.store, (list(compress(passages, lots < item["lots"])) for passages, lots in found))
        facts = {"content": kept["content"], "documents": kept["documents"], "bytes": kept["bytes"]}
        job.store.commit("passages", item["key"], {"text": kept["file"]}, **facts)


def _make_tokenizer(job: Job, item: Item) -> None:
    training = TokenizerTraining.restore({"sources": ["unused"], **item["training"]})
    size = sum(piece["bytes"] for piece in item["pieces"])
    if not size:
        raise UserError("its sources have no text to train a tokenizer on. Check their files, and what `clean` drops.")
    passages = sample(job.store, item["pieces"], training.sample, training.seed, job.progress)
    tokenizer = _train(_warning_of_marks(job, passages) if training.pattern == "gpt2" else passages, training)
    if tokenizer.get_vocab_size() < training.vocab_size:
        job.say(
            f"{readable_size(min(size, training.sample))} of text gives only {tokenizer.get_vocab_size():,} tokens "
            f"of the {training.vocab_size:,} asked for. Train on more text, or lower `vocab_size`."
        )
    with job.store.draft() as folder:
        folder.mkdir()
        (folder / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
        (folder / "tokenizer_config.json").write_text(json.dumps(SPECIAL_TOKENS[training.style]))
        adopt(job.store, item["key"], folder, None)


def sample(store: Store, pieces: list[Piece], most: int, seed: int, progress: Progress) -> Iterator[str]:
    """The passages with the lowest lots that fit in `most` bytes; the very lowest, even if it does not."""
    last_lot, size = LOTS, sum(piece["bytes"] for piece in pieces)
    progress.expect(2 * size if size > most else size)  # to choose among them, the pieces are read once more
    if size > most:
        sizes = np.zeros(LOTS, np.int64)
        for passages, lots in _passages_with_lots(store, pieces, seed, progress):
            np.add.at(sizes, lots, np.fromiter(map(len, passages), np.int64, len(passages)))
        last_lot = max(int(np.searchsorted(sizes.cumsum(), most, "right")) - 1, int(np.flatnonzero(sizes)[0]))
    for passages, lots in _passages_with_lots(store, pieces, seed, progress):
        for number in np.flatnonzero(lots <= last_lot):
            yield passages[number].decode()


def _passages_with_lots(
    store: Store, pieces: list[Piece], seed: int, progress: Progress
) -> Iterator[tuple[list[bytes], np.ndarray]]:
    for piece in pieces:
        for batch in read_piece(store, piece, progress.advance):
            passages = [passage for document in batch for passage in _passages(utf8_of(document))]
            lots = (xxh3_64_intdigest(passage, seed) % LOTS for passage in passages)
            yield passages, np.fromiter(lots, np.int64, len(passages))


def _passages(text: bytes) -> Iterator[bytes]:
    start = 0
    while len(text) - start > PASSAGE_BYTES:
        stop = start + PASSAGE_BYTES
        space = text.rfind(b" ", start + 1, stop)
        stop = space if space > 0 else stop
        while 0x80 <= text[stop] < 0xC0:  # within a character
            stop -= 1
        yield text[start:stop]
        start = stop
    if text:
        yield text[start:]


def _warning_of_marks(job: Job, passages: Iterator[str]) -> Iterator[str]:
    """The same passages. The warning comes when they are read, which is long before the training ends."""
    letters, total = Counter[str](), 0
    for passage in passages:
        total += len(passage)
        if not passage.isascii():
            letters.update(passage)
        yield passage
    marks = sum(count for letter, count in letters.items() if unicodedata.category(letter).startswith("M"))
    if marks > MOST_MARKS * total:
        job.say(
            f"warning: {marks / total:.0%} of its sample's characters are combining marks, such as vowel signs, and "
            "`pattern: gpt2` cuts a word at each, whatever the vocabulary's size. Set `pattern: multilingual`."
        )


def _train(passages: Iterator[str], training: TokenizerTraining) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    if training.pattern == "multilingual":
        words = pre_tokenizers.Split(Regex(MULTILINGUAL), "isolated")
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    special = [
        # A mask stands for a word together with the space before it.
        AddedToken(name, special=True, normalized=False, lstrip=role == "mask_token")
        for role, name in SPECIAL_TOKENS[training.style].items()
    ]
    trainer = trainers.BpeTrainer(
        vocab_size=training.vocab_size,
        special_tokens=special,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(passages, trainer)
    if training.style == "roberta":
        end, start = ("</s>", 2), ("<s>", 0)  # the trainer numbers special tokens in the order given
        tokenizer.post_processor = processors.RobertaProcessing(end, start, add_prefix_space=False)
    return tokenizer
