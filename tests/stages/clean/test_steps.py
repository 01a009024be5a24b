import pycld2
import pytest
from cleaning_kit import PROSE, judge, parse, random_texts
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tokenonce.config.languages import LANGUAGES
from tokenonce.data.filters import language, steps
from tokenonce.data.filters.tokens import split_tokens
from tokenonce.data.filters.verdict import Drop
from tokenonce.data.repairs.characters import repair_unicode

GOOD = PROSE["en"]
WORDS = random_texts(1, 300)[0].split()
STEPS = ["mojibake", "whitespace", "language", "gopher_quality", "gopher_repetition", "c4", "fineweb", "mask"]


@pytest.mark.parametrize(
    "text",
    [
        "def f():\n\tif x:  \n        return 1\n\n\n\x0c\n",
        "क्\u200dष और क्\u200cष",
        "می\u200cخواهم",
        "👩\u200d👩\u200d👧 ❤\ufe0f",
        "ﬁne x² ① ｆｕｌｌ\xa0width\u200b",
    ],
)
def test_minimal_leaves_code_joiners_and_compatibility_forms(text):
    assert repair_unicode(text.encode()) == text.encode()


def test_minimal_mends_what_is_never_meant():
    assert repair_unicode("\ufeffa\0b\r\ncafe\u0301\rd\x7f".encode()).decode() == "ab\ncafé\nd"


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("\r\n\0\ufeff\u0301e")))
def test_minimal_is_idempotent(text):
    once = repair_unicode(text.encode())
    assert repair_unicode(once) == once


def test_mojibake_is_mended_line_by_line():
    sound = "« L'été\xa0», à\xa0Paris"
    assert judge("mojibake", [f"cafÃ© doesnâ€™t\n{sound}", "ÐŸÑ€Ð¸Ð²ÐµÑ‚"]) == [f"café doesn’t\n{sound}", "Привет"]


def test_whitespace_keeps_indentation_and_paragraphs():
    assert judge("whitespace", ["\n a  b\xa0c \n \n\n\n\t\td\xade\u2028f\n"]) == [" a b c\n\n\t\tde\nf"]


@pytest.mark.parametrize("code", PROSE)
def test_language_keeps_its_own_and_names_the_others(code):
    expected = [text if other == code else Drop(f"looks like {other}") for other, text in PROSE.items()]
    assert judge("language", list(PROSE.values()), code) == expected


def test_language_judges_all_of_a_long_text_and_any_character():
    long = " ".join(random_texts(1, 200)) + PROSE["fr"] * 30
    texts = [long, GOOD + PROSE["fr"], "12 34", GOOD + "\x85\x0b\ufffe\ufdd0\U0010ffff"]
    assert judge("language", texts) == [
        Drop("looks like fr"),
        Drop("mixed languages"),
        Drop("not recognised"),
        texts[3],
    ]


def test_the_config_accepts_the_languages_that_the_identifier_knows():
    codes = {language.ISO_CODES.get(code, code) for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}
    assert codes - {"tlh", "zzp", "xx-Bugi", "xx-Goth"} == LANGUAGES


def test_tokens_split_as_a_reader_would():
    text = '"Well-known (J. Smith) doesn\'t pay $3.50... e.g. 10-12%!" 汉字'
    expected = '" Well - known ( J. Smith ) doesn \'t pay $ 3.50 ... e.g. 10 - 12 % ! " 汉 字'
    assert split_tokens([text]).lengths.tolist() == [len(token) for token in expected.split()]


QUALITY_FAULTS = {
    "too few words": " ".join(GOOD.split()[:49]),
    "too many words": "the and of word " * 25_001,
    "words too short": "to be of an " * 20,
    "words too long": "the and " + "incomprehensibilities " * 60,
    "too many # signs": GOOD + " #tag" * 12,
    "too many ellipses": GOOD + " well..." * 12,
    "too few words with letters": GOOD + " 1234" * 20,
    "too few stop words": "the " + "quiet rivers carry small boats " * 12,
    "too many bullet lines": "\n".join(f"• {GOOD}" for _ in range(4)),
    "too many lines end in an ellipsis": f"{GOOD}\n{GOOD} And…",
}


def test_each_quality_rule_gives_its_reason():
    fifty = " ".join(GOOD.split()[:50])
    verdicts = judge("gopher_quality", [GOOD, fifty, *QUALITY_FAULTS.values()])
    assert verdicts == [GOOD, fifty, *map(Drop, QUALITY_FAULTS)]


def test_thresholds_apply_in_any_language_once_given():
    assert judge("gopher_quality", [QUALITY_FAULTS["too few words"]], min_words=49) == [QUALITY_FAULTS["too few words"]]
    assert judge("gopher_quality", [PROSE["fr"]], "fr", stop_words=["la", "et"]) == [PROSE["fr"]]
    assert judge("gopher_quality", [PROSE["fr"]], "fr", stop_words=["la", "und"]) == [Drop("too few stop words")]
    assert judge("gopher_quality", [PROSE["ru"]], "ru", max_word_length=4) == [Drop("words too long")]


