"""tokenonce: from raw text to an evaluated language model, tokenizing no text twice.

The Python interface is `open_dataset`, and `SNAKEFILE` for a workflow to include. Every module is private.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tokenonce.checkout import CHECKOUT

if TYPE_CHECKING:
    from tokenonce.data.dataset import Dataset

__all__ = ["SNAKEFILE", "open_dataset"]
__version__ = "0.1.0"

SNAKEFILE = str(CHECKOUT / "Snakefile")


def open_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Open a prepared dataset, given its folder under `results/datasets` or its `manifest.json`."""
    from tokenonce.data.dataset import open_manifest  # here, so that jobs without NumPy start sooner

    return open_manifest(path)
