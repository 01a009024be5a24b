"""Putting a model's weights in the store, as safetensors."""

from typing import Any

import safetensors.torch
from torch import Tensor

from tokenonce.model.scorer import Scorer
from tokenonce.store import Store
from tokenonce.store.records import Files


def keep_weights(store: Store, scorer: Scorer, state: dict[str, Tensor]) -> Files:
    """Store `state`, the model's whole state dict on the CPU, and give the files of an origin's `weights`."""
    with store.draft() as draft:
        draft.mkdir()
        if scorer.own_code:
            # Tied weights are written under each name, so that `load_state_dict` takes the file as it is.
            apart = {name: tensor.contiguous().clone() for name, tensor in state.items()}
            safetensors.torch.save_file(apart, draft / "model.safetensors")
        else:
            model: Any = scorer.model
            model.save_pretrained(draft, state_dict=dict(state))
        return store.keep_folder(draft)