def test_each_repetition_rule_gives_its_reason():
    def with_phrase(length, times):
        phrase = [f"phrase{number}" for number in range(length)]
        return " ".join(word for at in range(times) for word in [*WORDS[at::times], *phrase])

    faults = {
        "repeated paragraphs": f"{GOOD}\n\nMenu\n\nMenu",
        "repeated lines": f"{GOOD}\nMenu\nMenu",
        "one 2-gram dominates": with_phrase(2, 50),
        "one 4-gram dominates": with_phrase(4, 17),
        "repeated 5-grams": " ".join(WORDS + WORDS[:100]),
        "repeated 10-grams": " ".join(WORDS + WORDS[:50]),
    }
    faults_found = judge("gopher_repetition", list(faults.values())[:-1])
    assert faults_found == list(map(Drop, faults))[:-1]
    only_ten = {"repeated_ngrams": [1, 1, 1, 1, 1, 0.1]}
    assert judge("gopher_repetition", [faults["repeated 10-grams"]], **only_ten) == [Drop("repeated 10-grams")]
    assert judge("gopher_repetition", [GOOD, GOOD, GOOD]) == [GOOD] * 3  # documents do not repeat each other


@given(st.lists(st.lists(st.sampled_from(["a", "bb", "cccc"]), min_size=1, max_size=30), min_size=1), st.floats(0, 1))
def test_the_commonest_ngram_is_counted_as_plain_python_counts_it(documents, limit):
    def share(words):
        pairs = [" ".join(words[at : at + 2]) for at in range(len(words) - 1)]
        commonest = max(pairs, key=pairs.count, default="")
        return min(len(commonest) * pairs.count(commonest) / len(" ".join(words)), 1)

    verdicts = judge("gopher_repetition", list(map(" ".join, documents)), top_ngrams=[limit], repeated_ngrams=[])
    assert [isinstance(verdict, Drop) for verdict in verdicts] == [share(words) > limit for words in documents]


def test_c4_removes_lines_and_then_judges_the_rest():
    page = (
        f"Home\nPlease enable JavaScript {{now}}.\n{GOOD}[1]\n\nRead our Privacy Policy\nso {'x' * 1001} on\nand so on"
    )
    assert judge("c4", [page, f"{GOOD} Lorem ipsum.", f"{GOOD} {{}}", "One is here. Two is here."]) == [
        f"{GOOD}\n\nand so on",
        Drop("holds 'lorem ipsum'"),
        Drop("holds '{'"),
        Drop("too few sentences"),
    ]
    assert judge("c4", [page], terminal_punctuation=True) == [GOOD]


def test_each_fineweb_rule_gives_its_reason():
    faults = {
        "too few lines end in punctuation": "\n".join(random_texts(9, 10)) + ".",
        "too many short lines": f"{GOOD}\nYes.\nNo.\nWhy?",
        "repeated lines": f"{GOOD}\n{GOOD[:80]}\n{GOOD[:80]}",
    }
    assert judge("fineweb", [GOOD, *faults.values()]) == [GOOD, *map(Drop, faults)]


def test_masking_spares_what_is_nobodys():
    spared = " 10.0.0.1 1.2.3.4.5 999.1.1.1 v1.2.3.4 2023:10:11 std::map @someone"
    text = "写给a.b+c@mail.site.org, at 1.2.3.4. Or 2a00:1:2::3!" + spared
    assert judge("mask", [text]) == ["写给email@example.com, at 192.0.2.1. Or 2001:db8::1!" + spared]
    assert judge("mask", [text], ips=False) == [text.replace("a.b+c@mail.site.org", "email@example.com")]


def test_a_text_too_long_to_judge_is_dropped_by_name(monkeypatch):
    monkeypatch.setattr(steps, "LONGEST", 200_000)
    assert judge("gopher_repetition", [GOOD, "a " * 100_001]) == [GOOD, Drop("over 200,000 characters")]


@pytest.mark.parametrize("step", STEPS)
@given(st.lists(st.text(st.characters(codec="utf-8") | st.sampled_from(" \n.-'a")).filter(str.strip), max_size=4))
def test_a_verdict_does_not_depend_on_the_neighbours(step, texts):
    settings = {"min_words": 0} if step == "gopher_quality" else {}
    assert judge(step, texts, **settings) == [judge(step, [text], **settings)[0] for text in texts]


def test_presets_and_steps_combine():
    def names(value, code="en"):
        return [name for name, _ in parse(value).steps(code)]

    assert names("none") == []
    assert names("web") == ["unicode", *STEPS[:-1]]
    assert "language" not in names("web", "any")
    assert names({"mask": None, "c4": True}) == ["unicode", "c4", "mask"]
    assert names({"preset": "web", "c4": False, "language": "off"}) == [
        name for name in names("web") if name not in ("c4", "language")
    ]


def test_only_what_changes_the_text_reaches_the_key():
    assert parse("minimal").steps("fr") == parse({"preset": "none", "unicode": True}).steps("en")
    assert parse("web").steps("en") == parse({"preset": "web", "gopher_quality": {"min_words": 50}}).steps("en")
    assert parse("web").steps("en") != parse({"preset": "web", "gopher_quality": {"min_words": 51}}).steps("en")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"gopher_qualty": True}, "did you mean 'gopher_quality'"),
        ({"fineweb": {"max_short_lines": 67}}, "a share from 0 to 1"),
        ({"language": "fr"}, "beside `clean`"),
        ({"custom": "filters.py:keep"}, "module:function"),
    ],
)
def test_mistakes_are_explained(value, message):
    with pytest.raises(ValidationError, match=message):
        parse(value)
