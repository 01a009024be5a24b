"""However windows are shared, padded and batched, each token gets the loss that the model gives it alone."""

import numpy as np
import pytest
import torch
import transformers
from torch import nn

from tokenonce.config.objective import CAUSAL, MASKED
from tokenonce.data.tasks.windows import Window
from tokenonce.model.build import from_config
from tokenonce.model.scorer import Scorer
from tokenonce.stages.evaluate.causal import causal_scores, widest_tree
from tokenonce.stages.evaluate.masked import masked_scores
from tokenonce.stages.evaluate.passes import passes_for

CONTEXT, MASK = 40, 3
TOKENIZER = {"vocab_size": 50, "eos_id": 2, "pad_id": 1, "mask_id": MASK}
SMALL = {"num_hidden_layers": 2, "hidden_size": 16, "num_attention_heads": 2}
GATED = SMALL | {"intermediate_size": 16, "num_key_value_heads": 1, "head_dim": 8}


class Running(nn.Module):
    """Each position's logits come from the tokens up to it, or from all. `fixed` takes only one length."""

    def __init__(self, causal, fixed):
        super().__init__()
        self.tokens, self.causal = nn.Embedding(50, 50), causal
        self.positions = nn.Parameter(torch.randn(CONTEXT if fixed else 1, 50))

    def forward(self, ids):
        hidden = self.tokens(ids) * self.positions
        return hidden.cumsum(1) if self.causal else hidden + hidden.mean(1, keepdim=True)


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def passes_of(model, objective=CAUSAL):
    scorer = Scorer(model, objective, own_code=isinstance(model, Running))
    scorer.choose_loss()
    return passes_for(scorer, TOKENIZER, CONTEXT, torch.device("cpu"))


def tiny(kind, objective=CAUSAL, **settings):
    ids = {"vocab_size": 50, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2, "initializer_range": 0.3}
    return from_config(transformers.AutoConfig.for_model(kind, **ids, **settings), objective)


def questions():
    """Choices of several lengths after short and long contexts, two of them the same."""
    random, windows = np.random.default_rng(0), []
    for size in (1, 1, 3, 6, 6, 20, 34):
        context = random.integers(4, 50, size)
        for choice in (random.integers(4, 7, length) for length in (1, 1, 2, 3, 7)):
            windows.append(Window(0, np.r_[context, choice].astype(np.uint32), range(size, size + len(choice))))
    return [*windows, windows[3]]


@torch.no_grad()
def logits_alone(model, ids):
    if isinstance(model, Running):
        padding = [1] * (len(model.positions) - len(ids))
        return model(torch.tensor([[*ids, *padding]]))[0]
    return model(torch.tensor([ids])).logits[0]


def check(scored, windows, logits_of):
    scored = sorted(scored, key=lambda result: result[0])
    assert [number for number, _, _ in scored] == list(range(len(windows)))
    for (_, losses, likeliest), (_, ids, places) in zip(scored, windows, strict=True):
        logits, targets = logits_of(ids.tolist(), places), torch.tensor(ids[places].tolist())
        assert losses == pytest.approx(nn.functional.cross_entropy(logits, targets, reduction="none").numpy(), abs=2e-4)
        assert likeliest.tolist() == (logits.argmax(1) == targets).tolist()


@pytest.mark.parametrize(
    "build, widest",
    [
        (lambda: tiny("gpt2", **SMALL), CONTEXT),
        (lambda: tiny("llama", **GATED), CONTEXT),
        (lambda: tiny("opt", **SMALL, ffn_dim=16), CONTEXT),
        (lambda: tiny("mistral", **GATED, sliding_window=12), 12),
        (lambda: tiny("gemma2", **GATED, sliding_window=16, final_logit_softcapping=2.0), 16),
        (lambda: tiny("bloom", **SMALL), 0),
        (lambda: tiny("mpt", **SMALL), 0),
        (lambda: tiny("rwkv", num_hidden_layers=2, hidden_size=16), 0),
        (lambda: Running(causal=True, fixed=False), 0),
        (lambda: Running(causal=True, fixed=True), 0),
    ],
    ids=["gpt2", "llama", "opt", "sliding", "capped", "bloom", "mpt", "recurrent", "own", "own fixed"],
)
def test_causal_losses(build, widest):
    model, windows = build(), questions()
    passes = passes_of(model)
    assert widest_tree(passes) == widest
    scored = causal_scores(passes, windows)
    check(scored, windows, lambda ids, places: logits_alone(model, ids[:-1])[places.start - 1 : places.stop - 1])


def test_as_many_targets_as_tokens_are_not_taken_for_one_at_each():
    model = tiny("gpt2", **SMALL)
    windows = [Window(0, np.array([5, 6, last], np.uint32), range(2, 3)) for last in (7, 8)]
    check(causal_scores(passes_of(model), windows), windows, lambda ids, places: logits_alone(model, ids[:2])[1:])


@pytest.mark.parametrize(
    "build",
    [
        lambda: tiny("roberta", MASKED, **SMALL, intermediate_size=16),
        lambda: Running(causal=False, fixed=False),
        lambda: Running(causal=False, fixed=True),
    ],
    ids=["roberta", "own", "own fixed"],
)
def test_masked_losses(build):
    model, windows = build(), [window for window in questions() if len(window.ids) <= CONTEXT]

    def one_by_one(ids, places):
        return torch.stack([logits_alone(model, [*ids[:at], MASK, *ids[at + 1 :]])[at] for at in places])

    check(masked_scores(passes_of(model, MASKED), windows), windows, one_by_one)
