import re
import unicodedata

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tokenonce.data import words
from tokenonce.data.words import BATCH_CHARACTERS, RollingHash, plain_words, word_batches


def pattern(values):
    """Which values equal which."""
    seen = {}
    return [seen.setdefault(value, len(seen)) for value in values]


@given(st.lists(st.text("abAéÉßя1 \n,_-字か", max_size=30), min_size=1, max_size=5))
def test_hashes_are_equal_exactly_where_words_are(texts):
    expected = [re.findall("[字か]|[abésя1]+", text.casefold()) for text in texts]
    found = plain_words(texts)
    assert np.diff(found.bounds).tolist() == list(map(len, expected))
    assert pattern(found.hashes.tolist()) == pattern(word for text in expected for word in text)


def test_composition_and_marks_do_not_split_words():
    found = plain_words(["café हिन्दी", unicodedata.normalize("NFD", "CAFÉ, हिन्दी")])
    assert pattern(found.hashes.tolist()) == [0, 1, 0, 1]


def test_the_parts_of_a_long_text_hold_each_of_its_ngrams_once():
    text = " ".join(f"w{number}" for number in range(BATCH_CHARACTERS))

    def ngrams(found):
        starts = np.flatnonzero(found.room() >= 5)
        return RollingHash(found.hashes).hash(starts, starts + 5).tolist()

    parts = [found for first, found in word_batches(["short", text, "last"], 4) if first == 1]
    assert len(parts) > 5
    assert [ngram for part in parts for ngram in ngrams(part)] == ngrams(plain_words([text]))


@given(st.lists(st.integers(0, 2 * BATCH_CHARACTERS)))
def test_batches_cover_everything_and_only_single_texts_are_too_large(sizes):
    found = [sizes[batch] for batch in words.fitting_together(sizes)]
    assert [size for batch in found for size in batch] == sizes
    assert all(len(batch) == 1 or 0 <= sum(batch) <= BATCH_CHARACTERS for batch in found)
