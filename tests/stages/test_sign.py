import numpy as np
import pytest
from cleaning_kit import PROSE, random_texts, with_changes

from tokenonce.config.dedup import Dedup
from tokenonce.stages.sign import signatures


def sign(texts, **settings):
    return signatures([text.encode() for text in texts], Dedup(**settings))


@pytest.mark.parametrize(
    ("changes", "bands", "rows"), [(2, 14, 8), (5, 14, 8), (7, 14, 8), (10, 14, 8), (14, 14, 8), (14, 20, 4)]
)
def test_recall_follows_the_theoretical_curve(changes, bands, rows):
    originals = random_texts(1000, 204, seed=changes)
    copies = [with_changes(text, range(10, 10 + 10 * changes, 10)) for text in originals]
    similarity = (200 - 5 * changes) / (200 + 5 * changes)
    expected = 1 - (1 - similarity**rows) ** bands
    found = (sign(originals, bands=bands, rows=rows) == sign(copies, bands=bands, rows=rows)).any(axis=1)
    assert found.mean() == pytest.approx(expected, abs=4 * np.sqrt(expected * (1 - expected) / 1000) + 0.001)


def test_case_spacing_and_punctuation_do_not_count():
    first, second = sign([PROSE["ru"], PROSE["ru"].upper().replace(" ", " \n").replace(",", ";")])
    assert (first == second).all()


def test_chinese_is_compared_by_character():
    first, second = sign([PROSE["zh"], PROSE["zh"].replace("三天", "四天")])
    assert (first == second).any()


def test_short_texts_match_only_exact_copies():
    found = sign(["x = 1", "x < 1", "???", "!!!", "x = 1"])
    assert (found[0] == found[4]).all()
    assert len(np.unique(found)) == 4 * 14


def test_a_signature_does_not_depend_on_neighbours_or_parts(monkeypatch):
    texts = ["one", *random_texts(1, 60_000), "...", *random_texts(3, 50)]
    together = sign(texts)
    assert (together == np.concatenate([sign([text]) for text in texts])).all()
    monkeypatch.setattr("tokenonce.data.words.BATCH_CHARACTERS", 100_000)
    assert (together == sign(texts)).all()


def test_stored_signatures_stay_valid():
    """If this changes, add a part to the key of `sign`: old and new signatures would never match."""
    assert sign([PROSE["en"], "short"])[:, 0].tolist() == [4907405750596348914, 10685243277853730980]
