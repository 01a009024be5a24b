"""tokenonce: from raw text to an evaluated language model, tokenizing no text twice.

The Python interface is `open_dataset`, and `SNAKEFILE` for a workflow to include. Every module is private.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tokenonce.checkout import CHECKOUT

if TYPE_CHECKING:
    from tokenonce.model.batches.own_loop import PreparedDataset

__all__ = ["SNAKEFILE", "open_dataset"]
__version__ = "0.1.0"

SNAKEFILE = str(CHECKOUT / "Snakefile")


def open_dataset(path: str | os.PathLike[str]) -> PreparedDataset:
    """Open a prepared dataset, given its folder under `results/datasets` or its `manifest.json`."""
    from tokenonce.model.batches.own_loop import open_prepared  # here, so that jobs without NumPy start sooner

    return open_prepared(path)
