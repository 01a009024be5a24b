import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from tokenonce.data.nfc import compose


@given(st.text("ae \u0301\u0316\u093cक\u1100\u1161", max_size=40))
def test_ordinary_text_is_composed_as_unicode_says(text):
    assert compose(text * 6) == unicodedata.normalize("NFC", text * 6)


def test_a_pile_of_marks_is_sorted_in_parts_and_loses_none():
    assert compose("x" + "\u0301\u0316" * 256) == "x" + ("\u0316" * 128 + "\u0301" * 128) * 2
