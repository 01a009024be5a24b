"""A classifier's first passes, on a CPU, so that none of its faults shows on a GPU."""

from typing import Any

import numpy as np
import torch

from tokenonce.config.errors import UserError
from tokenonce.model.classifier import Classifier
from tokenonce.store import Store
from tokenonce.store.records import ClassifierFacts, Files

LONGEST_UNASKED = 8192
_RESERVED_POSITIONS = 2  # RoBERTa's count from there


def try_out(store: Store, files: Files, tokenizer: Any, max_length: int | None) -> ClassifierFacts:
    classifier = Classifier(store, files, torch.device("cpu"), torch.float32)
    rows, highest = classifier.model.get_input_embeddings().num_embeddings, max(tokenizer.get_vocab().values())
    if highest >= rows:
        raise UserError(
            f"the classifier has {rows:,} embeddings, and its tokenizer has the id {highest:,}. Save the model "
            "with the tokenizer that it was trained with."
        )
    positions = getattr(classifier.config.get_text_config(), "max_position_embeddings", None) or -1
    if hasattr(getattr(classifier.model.base_model, "embeddings", None), "padding_idx"):
        positions -= _RESERVED_POSITIONS
    most = positions if positions > 0 else tokenizer.model_max_length
    least = tokenizer.num_special_tokens_to_add() + 1
    if max_length and not least <= max_length <= most:
        raise UserError(
            f"the classifier takes from {least} to {most:,} tokens, not {max_length:,}. Correct `max_length`."
        )
    short, long = (np.array(tokenizer(text)["input_ids"][:most]) for text in ("Tea.", "The tea has gone cold by now."))
    alone = classifier.scores([short])
    may_pad = classifier.pad_id is not None and np.allclose(classifier.scores([short, long])[:1], alone, atol=1e-4)
    max_length = max_length or min(most, tokenizer.model_max_length, LONGEST_UNASKED)
    return {
        "labels": classifier.labels,
        "max_length": max_length,
        "may_pad": bool(may_pad),
        "tokenizer_class": type(tokenizer).__name__,
    }
