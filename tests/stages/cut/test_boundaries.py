import random
from statistics import mean

from hypothesis import given, settings
from hypothesis import strategies as st

from tokenonce.stages.cut.boundaries import LARGEST, Boundaries

TARGET = 2000


def documents(seed, count):
    chance = random.Random(seed)
    return [chance.randbytes(1 + int(chance.expovariate(1 / 150))) for _ in range(count)]


def pieces(texts):
    boundaries, found = Boundaries(TARGET), [[]]
    for text in texts:
        found[-1].append(text)
        if boundaries.ends_piece(text):
            found.append([])
    return [tuple(piece) for piece in found if piece]


@settings(max_examples=400)
@given(
    st.integers(0, 999),
    st.integers(0, 199),
    st.integers(0, 1),
    st.lists(st.binary(min_size=1, max_size=900), max_size=1),
)
def test_any_edit_insertion_or_deletion_changes_at_most_three_pieces(seed, at, removed, added):
    before = documents(seed, 200)
    after = before[:at] + added + before[at + removed :]
    assert len(set(pieces(after)) - set(pieces(before))) <= 3


def test_the_mean_size_is_the_target():
    assert 0.9 < mean(len(b"".join(piece)) for piece in pieces(documents(0, 20000))) / TARGET < 1.15


@given(st.binary(min_size=20, max_size=200))
def test_one_document_repeated_gives_neither_one_piece_nor_a_piece_each(text):
    count = 5 * LARGEST * TARGET // len(text)
    assert 4 <= len(pieces([text] * count)) <= 6
