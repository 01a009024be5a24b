"""tokenonce: from raw text to an evaluated language model, tokenizing no text twice.

The Python interface is `open_dataset` alone. Every module is private.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokenonce.data.dataset import Dataset

__all__ = ["open_dataset"]
__version__ = "0.1.0"


def open_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Open a prepared dataset, given its folder under `results/datasets` or its `manifest.json`."""
    from tokenonce.data.dataset import open_manifest  # here, so that jobs without NumPy start sooner

    return open_manifest(path)
