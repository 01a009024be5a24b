import json
import subprocess
import sys

import pytest
from project import prose
from tokenizer_kit import END, adopt_definition, expected, reference, stored, styled, write_folder
from tokenizers import processors

from tokenonce.config.errors import UserError
from tokenonce.data.tokenizers.adopt import adopt, id_type
from tokenonce.data.tokenizers.encode import Encoder


def with_special(*names, template=None):
    tokenizer = reference(styled("gpt2"))
    tokenizer.add_special_tokens(list(names))
    if template:
        known = [(name, tokenizer.token_to_id(name)) for name in names]
        tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=known)
    return json.loads(tokenizer.to_str())


def end_token(store, definition, eos_token=None, **files):
    return reference(definition).id_to_token(adopt_definition(store, definition, eos_token, **files)["eos_id"])


def test_the_end_token_is_the_configs_then_the_files_then_the_templates_then_the_only_one(store):
    definition = with_special("<a>", "<b>", "<c>", template="$A <c>")
    assert end_token(store, definition, "<a>", tokenizer_config={"eos_token": "<b>"}) == "<a>"
    assert end_token(store, definition, tokenizer_config={"eos_token": "<b>"}) == "<b>"
    assert end_token(store, definition, special_tokens_map={"eos_token": {"content": "<b>"}}) == "<b>"
    assert end_token(store, definition, tokenizer_config={"eos_token": None}) == "<c>"
    assert end_token(store, styled("gpt2")) == END


def test_a_document_has_the_templates_start_and_exactly_one_end(store):
    definition = with_special("<a>", "<b>", template="<a> $A <b>")
    encoder = Encoder(store, adopt_definition(store, definition, END))
    assert stored(encoder, ["one", "two"]) == expected(reference(definition), ["one", "two"], "<a>", END)


@pytest.mark.parametrize(
    ("definition", "eos_token", "message"),
    [
        (lambda: with_special("<a>"), None, r"special tokens are <\|endoftext\|>, <a>\. Set `eos_token`"),
        (lambda: styled("gpt2") | {"added_tokens": []}, None, "no special token. Set `eos_token`"),
        (lambda: styled("gpt2"), "<|endoftxt|>", r"not in its vocabulary.*did you mean '<\|endoftext\|>'"),
        (lambda: with_special("<a>", "<b>", template="<a> <b> $A"), END, "2 tokens before a text"),
    ],
)
def test_an_unclear_start_or_end_is_refused(store, definition, eos_token, message):
    with pytest.raises(UserError, match=message):
        adopt_definition(store, definition(), eos_token)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        ("vocab.txt", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        ("tokenizer.json", b"\n<!DOCTYPE html>\n<html>", "web page"),
        ("tokenizer.json", b'{"version": "1.0", "mod', "not valid JSON"),
        ("tokenizer.json", b"", "not valid JSON"),
        ("tokenizer.json", b"[]", "JSON object"),
        ("tokenizer.json", b'{"a": 0}', "not a tokenizer"),
        ("tokenizer.json", "{}".encode("utf-16"), "not UTF-8"),
        ("tokenizer_config.json", b"Entry not found", "tokenizer_config.json is not valid JSON"),
        ("vocab.json", b"{}", "found no tokenizer.*the files are: vocab.json"),
        ("vocab.txt", b"a\nb\n", "do not say which kind"),
    ],
)
def test_a_wrong_file_is_named(store, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        adopt(store, "key", tmp_path, None)


def test_how_the_file_is_saved_changes_no_key_and_no_id(store, tmp_path):
    clean, saved = styled("gpt2"), styled("gpt2")
    saved["model"] |= {"merges": [" ".join(pair) for pair in clean["model"]["merges"]], "dropout": 0.5}
    saved["model"] |= {"vocab": dict(reversed(clean["model"]["vocab"].items())), "continuing_subword_prefix": ""}
    del saved["model"]["ignore_merges"], saved["model"]["type"], saved["pre_tokenizer"]["use_regex"]
    saved["pre_tokenizer"]["trim_offsets"] = False
    tokenizer = reference(clean)
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=900)
    saved |= {name: json.loads(tokenizer.to_str())[name] for name in ("truncation", "padding")}
    (tmp_path / "tokenizer.json").write_text(json.dumps(saved, indent=2), encoding="utf-8-sig", newline="\r\n")

    record, plain = adopt(store, "other", tmp_path, None), adopt_definition(store, clean)
    assert (record["content"], record["vocabulary"]) == (plain["content"], plain["vocabulary"])
    assert stored(Encoder(store, record), prose(3)) == expected(reference(clean), prose(3))
    assert Encoder(store, record).plain(prose(1)[0]) == reference(clean).encode(prose(1)[0]).ids


def test_whatever_changes_ids_changes_the_content_key(store):
    fewer_merges, lowercase = styled("gpt2"), styled("gpt2") | {"normalizer": {"type": "Lowercase"}}
    fewer_merges["model"]["merges"].pop()
    whole_words, split_otherwise = styled("gpt2"), styled("gpt2")
    whole_words["model"]["ignore_merges"] = True
    split_otherwise["pre_tokenizer"]["use_regex"] = False
    ordinary = reference(styled("gpt2"))
    ordinary.add_tokens(["the end"])
    bert = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": True}
    accents = [styled("gpt2") | {"normalizer": bert | {"strip_accents": value}} for value in (None, False)]
    started = with_special("<a>", template="<a> $A")
    changed = [fewer_merges, lowercase, whole_words, split_otherwise, json.loads(ordinary.to_str()), started, *accents]
    records = [adopt_definition(store, definition) for definition in (styled("gpt2"), *changed)]
    records.append(adopt_definition(store, with_special("<a>"), "<a>"))
    assert len({record["content"] for record in records}) == len(records)
    assert records[0]["vocabulary"] == records[1]["vocabulary"] != records[-1]["vocabulary"]


def test_a_new_padding_token_tokenizes_nothing_again(store):
    plain, padded = adopt_definition(store, styled("gpt2")), adopt_definition(store, with_special("<pad>"))
    assert padded["content"] == plain["content"]
    assert (plain["pad_id"], padded["pad_id"]) == (None, plain["vocab_size"])


def test_the_size_covers_the_largest_id_of_a_vocabulary_with_gaps(store):
    definition = styled("gpt2")
    definition["model"]["vocab"]["far"] = 70000
    assert adopt_definition(store, definition)["vocab_size"] >= 70001
    assert [id_type(size) for size in (256, 257, 65536, 65537)] == ["uint8", "uint16", "uint16", "uint32"]


def test_a_tokenizer_json_needs_neither_transformers_nor_torch(tmp_path):
    script = (
        "import pathlib, sys; from tokenonce.stages.pretokenize import worker as pretokenize\n"
        "from tokenonce.data.tokenizers.adopt import adopt\n"
        "from tokenonce.store import Store\n"
        "store = Store('store')\n"
        "pretokenize.Encoder(store, adopt(store, 'key', pathlib.Path('.'), None)).encode([b'text'])\n"
        "sys.exit(' '.join({'torch', 'transformers', 'awkward'} & sys.modules.keys()) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=write_folder(tmp_path, styled("gpt2")), check=True)
