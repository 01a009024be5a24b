"""Whether a file under `results/` shows what the config asks for. A view is all that such a file is written from."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.files import view_stamp
from tokenonce.store.keys import make_key

if TYPE_CHECKING:
    from tokenonce.stages.export.view import ExportView
    from tokenonce.stages.publish import worker as publish
    from tokenonce.stages.publish.views import View


def view_key(path: Path, view: View | ExportView) -> str:
    return make_key("view", str(path), {field: value for field, value in view.items() if field != "orders"})


def is_current(path: Path, key: str, copied: Iterable[str] = ()) -> bool:
    """Whether `path` was written from the view with this key. A folder must still have the files `copied` into it."""
    inside = [path / name for name in copied] if path.is_dir() else []
    return all(file.exists() for file in [path, view_stamp(path), *inside]) and view_stamp(path).read_text() == key


def show(plan: Planner, subject: Subject, path: str, view: View) -> bool:
    """Whether `path`, under the results, is current. If not, `publish` is asked to write it."""
    target = plan.results / path
    item: publish.Item = {"key": view_key(target, view), "path": str(target), "view": view}
    copied = view["files"] if view["writer"] == "run:model" or view["writer"] == "run:adapter" else ()
    if is_current(target, item["key"], copied) and not plan.forced("publish", item["key"]):
        return True
    plan.want(Step("publish", subject), item)
    return False
