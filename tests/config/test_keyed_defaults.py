"""A key leaves out each setting that is at its default, so that a new setting changes no old key.

So a default is part of the store's format: if one changed, results made with the old value would be taken for results
of the new. To change one all the same, make the key of what it affects hold the new value.
"""

import dataclasses

import pytest

from tokenonce.config import cleaning
from tokenonce.config.base import default_of
from tokenonce.config.dedup import Dedup
from tokenonce.config.lora import Lora
from tokenonce.config.reading import Reading, SplitBy
from tokenonce.config.task import Questions
from tokenonce.config.tokenizer import TokenizerTraining
from tokenonce.config.training import Execution, Training
from tokenonce.model.batches.rows import Layout

READING = {
    "format": None,
    "records": None,
    "text_field": "text",
    "template": None,
    "where": {},
    "split_by": SplitBy(),
    "extract": "fast",
    "encoding": "utf-8",
    "delimiter": None,
    "quoted": True,
    "on_error": "fail",
    **dict.fromkeys(["messages", "chosen", "rejected", "system", "tools"]),
}
PINNED = {
    Reading: READING,
    Questions: READING
    | {
        "type": None,
        "limit": None,
        "context": "{context}",
        "choices": ("{choices}",),
        "fixed_choices": (),
        "choice_prefix": " ",
        "label": "label",
        "label_in": (),
        "first_label": 0,
    },
    SplitBy: {"unit": "file", "separator": None},
    Lora: {"rank": 16, "alpha": None, "targets": (), "dropout": 0.0, "train_whole": ()},
    Dedup: {"method": "near", "ngram": 5, "bands": 14, "rows": 8},
    TokenizerTraining: {"vocab_size": 32000, "style": "gpt2", "pattern": "gpt2", "sample": 10**9, "seed": 0},
    Training: {
        "steps": None,
        "tokens": None,
        "epochs": None,
        "sequence_length": 256,
        "batch_size": 32,
        "learning_rate": 0.0003,
        "warmup": 0.05,
        "schedule": "cosine",
        "decay": 0.1,
        "final_rate": 0.0,
        "weight_decay": 0.1,
        "betas": (0.9, 0.95),
        "optimizer": "adamw",
        "eps": 1e-8,
        "continue_": False,
        "z_loss": 0.0,
        "clip": 1.0,
        "precision": "auto",
        "seed": 0,
        "packing": "packed",
        "mask_probability": 0.15,
        "loss_on": "assistant",
        "beta": 0.1,
        "max_repeats": None,
    },
    cleaning.Step: {"enabled": True},
    cleaning.LanguageFilter: {"enabled": True, "min_share": 0.65, "hint": None, "also": None, "common_words": None},
    cleaning.GopherQuality: {
        "enabled": True,
        "min_words": None,
        "max_words": 100_000,
        "min_word_length": None,
        "max_word_length": None,
        "max_symbols": 0.1,
        "max_bullet_lines": 0.9,
        "max_ellipsis_lines": 0.3,
        "min_alphabetic": None,
        "count_punctuation": None,
        "stop_words": None,
        "min_stop_words": 2,
        "spaces": None,
    },
    cleaning.GopherRepetition: {
        "enabled": True,
        "paragraphs": 0.3,
        "paragraph_characters": 0.2,
        "lines": 0.3,
        "line_characters": 0.2,
        "top_ngrams": None,
        "repeated_ngrams": None,
        "spaces": None,
    },
    cleaning.C4: {
        "enabled": True,
        "min_line_words": None,
        "max_word_length": None,
        "terminal_punctuation": False,
        "citations": True,
        "line_phrases": (
            "javascript",
            "terms of use",
            "privacy policy",
            "cookie policy",
            "uses cookies",
            "use of cookies",
            "use cookies",
        ),
        "document_phrases": ("lorem ipsum", "{"),
        "min_sentences": None,
        "spaces": None,
        "full_stops": None,
    },
    cleaning.FineWeb: {
        "enabled": True,
        "min_punctuated_lines": None,
        "short_line": None,
        "max_short_lines": 0.67,
        "max_repeated_characters": 0.1,
        "spaces": None,
        "full_stops": None,
    },
    cleaning.Mask: {"enabled": True, "emails": True, "ips": True},
}
WHY = (
    "Keys leave this default out, so existing stores would pass off results of the old value as results of the new. "
    "Restore it, or see this file's docstring. A new setting's default must do what was done before it: pin it here."
)


def defaults(section):
    found = {field.name: default_of(field) for field in dataclasses.fields(section)}
    return {name: value for name, value in found.items() if value is not dataclasses.MISSING}


@pytest.mark.parametrize("section", PINNED, ids=lambda section: section.__name__)
def test_no_default_that_keys_leave_out_has_changed(section):
    assert defaults(section) == PINNED[section], WHY


def test_every_cleaning_step_is_pinned():
    assert set(cleaning.Step.__subclasses__()) <= set(PINNED), WHY


def test_the_gate_takes_an_absent_execution_setting_for_off():
    checked = {"sharding": "none", "activation_checkpointing": False, "compile": False, "tensorboard": False}
    assert checked.items() <= defaults(Execution).items(), WHY


def test_validation_fills_in_the_defaults_that_its_key_left_out():
    pinned = {name: PINNED[Training][name] for name in ("packing", "mask_probability", "loss_on")}
    assert defaults(Layout) == pinned | {"reference": None}, WHY
