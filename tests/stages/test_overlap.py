from cleaning_kit import PROSE, random_texts
from hypothesis import given
from hypothesis import strategies as st

from tokenonce.data.words import BATCH_CHARACTERS
from tokenonce.stages.overlap import matches, seek

CLEAN = random_texts(40, 100)
PASSAGE = PROSE["en"]


def disguised(text):
    return text.swapcase().replace(" ", " \n ").replace("'", "’")


def test_thirteen_words_match_and_twelve_do_not():
    words = PASSAGE.split()
    texts = [f"{CLEAN[0]} {disguised(' '.join(words[20 : 20 + count]))} {CLEAN[1]}" for count in (12, 13)]
    halves = [" ".join(words[:10]), " ".join(words[10:20])]
    assert matches(texts + halves, seek([[[PASSAGE]]], 13, 8)) == [(1, 0)]


def test_a_short_item_is_sought_whole_above_the_floor():
    words = PASSAGE.split()
    sought = seek([[[" ".join(words[:9])], [" ".join(words[30:37])], [""]]], 13, 8)
    assert matches([" ".join(words[:8]), PASSAGE, " ".join(words[25:])], sought) == [(1, 0)]
    assert sought.too_short == [2]


def test_a_match_is_found_across_the_parts_of_long_texts():
    passage = " ".join(PASSAGE.split()[:13])
    texts = ["x " * (BATCH_CHARACTERS // 2 - back) + passage for back in (1, 10, 25)]
    assert matches(texts, seek([[[passage]]], 13, 8)) == [(0, 0), (1, 0), (2, 0)]
    assert matches([passage], seek([[[text]] for text in texts], 13, 8)) == [(0, 0), (0, 1), (0, 2)]


phrases = st.lists(st.sampled_from("abc"), max_size=8).map(" ".join)


@given(st.lists(phrases, max_size=6), st.lists(st.lists(phrases, max_size=3), max_size=3))
def test_matches_are_those_of_a_plain_search(texts, tasks):
    def shares(text, item):
        runs = [item[at : at + 7] for at in range(0, max(len(item) - 6, 1), 2)]
        return len(item) >= 3 and any(run in text for run in runs)

    expected = [
        (number, task)
        for number, text in enumerate(texts)
        for task, items in enumerate(tasks)
        if any(shares(text, item) for item in items)
    ]
    assert matches(texts, seek([[[item] for item in items] for items in tasks], 4, 2)) == expected
