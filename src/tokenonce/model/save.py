"""Putting a model's weights in the store, as safetensors, a block at a time."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion

from tokenonce.config.base import Json
from tokenonce.config.lora import Lora
from tokenonce.model.lazy import blocks, rows_of
from tokenonce.model.lora import as_adapter, merged
from tokenonce.model.origin import ADAPTER, Origin, without_lora
from tokenonce.model.outline import outline
from tokenonce.model.ranks import Ranks
from tokenonce.model.scorer import Scorer, scorer_of
from tokenonce.model.stops import add_stops
from tokenonce.model.tensor_files import read_header, write_file
from tokenonce.store import Store
from tokenonce.store.damage import checking
from tokenonce.store.records import Files

FILE_BYTES = 5 * 10**9  # ranks that load the model hash its files side by side
ONLY_FILE = "model.safetensors"


def keep_weights(store: Store, scorer: Scorer, state: dict[str, Tensor], ranks: Ranks) -> Files:
    """Store a model, and give the files of an origin's `weights`. All ranks must ask, and rank 0 gets the answer.

    `state` is its state dict, on the CPU or lazy. It is used up, so that nothing stays in memory once it is written.
    """
    model = scorer.model
    with store.draft() as draft:
        if ranks.leads:
            draft.mkdir()
        if scorer.own_code:
            # Tied weights are written under each name, so that `load_state_dict` takes the file as it is.
            files, metadata = {ONLY_FILE: dict(state)}, None
        else:
            names = ranks.gather(_save_settings(model, draft) if ranks.leads else None)[0]
            files = _in_files(revert_weight_conversion(model, {name: state[name] for name in names}))
            metadata = {"format": "pt"}
        state.clear()
        if ranks.leads and len(files) > 1:
            _write_index(draft, files, model.num_parameters())
        for name, tensors in files.items():
            if ranks.leads:
                write_file(draft / name, tensors, metadata)
            else:
                _read_along(tensors)
        return store.keep_folder(draft) if ranks.leads else {}


def keep_adapted(store: Store, origin: Origin, trained: dict[str, Tensor], stops: Sequence[int]) -> tuple[Files, Json]:
    """Store an origin's model with its `trained` adapters merged, and those apart. Gives peft's config too.

    The frozen weights are read from the origin again, since training may have held them rounded, or in shards.
    """
    lora, alone = Lora.restore(origin["lora"]), Ranks(0, 1, torch.device("cpu"))
    with checking(store, origin["weights"].values()):
        plain = outline(store, without_lora(origin))
        add_stops(plain.model, stops)
        state = merged(plain.state(), trained, plain.model, lora)
        files = keep_weights(store, scorer_of(plain.model, origin), state, alone)
    config, tensors = as_adapter(trained, plain.model, lora)
    with store.draft() as draft:
        draft.mkdir()
        write_file(draft / (name := Path(ADAPTER).name), tensors, {"format": "pt"})
        return files | {ADAPTER: store.keep_folder(draft)[name]}, config


def _save_settings(model: Any, folder: Path) -> list[str]:
    """Have transformers write all but the weights, and give the names that it would keep: one of any that are tied."""
    state = model.state_dict(keep_vars=True)
    tokens = {tensor: torch.zeros(1) for tensor in state.values()}
    model.save_pretrained(
        folder, state_dict={name: tokens[tensor] for name, tensor in state.items()}, save_original_format=False
    )
    kept, _ = read_header(folder / ONLY_FILE)
    (folder / ONLY_FILE).unlink()
    return [name for name in state if name in kept]


def _in_files(tensors: dict[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    files: list[dict[str, Tensor]] = [{}]
    size = 0
    for name, tensor in tensors.items():
        if files[-1] and size + tensor.nbytes > FILE_BYTES:
            files.append({})
            size = 0
        files[-1][name] = tensor
        size += tensor.nbytes
    if len(files) == 1:
        return {ONLY_FILE: files[0]}
    return {f"model-{number:05}-of-{len(files):05}.safetensors": file for number, file in enumerate(files, 1)}


def _write_index(folder: Path, files: dict[str, dict[str, Tensor]], parameters: int) -> None:
    size = sum(tensor.nbytes for tensors in files.values() for tensor in tensors.values())
    places = {name: file for file, tensors in files.items() for name in tensors}
    index = {"metadata": {"total_parameters": parameters, "total_size": size}, "weight_map": places}
    (folder / f"{ONLY_FILE}.index.json").write_text(json.dumps(index, indent=2, sort_keys=True) + "\n")


def _read_along(tensors: dict[str, Tensor]) -> None:
    """Read as rank 0 does while it writes, so that it gets this rank's parts."""
    for name in list(tensors):
        tensor = tensors.pop(name)
        for rows in blocks(tensor.shape):
            rows_of(tensor, rows)
