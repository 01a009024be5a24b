"""Cutting long texts, which bounds the reference's memory, never changes an id."""

import json

import pytest
from project import paragraphs
from tokenizer_kit import AWKWARD, STYLES, adopt_definition, reference, styled
from tokenizers import Tokenizer, models, pre_tokenizers

from tokenonce.config.errors import UserError
from tokenonce.data.tokenizers import reference as module
from tokenonce.data.tokenizers.encode import Encoder

TEXT = "\n\n".join([*paragraphs()[:40], *AWKWARD]) + "\n日本語のテキスト。" * 300


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(module, "PART_CHARACTERS", 200)
    monkeypatch.setattr(module, "GROUP_CHARACTERS", 1000)


def parts_of(definition):
    ours = module.Reference(json.dumps(definition).encode())
    texts = ["short", TEXT, "", TEXT[::-1]]
    whole = [reference(definition).encode(text, add_special_tokens=False).ids for text in texts]
    assert [ids.tolist() for ids in ours.encode([text.encode() for text in texts])] == whole
    return list(ours._parts(TEXT))


@pytest.mark.parametrize("style", STYLES)
def test_a_long_text_is_cut_between_words(small_parts, style):
    assert max(map(len, parts_of(styled(style)))) < 1000


def test_a_tokenizer_that_does_not_split_words_gets_whole_texts(small_parts):
    definition = styled("gpt2")
    definition["pre_tokenizer"]["use_regex"] = False
    assert parts_of(definition) == [TEXT]


def test_a_tokenizer_that_marks_the_start_of_a_text_gets_whole_texts(small_parts):
    assert parts_of(styled("gpt2") | {"normalizer": {"type": "Prepend", "prepend": "#"}}) == [TEXT]


def test_plain_ids_have_no_added_token_and_decode_to_their_text(store):
    encoder = Encoder(store, record := adopt_definition(store, styled("llama3")))
    ids = encoder.plain("é <|endoftext|> b")
    assert not set(ids) & set(record["special_ids"])
    assert encoder.decode([*ids, record["eos_id"]]) == "é <|endoftext|> b<|endoftext|>"


def test_a_word_that_the_tokenizer_cannot_encode_is_a_plain_error():
    tokenizer = Tokenizer(models.WordLevel({"a": 0}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    with pytest.raises(UserError, match=r"cannot encode this text .*\[UNK\]"):
        module.Reference(tokenizer.to_str().encode()).encode([b"a b"])
