"""Choosing the device, and explaining when it runs out of memory."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tokenonce.config.errors import UserError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device() -> torch.device:
    """This rank's GPU. A CPU will do only where the cluster file says so, or off the cluster."""
    asked = os.environ.get("TOKENONCE_DEVICE")
    if asked == "cpu" or (asked is None and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError(
            f"this GPU job found no GPU on {socket.gethostname()}: {_why_no_gpu()}. "
            "To run on CPUs instead, set `device: cpu` under `gpu` in the cluster file."
        )
    # Slurm may show each rank only its own GPU.
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


def local_ranks(asked: int | None) -> tuple[str, int]:
    """The kind of device, and how many ranks to start: as many as were asked for, if there are that many GPUs."""
    gpus = torch.cuda.device_count()
    return ("cuda", min(asked or gpus, gpus)) if gpus else ("cpu", asked or 1)


def choose_precision(asked: str, device: torch.device) -> str:
    return _precision(asked, device, "precision", without_bf16="fp16")


def scoring_precision(asked: str, device: torch.device, setting: str = "score_precision") -> str:
    """Nothing scales a model's activations as it is scored, so fp16 is used only where it is asked for."""
    return _precision(asked, device, setting, without_bf16="fp32")


def _precision(asked: str, device: torch.device, setting: str, without_bf16: str) -> str:
    if device.type == "cpu":
        return "fp32" if asked == "auto" else asked
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    if asked == "bf16" and not has_bf16:
        raise UserError(f"the {torch.cuda.get_device_name(device)} has no bf16. Set `{setting}` to fp16 or auto.")
    return asked if asked != "auto" else "bf16" if has_bf16 else without_bf16


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)


@contextmanager
def explaining_memory(cure: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise UserError(f"out of memory. {cure}") from None
        raise


def _why_no_gpu() -> str:
    if not (torch.version.cuda or torch.version.hip):
        return f"torch {torch.__version__} is built for CPUs only; install a CUDA or ROCm build (see envs/)"
    shown = [f"{name}={value!r}" for name, value in os.environ.items() if name.endswith("_VISIBLE_DEVICES")]
    return (
        f"torch {torch.__version__} sees none ({', '.join(shown) or 'Slurm named no device'}); "
        "check the partition, `gpus_per_node`, the driver, and that a container is given the GPUs"
    )
