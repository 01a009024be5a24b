"""Where the Snakefile, its rules, the profiles and the configs are: inside a wheel, or around an editable install."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
CHECKOUT = _PACKAGE / "checkout" if (_PACKAGE / "checkout").is_dir() else _PACKAGE.parents[1]
