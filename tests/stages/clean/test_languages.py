"""`web` keeps prose in each script, with the punctuation that people type."""

import json
import sys

import pytest
from cleaning_kit import PROSE, Prepared, configure, judge, parse
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from tokenonce.config.errors import UserError
from tokenonce.config.languages import FULL_STOPS, HINTED, SPACES
from tokenonce.config.source import Source
from tokenonce.data.filters.verdict import Drop
from tokenonce.store.keys import make_key

RULES = ["gopher_quality", "gopher_repetition", "c4", "fineweb"]
SERBIAN = (
    "Voda je rasla tri dana, a nikome u selu nije palo na pamet da skloni ovce. Donje njive su već bile nestale, a put "
    "do pijace se pretvorio u mutan potok. Jagnjad smo nosili uz brdo u korpama. Baka je rekla da pamti i gore."
)
KURMANJI = (
    "Av sê rojan bilind bû berî ku kesek li gund bifikire pez ji wir derxe. Wê demê zeviyên jêrîn di bin avê de mabûn "
    "û riya bajêr jî bûbû çemek. Me berx bi selikan birin ser girê. Dapîra min got ku wê ji vê xerabtir jî dîtiye."
)


def language_of(code):
    return TypeAdapter(Source).validate_python({"path": "a", "language": code}).language


@pytest.mark.parametrize(
    ("code", "released"),
    [
        ("en", "a2237477e82d"),
        ("fr", "ced70b835e0e"),
        ("no", "6b4846caf098"),
        ("tl", "c2eed0e1366f"),
        ("th", "322974b981f7"),
        ("any", "0afb98ba78cf"),
    ],
)
def test_a_language_that_needs_no_marks_or_hints_has_its_released_key(code, released):
    assert make_key("cleaning", {"steps": parse("web").steps(code)}).startswith(released)


def test_turning_the_marks_and_hints_off_gives_the_key_without_them():
    plain = {"c4": {"full_stops": [], "spaces": []}, "language": {"hint": False}}
    assert dict(parse(plain).steps("ur"))["c4"] == dict(parse({"c4": True}).steps("fr"))["c4"]
    assert dict(parse(plain).steps("sr"))["language"] == {"language": "sr", "min_share": 0.65}


@pytest.mark.parametrize(
    "codes",
    ["no nb nob nor nb-NO", "tl fil tgl", "en eng ENG eng_Latn", "de deu ger", "zh cmn_Hani", "he iw", "ku kmr"],
)
def test_every_code_of_a_language_stands_for_the_one_in_keys(codes):
    assert {language_of(code) for code in codes.split()} == {codes.split()[0]}


def test_mistakes_about_languages_are_explained():
    with pytest.raises(ValidationError, match="write `any`"):
        language_of("qqq")
    with pytest.raises(ValidationError, match="beside `clean`"):
        parse({"language": "eng"})
    with pytest.raises(ValidationError, match="should be punctuation marks"):
        parse({"c4": {"full_stops": ["|", ""]}})


@pytest.mark.parametrize(
    ("code", "stop", "space"),
    [
        ("am", "።", "፡"),
        ("am", "::", ":"),
        ("ti", "፡፡", " "),
        ("ti", "፡፡", "፡"),
        ("hi", "|", " "),
        ("hi", " ||", " "),
        ("bn", "৷", " "),
        ("ur", "-", " "),
        ("hy", ":", " "),
        ("el", ";", " "),
        ("syr", "܀", " "),
        ("ar", ".\u200f", " "),
        ("he", ".\u200e", " "),
    ],
)
def test_typed_punctuation_counts_in_its_own_language_and_stays_in_the_text(code, stop, space):
    text = PROSE["ru"].replace("-", "").replace(" ", space).replace(".", stop)
    assert [judge(step, [text], code) for step in RULES] == [[text]] * 4
    assert judge("c4", [text], code, terminal_punctuation=True) == [text]
    assert judge("c4", [text], code, min_sentences=7) == [Drop("too few sentences")]  # it has six
    assert any(judge(step, [text], "fr") != [text] for step in RULES)


