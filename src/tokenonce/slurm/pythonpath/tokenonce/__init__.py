"""Stands in for the package on a foreign Python's path, and hands over to it.

The folder that really holds the package is the workflow's site-packages, whose torch would hide the site's own.
"""

import importlib.util
import sys
from pathlib import Path

_spec = importlib.util.spec_from_file_location(__name__, Path(__file__).parents[3] / "__init__.py")
assert _spec and _spec.loader
sys.modules[__name__] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[__name__])
