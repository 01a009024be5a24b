import numpy as np
import pytest
import torch
from inprocess import NO_DROPOUT, STILL_ROBERTA, TINY
from torch.nn import functional

from tokenonce.config.errors import UserError
from tokenonce.config.objective import MASKED
from tokenonce.model import loss
from tokenonce.model.batches.rows import UNSCORED, Layout, Row
from tokenonce.model.build import build
from tokenonce.model.probe import check_isolation
from tokenonce.model.scorer import as_tensors, load_scorer

CPU = torch.device("cpu")
TOKENIZER = {"vocab_size": 99, "start_id": 0, "bos_id": 0, "pad_id": 1, "eos_id": 2, "mask_id": 3, "special_ids": [3]}
LLAMA = TINY | {"num_key_value_heads": 1}
MODELS = {
    "gpt2": ("causal", TINY | NO_DROPOUT),
    "olmo2": ("causal", LLAMA),
    "llama": ("causal", LLAMA),
    "phi": ("causal", LLAMA),  # its head has a bias
    "gemma2": ("causal", LLAMA | {"head_dim": 16}),  # it caps its logits
    "cohere": ("causal", LLAMA),  # it scales them
    "roberta": ("masked", STILL_ROBERTA["config"]),
    "bert": ("masked", STILL_ROBERTA["config"]),
}


def origin(kind):
    objective, config = MODELS.get(kind, ("causal", TINY))
    config = {name: value for name, value in config.items() if kind in MODELS.keys() - {"gpt2"} or name[-4:] != "size"}
    width = {"hidden_size": 32, "initializer_range": 0.2}
    return {"type": kind, "objective": objective, "config": config | width, "tokenizer": TOKENIZER, "length": 24}


def documents(*sizes):
    random = np.random.default_rng(0)
    return [np.array([0, *random.integers(4, 99, size - 2), 2]) for size in sizes]


@pytest.mark.parametrize("kind", MODELS)
def test_loss_and_gradients_are_those_of_transformers_own_model(store, monkeypatch, kind):
    monkeypatch.setitem(loss.CHUNK_ELEMENTS, "cpu", 500)
    scorer, theirs = load_scorer(store, origin(kind)).train(), build(store, origin(kind)).train()
    assert scorer.from_hidden == (kind not in ("gemma2", "cohere"))
    layout = Layout(TOKENIZER, scorer.objective, 24, "documents", 0.3)
    batch = layout.batch([layout.row(ids, key) for key, ids in enumerate(documents(24, 9, 17))])
    ours = scorer(**as_tensors(batch, CPU)) / len(batch.targets)

    labels = np.where(batch.real, batch.ids, UNSCORED)
    if scorer.objective is MASKED:
        labels[:] = UNSCORED
        labels.flat[batch.scored] = batch.targets
    inputs = {"input_ids": batch.ids, "attention_mask": batch.real.astype(int), "labels": labels}
    expected = theirs(**{name: torch.from_numpy(array) for name, array in inputs.items()}).loss
    (ours + expected).backward()
    torch.testing.assert_close(ours, expected)
    gradients = [{name: weight.grad for name, weight in model.named_parameters()} for model in (scorer.model, theirs)]
    torch.testing.assert_close(*gradients, atol=2e-6, rtol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(scorer(**as_tensors(batch, CPU)).float() / len(batch.targets), expected)


@pytest.mark.parametrize("kind", ["gpt2", "olmo2", "llama", "roberta", "bert"])
def test_a_packed_documents_loss_equals_its_loss_alone(store, kind):
    scorer, texts = load_scorer(store, origin(kind)), documents(7, 10, 5)
    alone = Layout(TOKENIZER, scorer.objective, 24, "documents", 0.5)
    rows = [alone.row(ids, 0) for ids in texts]
    joined = Row(np.concatenate([row.ids for row in rows]), np.concatenate([row.targets for row in rows]))

    def losses(packing, row):
        batch = Layout(TOKENIZER, scorer.objective, 24, packing).batch([row])
        return scorer.token_scores(**as_tensors(batch, CPU))[0]

    expected = torch.cat([losses("documents", row) for row in rows])
    torch.testing.assert_close(losses("isolated", joined), expected)
    assert (losses("packed", joined) - expected).abs().max() > 0.05
    check_isolation(scorer)


def test_a_model_that_cannot_isolate_documents_is_found_out(store):
    with pytest.raises(UserError, match="cannot keep packed documents apart"):
        check_isolation(load_scorer(store, origin("bloom")))


def test_the_likeliest_token_is_marked():
    hidden, weight = torch.randn(40, 8), torch.randn(5, 8)
    targets = torch.arange(40) % 5
    losses, likeliest = loss.token_scores(hidden, weight, None, targets)
    torch.testing.assert_close(losses, functional.cross_entropy(hidden @ weight.T, targets, reduction="none"))
    assert likeliest.tolist() == ((hidden @ weight.T).argmax(1) == targets).tolist()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_chunked_loss_follows_autocast(dtype):
    torch.manual_seed(0)
    inputs, targets = [torch.randn(shape, requires_grad=True) for shape in ((9, 8), (30, 8), (30,))], torch.arange(9)
    with torch.autocast("cpu", dtype):
        ours = loss.summed_loss(*inputs, targets)
        expected = functional.cross_entropy(functional.linear(*inputs), targets, reduction="sum")
    torch.testing.assert_close(ours, expected)
    assert abs(ours - loss.summed_loss(*inputs, targets)) > 1e-4
    torch.testing.assert_close(
        *(torch.autograd.grad(3 * total, inputs) for total in (ours, expected)), atol=0.1, rtol=0.02
    )
