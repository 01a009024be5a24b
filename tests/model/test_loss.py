import pytest
import torch
from kernels_kit import Operations
from torch._subclasses import FakeTensorMode
from torch.nn import functional

from tokenonce.model import loss, tiled_loss
from tokenonce.model.loss import TrainingLoss


def exactly(hidden, weight, bias, targets, z_loss=0.0):
    """The cross-entropy, and the gradients of its sum with the penalty, in float64."""
    inputs = [tensor.detach().double().requires_grad_() for tensor in (hidden, weight, bias)]
    logits = functional.linear(*inputs)
    entropy = functional.cross_entropy(logits, targets, reduction="sum")
    gradients = torch.autograd.grad(entropy + z_loss * logits.logsumexp(1).square().sum(), inputs)
    return entropy.float(), [gradient.float() for gradient in gradients]


def ours(hidden, weight, bias, targets, z_loss=0.0, whole=False, dtype=None):
    inputs = [tensor.clone().requires_grad_() for tensor in (hidden, weight, bias)]
    with torch.autocast("cpu", dtype, enabled=dtype is not None):
        if whole:
            total = TrainingLoss(z_loss).from_logits(functional.linear(*inputs), targets)
        else:
            total = TrainingLoss(z_loss).from_hidden(*inputs, targets)
    return total, list(torch.autograd.grad(total, inputs))


def a_head(rows=50, tokens=70, width=8):
    torch.manual_seed(0)
    return torch.randn(rows, width), torch.randn(tokens, width), torch.randn(tokens), torch.arange(rows) % tokens


@pytest.fixture(params=["whole", "chunks", "onednn"])
def whole(request, monkeypatch):
    """Whether the logits are to be taken whole. Otherwise the last chunk and the last tile are short."""
    if request.param == "onednn" and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setitem(loss.CHUNK_ELEMENTS, "cpu", 1200)
    monkeypatch.setattr(tiled_loss, "prefers_onednn", lambda: request.param == "onednn")
    monkeypatch.setattr(tiled_loss, "LEAST_WORK", 0)
    monkeypatch.setattr(tiled_loss, "TILE_TOKENS", 3)
    return request.param == "whole"


@pytest.mark.parametrize("z_loss", [0.0, 0.1])
def test_z_loss_is_in_the_gradient_and_not_in_the_value(whole, z_loss):
    hidden, weight, bias, targets = a_head()
    head = hidden, weight, bias, targets % 20
    torch.testing.assert_close(ours(*head, z_loss, whole), exactly(*head, z_loss), atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("dtype", [None, torch.bfloat16, torch.float16])
def test_a_frozen_head_is_given_no_gradient_and_takes_no_room_for_one(whole, dtype):
    hidden, weight, bias, targets = a_head()
    expected, (of_hidden, _, _) = ours(hidden, weight, bias, targets, 0.1, whole, dtype)
    weight = weight.to(dtype)
    with torch.autocast("cpu", dtype, enabled=dtype is not None), Operations() as operations:
        total = TrainingLoss(0.1).from_hidden(hidden.requires_grad_(), weight, bias, targets)
        total.backward()
    torch.testing.assert_close((total, hidden.grad), (expected, of_hidden), atol=0.05 if dtype else 2e-5, rtol=0.01)
    alike = [tensor for _, tensors in operations.seen for tensor in tensors if tensor.numel() == weight.numel()]
    assert {tensor.data_ptr() for tensor in alike} == {weight.data_ptr()}


def test_a_target_too_unlikely_for_float32_still_has_its_loss(whole):
    hidden, weight, bias, targets = a_head()
    head = 100 * hidden, weight, bias, targets
    torch.testing.assert_close(ours(*head, whole=whole)[0], exactly(*head)[0])


def test_logits_far_from_zero_and_tokens_that_are_ruled_out(whole):
    hidden, weight, bias, targets = a_head()
    bias -= 100  # as GPT-2's are
    bias[50:] = -torch.inf
    head = hidden, weight, bias, targets
    torch.testing.assert_close(ours(*head, whole=whole), exactly(*head), atol=1e-4, rtol=1e-5)


def assert_right_in_fp16(hidden, weight, bias, targets, z_loss=0.0):
    """Each token's row of the weight's gradient is judged by its own size, as AdamW will take it."""
    head = *(tensor.half().float() for tensor in (hidden, weight, bias)), targets
    for found, right in zip(ours(*head, z_loss, dtype=torch.float16)[1][:2], exactly(*head, z_loss)[1], strict=False):
        assert ((found - right).norm(dim=1) / right.norm(dim=1)).max() < 0.03


@pytest.mark.parametrize("z_loss", [0.0, 30.0])
def test_fp16_takes_a_large_feature_summed_over_many_rows(z_loss):
    hidden, weight, bias, targets = a_head(rows=1000)
    hidden[:, 0], weight[:, 0] = 200, 0  # trained models have such features
    assert_right_in_fp16(hidden, weight / 10, bias, targets * 0, z_loss)


def test_fp16_takes_large_weights():
    hidden, weight, bias, targets = a_head()
    assert_right_in_fp16(hidden / 1000, weight * 300, bias, targets)


def test_fp16_keeps_the_gradient_of_unlikely_tokens():
    hidden, weight, bias, targets = a_head()
    bias[50:] = -15  # probabilities of about 4e-9
    assert_right_in_fp16(hidden + 1, weight / 10, bias, targets)


@pytest.mark.parametrize("dtype", [None, torch.bfloat16, torch.float16])
def test_the_loss_reads_no_value_so_that_its_memory_can_be_traced(dtype):
    with FakeTensorMode():
        gradients = ours(*a_head(rows=4096, tokens=5000, width=64), z_loss=1e-4, dtype=dtype)[1]
    assert [gradient.shape for gradient in gradients] == [(4096, 64), (5000, 64), (5000,)]
