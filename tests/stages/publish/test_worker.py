import subprocess
import sys
from typing import get_args, get_type_hints

from tokenonce.stages.publish.views import View
from tokenonce.stages.publish.worker import WRITERS


def test_each_kind_of_view_has_its_writer():
    assert {get_args(get_type_hints(view)["writer"])[0] for view in get_args(View)} == set(WRITERS)


def test_a_small_view_waits_for_no_large_library():
    code = "import sys, tokenonce.stages.publish.worker; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert {"numpy", "jinja2", "pandas"}.isdisjoint(loaded)
