import numpy as np
import pytest

from tokenonce.config.objective import CAUSAL, MASKED
from tokenonce.model.batches.rows import UNSCORED, Layout

TOKENIZER = {"vocab_size": 1000, "start_id": 0, "pad_id": 1, "eos_id": 2, "mask_id": 4, "special_ids": [0, 1, 2, 3, 4]}


def test_masking_is_80_10_10_and_spares_special_tokens():
    tokens = np.random.default_rng(0).integers(0, 50, 400_000)
    ids, targets, *_ = Layout(TOKENIZER, MASKED, len(tokens)).row(tokens, mask_key=1)
    chosen = targets != UNSCORED
    assert not chosen[tokens < 5].any()
    assert (ids == tokens)[~chosen].all() and (targets == tokens)[chosen].all()
    assert chosen[tokens >= 5].mean() == pytest.approx(0.15, abs=0.003)
    assert (ids == 4)[chosen].mean() == pytest.approx(0.8, abs=0.01)
    assert (ids == tokens)[chosen].mean() == pytest.approx(0.1, abs=0.01)
    assert ids[chosen].min() == 4 and ids.max() == 999


def test_masks_follow_their_key():
    layout, tokens = Layout(TOKENIZER, MASKED, 100), np.arange(100, 200)
    first, again, other = (layout.row(tokens, key).targets.tolist() for key in (1, 1, 2))
    assert first == again != other


def test_a_short_line_gets_one_mask_and_special_tokens_alone_get_none():
    layout = Layout(TOKENIZER, MASKED, 8)
    assert all(layout.row(np.array([0, 9, 2]), key).targets.tolist() == [UNSCORED, 9, UNSCORED] for key in range(20))
    assert layout.row(np.array([0, 2]), 0).targets.tolist() == [UNSCORED] * 2


def test_each_causal_position_predicts_the_next_token_and_padding_nothing():
    layout = Layout(TOKENIZER, CAUSAL, 4)
    batch = layout.batch([layout.row(np.array(tokens), 0) for tokens in ([5, 2, 7, 8, 9], [5, 6, 2])])
    assert batch.ids.tolist() == [[5, 2, 7, 8], [5, 6, 2, 1]]
    assert dict(zip(batch.scored, batch.targets, strict=True)) == {0: 2, 1: 7, 2: 8, 3: 9, 4: 6, 5: 2}
    assert batch.positions is None


def test_isolated_documents_restart_their_positions_and_do_not_predict_each_other():
    layout = Layout(TOKENIZER, CAUSAL, 6, "isolated")
    batch = layout.batch([layout.row(np.array([5, 2, 7, 8, 2, 9, 6]), 0)])
    assert batch.positions.tolist() == [[0, 1, 0, 1, 2, 0]]
    assert batch.scored.tolist() == [0, 2, 3, 5]
