"""Writing a stored model in another number type, a block at a time."""

import functools
import json
from pathlib import Path

import torch
from torch import Tensor

from tokenonce.config.base import Json
from tokenonce.config.errors import UserError
from tokenonce.model.device import DTYPES
from tokenonce.model.lazy import Lazy
from tokenonce.model.tensor_files import StoredTensor, read_header, write_file
from tokenonce.stages.publish.views import ROUNDED_FROM, Rounding
from tokenonce.store import Store
from tokenonce.store.damage import checking
from tokenonce.store.files import sync, write_text
from tokenonce.store.records import Files


def write_rounded(store: Store, weights: Files, rounding: Rounding, target: Path) -> None:
    """Put these safetensors files into a folder that has the rest of their model, and have that describe them."""
    dtype, size = DTYPES[rounding["precision"]], 0
    for name, file in weights.items():
        with checking(store, [file]):
            stored, metadata = read_header(store.path(file))
            tensors: dict[str, Tensor] = {}
            for key, tensor in stored.items():
                own = dtype if tensor.dtype.is_floating_point and key not in rounding["in_fp32"] else tensor.dtype
                tensors[key] = Lazy(tensor.shape, own, functools.partial(_read, key, tensor, own))
            size += sum(tensor.nbytes for tensor in tensors.values())
            source = f"{store.path(file).parent.name} {file['sha256']}"
            write_file(target / name, tensors, {**metadata, ROUNDED_FROM: source})
        sync(target / name)
    if (path := target / "config.json").exists():
        config = _with_dtype(json.loads(path.read_bytes()) | {"dtype": None}, str(dtype).removeprefix("torch."))
        write_text(path, json.dumps(config, indent=2) + "\n")
    if (path := target / "model.safetensors.index.json").exists():
        index = json.loads(path.read_bytes())
        index.setdefault("metadata", {})["total_size"] = size
        write_text(path, json.dumps(index, indent=2) + "\n")


def _read(name: str, tensor: StoredTensor, dtype: torch.dtype, rows: slice) -> Tensor:
    values = tensor.read(rows)
    rounded = values.to(dtype)
    if dtype == torch.float16 and (rounded.isinf() & values.isfinite()).any():
        raise UserError(f"{name} has values that are too large for fp16. Set `save_precision` to bf16.")
    return rounded


def _with_dtype(config: Json, dtype: str) -> Json:
    """A model of several parts states it for each. `torch_dtype` is its name in older configs."""
    parts = {name: _with_dtype(part, dtype) for name, part in config.items() if isinstance(part, dict)}
    return config | parts | {name: dtype for name in ("dtype", "torch_dtype") if name in config}
