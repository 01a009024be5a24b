"""What training a model needs of a device, from its outline."""

import math
from collections import Counter
from dataclasses import replace

from torch import nn

from tokenonce.config.errors import UserError
from tokenonce.config.objective import Targets
from tokenonce.config.training import Execution, Training
from tokenonce.model.attention import holds_dense_mask
from tokenonce.model.device import DTYPES
from tokenonce.model.layers import layers_of
from tokenonce.model.lora import lowerable
from tokenonce.model.loss import CHUNK_ELEMENTS
from tokenonce.model.memory.hardware import Hardware
from tokenonce.model.memory.machine import device_of, has_bf16, precision_on
from tokenonce.model.memory.tally import TooLong
from tokenonce.model.memory.trace import Pass, trace
from tokenonce.model.optimizers import hidden_matrices, state_bytes
from tokenonce.model.scorer import Scorer
from tokenonce.store.records import Moment, TrainingNeeds

SHORT_LENGTH = 64
MUON_COPIES = 4  # of the matrix that it is working on


def training_needs(
    outline: Scorer, training: Training, execution: Execution, hardware: Hardware, is_sharded: bool
) -> TrainingNeeds:
    length, weights = training.sequence_length, list(outline.parameters())
    device, precision = device_of(hardware), precision_on(hardware, training)
    share = training.mask_probability if outline.objective.targets is Targets.MASKED_TOKENS else 1
    kernel = execution.attention if device == "cuda" or execution.attention in ("eager", "varlen") else "sdpa"
    dense_mask = holds_dense_mask(outline, kernel, training, has_bf16(hardware))
    has_flash = has_bf16(hardware) and precision != "fp32"
    traced = Pass(device, precision, length, share, is_sharded, dense_mask, has_flash, execution, training.z_loss)
    vocabulary = len(outline.model.get_output_embeddings().weight) if outline.from_hidden else 1
    matrices = hidden_matrices(outline.model) if training.optimizer == "muon" else ()
    largest_matrix = max((math.prod(matrix.shape[-2:]) for matrix in matrices if matrix.requires_grad), default=0)
    gathered, exchanged = _held_whole(outline, DTYPES[precision].itemsize)
    saved = (4 - DTYPES[precision].itemsize) * sum(weight.numel() for weight in lowerable(outline.model))
    shapes = Counter(weight.shape for weight in weights)
    return {
        "shapes": [{"shape": list(shape), "count": count} for shape, count in shapes.items()],
        "weights": 4 * _count(outline) - saved + sum(buffer.nbytes for buffer in outline.buffers()),
        "gradients": 4 * sum(weight.numel() for weight in weights if weight.requires_grad),
        "optimizer": sum(state_bytes(outline.model, training).values()),
        "update": max(MUON_COPIES * 4 * largest_matrix, exchanged * is_sharded),
        "gathered": gathered,
        "moments": moments_of(outline, traced),
        "chunk_rows": CHUNK_ELEMENTS[device] / (vocabulary * traced.scored),
    }


def moments_of(outline: Scorer, traced: Pass) -> list[Moment]:
    """None for a model whose shapes depend on its data. An estimate must never stop a run."""
    try:
        return trace(outline, traced)
    except UserError:  # the model does not offer what `execution` asks for
        raise
    except TooLong:  # a recurrent model goes token by token, and its memory grows in proportion
        times = -(-traced.length // SHORT_LENGTH)
        short = moments_of(outline, replace(traced, length=SHORT_LENGTH)) if times > 1 else []
        return [{**at, "row": at["row"] * times, "chunked_row": at["chunked_row"] * times} for at in short]
    except Exception:
        return []


def _held_whole(outline: Scorer, itemsize: int) -> tuple[int, int]:
    """By FSDP. During a pass: what is outside the layers with its gradients, and the layers at work with their buffers.

    At its end: those gradients, and their copy in float32 that is exchanged.
    """
    layers = [(_count(layer), _trained(layer)) for layer in layers_of(outline)]
    outside = max(0, _count(outline) - sum(count for count, _ in layers))
    learning = max(0, _trained(outline) - sum(trained for _, trained in layers))
    at_work = max((count * 3 * itemsize + trained * 8 for count, trained in layers), default=0)
    return (outside + learning) * itemsize + at_work, learning * (itemsize + 4)


def _trained(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters() if weight.requires_grad)


def _count(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())