def test_chinese_needs_no_space_after_an_ascii_full_stop():
    text, numbers = PROSE["zh"].replace("。", "."), "河水涨了1.5米,2.5米,3.5米,4.5米,5.5米."
    assert judge("c4", [text, numbers], "zh") == [text, Drop("too few sentences")]


def test_repetition_is_found_between_ethiopic_word_spaces():
    words = PROSE["ru"].split()
    assert judge("gopher_repetition", ["፡".join(words + words[:30])], "am") == [Drop("repeated 5-grams")]


@pytest.mark.parametrize("step", RULES)
@given(st.sampled_from(sorted(FULL_STOPS | SPACES)), st.text("፡:|-. \n\u200f\u200bሀa").filter(str.strip))
def test_a_text_of_little_but_marks_is_judged(step, code, text):
    [verdict] = judge(step, [text], code)
    assert isinstance(verdict, Drop) or set(verdict) <= set(text)


def test_a_hint_keeps_serbian_in_latin_script_and_no_stranger():
    assert isinstance(judge("language", [SERBIAN], "sr", hint=False)[0], Drop)
    assert judge("language", [SERBIAN], "sr") == [SERBIAN]
    for code in HINTED:
        assert judge("language", [PROSE["en"], PROSE["zh"]], code) == [Drop("looks like en"), Drop("looks like zh")]


def test_common_words_keep_kurmanji_and_no_stranger():
    assert isinstance(judge("language", [KURMANJI], "ku", common_words=[])[0], Drop)
    others = [*PROSE.values(), SERBIAN, "de " * 50]
    first, *rest = judge("language", [KURMANJI, *others], "ku")
    assert first == KURMANJI and all(isinstance(verdict, Drop) for verdict in rest)


def test_the_cure_for_a_wrong_guess_works(project):
    project.write_jsonl("web/a.jsonl", [PROSE["fr"]])
    configure(project, {"web": {"language": "oc", "clean": {"language": {"hint": False}}}})
    with pytest.raises(UserError, match=r"write `language: \{also: fr\}` under `clean`"):
        Prepared(project)
    configure(project, {"web": {"language": "oc", "clean": {"language": {"also": "fr"}}}})
    assert Prepared(project).texts() == [PROSE["fr"]]


@pytest.mark.parametrize(
    ("name", "code", "typed"),
    [
        ("amh", "am", {}),
        ("amh", "am", {"፡": " ", "።": "::"}),
        ("tir", "ti", {}),
        ("srp_latn", "sr", {}),
        ("kmr", "ku", {}),
        ("hin", "hi", {}),
        ("hin", "hi", {"।": "|"}),
    ],
)
def test_web_keeps_the_declaration_of_human_rights(project, shared_data, name, code, typed):
    lines = (shared_data / f"languages/{name}.jsonl").read_text().splitlines()
    texts = [json.loads(line)["text"].translate(str.maketrans(typed)) for line in lines]
    project.write_jsonl("web/a.jsonl", [*texts, PROSE["en"]])
    configure(project, {"web": {"language": code, "clean": "web"}})
    assert Prepared(project).funnel("web")["dropped"] == {"language: looks like en": 1}


def test_without_the_detector_only_new_cleaning_is_refused(project, monkeypatch):
    refusal = r"source 'web': the cleaning step `language` needs pycld2.*\.\[language\].*language: false"
    project.write_jsonl("web/a.jsonl", [PROSE["en"], PROSE["fr"]])
    configure(project, {"web": {"clean": "web"}})
    with monkeypatch.context() as without, pytest.raises(UserError, match=refusal):
        without.setitem(sys.modules, "pycld2", None)
        Prepared(project)
    assert not project.ran
    Prepared(project)

    monkeypatch.setitem(sys.modules, "pycld2", None)
    project.write_jsonl("web/a.jsonl", [PROSE["en"], PROSE["fr"]])  # as after a copy to another machine
    assert Prepared(project).texts() == [PROSE["en"]]
    project.write_jsonl("web/b.jsonl", [PROSE["en"] + " It fell."])
    with pytest.raises(UserError, match=refusal):
        Prepared(project)
    configure(project, {"web": {"clean": {"preset": "web", "language": False}}})
    assert len(Prepared(project).texts()) == 2
