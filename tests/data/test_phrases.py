"""Searching tokens finds what `in` finds in their texts."""

import json
import re
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import paragraphs, prose
from tokenizer_kit import AWKWARD, END, expected, reference, sentencepiece_model, styled
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.dataset import INDEX_ROW, Dataset
from tokenonce.data.phrases import search
from tokenonce.data.phrases.search import Search
from tokenonce.data.phrases.spelling import Spelling
from tokenonce.data.tokenizers.adopt import adopt
from tokenonce.store import Store

REPEATS = ["a" * 150, "ab" * 90 + "c", " " * 70 + "x", "the the the other"]
TEXTS = [*prose(25), *paragraphs()[:5], *REPEATS, *(text for text in AWKWARD if text.isascii() and "\0" not in text)]
TEXTS += [AWKWARD[9], "Ünïcödé naïve café"]


def learnt(model, trainer, **options):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.train_from_iterator(
        TEXTS, trainer(vocab_size=600, special_tokens=[END, "[UNK]"], show_progress=False, **options)
    )
    return tokenizer.to_str(), END


def from_sentencepiece(store, model_type, **options):
    with store.draft() as folder:
        folder.mkdir()
        (folder / "tokenizer.model").write_bytes(sentencepiece_model(model_type, **options))
        return store.path(adopt(store, "key", folder, None)["files"]["tokenizer.json"]).read_text(), "</s>"


EXACT = {
    "gpt2": lambda _: (json.dumps(styled("gpt2")), END),
    "llama3": lambda _: (json.dumps(styled("llama3")), END),
    "neox": lambda _: (json.dumps(styled("neox")), END),
    "llama2": lambda store: from_sentencepiece(store, "bpe"),
}
# These keep less than the text, so what differs only in what they drop is found too.
LOSSY = {
    "t5": lambda store: from_sentencepiece(store, "unigram", byte_fallback=True),
    "bert": lambda _: learnt(
        models.WordPiece(unk_token="[UNK]", max_input_chars_per_word=999), trainers.WordPieceTrainer
    ),
    "clip": lambda _: learnt(models.BPE(), trainers.BpeTrainer, end_of_word_suffix="</w>"),
}


@pytest.fixture(scope="module")
def tokenized(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))

    @cache
    def make(family):
        definition, end = (EXACT | LOSSY)[family](store)
        tokenizer = reference(definition)
        return shard_of(store, expected(tokenizer, TEXTS, end=end)), Spelling(definition.encode()), tokenizer

    return make


def shard_of(store, documents):
    index, files = np.zeros(len(documents), INDEX_ROW), {}
    index["end"] = np.cumsum(list(map(len, documents)))
    ids = np.concatenate(documents)
    for name, values in {"tokens": ids.astype(np.min_scalar_type(ids.max())), "index": index}.items():
        with ArrayWriter(store, values.dtype) as out:
            out.append(values)
            files[name] = out.keep()
    return Dataset(store, {"sources": [], "shards": [{"files": files, "tokens": int(index["end"][-1])}]})


def found(dataset, spelling, *phrases):
    """For each phrase, the document and the ids of each occurrence."""
    places = [[] for _ in phrases]
    for span, phrase in Search(dataset, spelling, list(map(spelling.of_phrase, phrases))).occurrences(0):
        places[phrase].append((dataset.document_at(0, span.start)[0], dataset.ids(*span).tolist()))
    return places


@st.composite
def phrases(draw):
    """Any part of a text, often with one character changed."""
    text, size = draw(st.sampled_from(TEXTS)), draw(st.sampled_from([1, 2, 3, 5, 9, 20, 61, 62, 63, 140]))
    start = draw(st.integers(0, len(text) - 1) | st.sampled_from([0, max(len(text) - size, 0)]))
    phrase, at = text[start : start + size], draw(st.integers(0, 3 * size))
    return phrase if at > len(phrase) else phrase[:at] + draw(st.sampled_from("e T,")) + phrase[at + 1 :]


@pytest.mark.parametrize("family", EXACT)
@given(sought=st.lists(phrases(), min_size=1, max_size=3), block=st.sampled_from([997, 1 << 20]))
@settings(max_examples=30)
def test_each_occurrence_is_found_once_with_no_token_to_spare(tokenized, family, sought, block):
    dataset, spelling, _ = tokenized(family)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "BLOCK_TOKENS", block)
        answers = found(dataset, spelling, *sought)
    for phrase, places in zip(sought, answers, strict=True):
        starts = re.compile(f"(?={re.escape(phrase)})")
        assert [row for row, _ in places] == [row for row, text in enumerate(TEXTS) for _ in starts.finditer(text)]
        for _, ids in places[:20]:
            whole = b"".join(parts := [spelling.tokens[number] for number in ids])
            assert whole.find(phrase.encode()) in range(len(parts[0]))
            assert len(whole) - whole.rfind(phrase.encode()) - len(phrase.encode()) < len(parts[-1])


@pytest.mark.parametrize("family", LOSSY)
@given(phrase=phrases())
@settings(max_examples=60)
def test_a_lossy_tokenizer_misses_nothing_and_adds_only_what_it_cannot_tell_apart(tokenized, family, phrase):
    dataset, spelling, tokenizer = tokenized(family)

    def bare(text):
        return re.sub(r"[\s▁]", "", tokenizer.normalizer.normalize_str(text))

    if bare(phrase):
        rows = {row for row, _ in found(dataset, spelling, phrase)[0]}
        assert {row for row, text in enumerate(TEXTS) if phrase in text} <= rows
        assert all(bare(phrase) in bare(TEXTS[row]) for row in rows)


def test_case_and_accents_count_only_where_the_tokenizer_keeps_them(tokenized):
    for family, count in (("bert", 1), ("gpt2", 0)):
        assert len(found(*tokenized(family)[:2], "ICODE Naive")[0]) == count


@pytest.mark.parametrize("family", [*EXACT, *LOSSY])
def test_nothing_is_found_across_documents_or_in_a_control_token(tokenized, family):
    across = [TEXTS[0][-9:] + between + TEXTS[1][:9] for between in ("", " ", END)]
    *none, spelt = found(*tokenized(family)[:2], *across, END)
    assert none == [[], [], []] and {row for row, _ in spelt} == {n for n, text in enumerate(TEXTS) if END in text}


@pytest.mark.parametrize("wrong", [2**16 - 1, 2**32 - 1])
def test_an_id_that_the_tokenizer_lacks_is_passed_over(tokenized, store, wrong):
    _, spelling, tokenizer = tokenized("gpt2")
    ids = tokenizer.encode("one word").ids
    assert [row for row, _ in found(shard_of(store, [[*ids[:-1], wrong], ids]), spelling, "one word")[0]] == [1]
