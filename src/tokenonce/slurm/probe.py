"""What `tokenonce doctor` runs with the GPU queue's Python: `python -m tokenonce.slurm.probe build|all-reduce`.

It is a program, and nothing imports it.
"""

import json
import os
import platform
import socket
import sys
import time
from importlib import import_module

_ROUNDS = 10


def describe_build() -> None:
    found = {"Python": platform.python_version()}
    for name in ("torch", "transformers", "numpy"):
        try:
            found[name] = import_module(name).__version__
        except ImportError as error:
            sys.exit(f"{sys.executable} cannot import {name}: {error}")
    torch = import_module("torch")
    cuda, rocm = torch.version.cuda, torch.version.hip
    print(json.dumps({"versions": found, "for": f"ROCm {rocm}" if rocm else f"CUDA {cuda}" if cuda else None}))


def all_reduce() -> None:
    torch, distributed = import_module("torch"), import_module("torch.distributed")
    on_gpu = os.environ["TOKENONCE_DEVICE"] == "cuda"
    if on_gpu and not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no GPU on {socket.gethostname()}")
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    values = torch.empty(2**26 if on_gpu else 2**20, device="cuda" if on_gpu else "cpu")
    seconds = []
    for _ in range(_ROUNDS):
        values.fill_(rank + 1)
        began = time.perf_counter()
        distributed.all_reduce(values)
        if not bool((values == ranks * (ranks + 1) // 2).all()):  # this also waits for the device
            sys.exit(f"rank {rank} on {socket.gethostname()} got a wrong sum")
        seconds.append(time.perf_counter() - began)
    if rank == 0:
        device = torch.cuda.get_device_name() if on_gpu else "CPU"
        print(f"{ranks} ranks ({device}) summed {values.nbytes / 1e6:.0f} MB in {min(seconds) * 1000:.1f} ms")
    distributed.destroy_process_group()


if __name__ == "__main__":
    {"build": describe_build, "all-reduce": all_reduce}[sys.argv[1]]()
