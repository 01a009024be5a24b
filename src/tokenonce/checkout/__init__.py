"""Where the Snakefile, its rules, the profiles and the configs are: here in a wheel, or around an editable install.

The Snakefiles of projects import `CHECKOUT` from here, so the name must stay.
"""

from pathlib import Path

_HERE = Path(__file__).parent
CHECKOUT = _HERE if (_HERE / "Snakefile").is_file() else _HERE.parents[2]
