"""Whether a file under `results/` shows what the config asks for. A view is all that such a file is written from."""

from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.files import view_stamp
from tokenonce.store.keys import make_key


def view_item(path: Path, view: Json) -> Json:
    """What the stages `publish` and `export` take."""
    return {"key": make_key("view", str(path), view), "path": str(path), "view": view}


def is_current(item: Json) -> bool:
    path = Path(item["path"])
    copied = item["view"].get("files", ()) if path.is_dir() else ()
    if not all(file.exists() for file in [path, view_stamp(path), *(path / name for name in copied)]):
        return False
    return view_stamp(path).read_text() == item["key"]


def show(plan: Planner, subject: Subject, path: str, view: Json) -> bool:
    """Whether `path`, under the results, is current. If not, `publish` is asked to write it."""
    item = view_item(plan.results / path, view)
    if is_current(item) and not plan.forced("publish", item["key"]):
        return True
    plan.want(Step("publish", subject), item)
    return False
