"""Why something will be made again: how it differs from what this project last made under the same name."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from tokenonce.config.base import Json, typed_name
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.data.tokenizers import correction, read_template, tokenizer
from tokenonce.plan.planner import Planner
from tokenonce.plan.results import PREPARED
from tokenonce.plan.runs.facts import describe
from tokenonce.plan.runs.weights import why_trained_again
from tokenonce.plan.steps import Step, Subject
from tokenonce.store.keys import make_key

if TYPE_CHECKING:
    from tokenonce.stages.cut import worker as cut

CONTENT = "(content)"  # in a description: a key, which people are never shown
# Settings that say where things are, or that may hold a secret. What they lead to shows as content.
PLACES = ("path", "url", "url_list", "url_prefix", "mirrors", "sha256", "missing", "keep", "export", "needs")


def remember(plan: Planner, subject: Subject) -> None:
    """Note what a finished thing, and all that it was made from, is like now."""
    for made in _lineage(plan, subject):
        if made.kind not in ("project", "comparison"):
            plan.to_note[f"made:{made}"] = {str(part): _describe(plan, part) for part in _lineage(plan, made)}


def reasons(plan: Planner, subject: Subject) -> list[str]:
    before = plan.ledger.get(f"made:{subject}")
    if before is None:
        return ["not made yet"]
    found = []
    for part in _lineage(plan, subject):
        old, new, label = before.get(str(part)), _describe(plan, part), f"{part.kind} `{part.name}`"
        if old is None:  # the setting that names it has changed, and says so
            continue
        changes = [
            f"{label}: {name} {_show(old.get(name))} → {_show(new.get(name))}"
            for name in {**old, **new}
            if name != CONTENT and old.get(name) != new.get(name) and not _is_new_default(plan, part, name, old)
        ]
        if not changes and part.kind == "source":
            changes = [f"{label}: {change}" for change in _file_changes(plan, part.name)]
        if not changes and Step("recheck", part) in plan.work:
            changes = [f"{label}: cleaning has been corrected (later work runs only where the text changes)"]
        is_new = part.kind == "tokenizer" and new[CONTENT] != old.get(CONTENT)
        if not changes and is_new and (why := correction(plan, part.name)):
            changes = [f"{label}: {why}"]
        if not changes and part.kind == "run" and (why := why_trained_again(plan, part.name)):
            changes = [f"{label}: {why}"]
        if not changes and new.get(CONTENT) not in (None, old.get(CONTENT)):
            changes = [f"{label}: its {'text' if part.kind == 'source' else 'content'} changed"]
        found += changes
    return found


def _is_new_default(plan: Planner, subject: Subject, name: str, old: Json) -> bool:
    """Whether a setting is at its default, and the release that described the thing before did not have it."""
    section = name.rpartition(".")[0]
    if (
        name in old
        or subject.kind not in ("source", "dataset", "run")
        or (subject.kind == "run" and section != "train")
    ):
        return False
    had_section = any(other.rpartition(".")[0] == section for other in old)
    keyed = _flatten(getattr(plan.config, f"{subject.kind}s")[subject.name].keyed())
    return had_section and name not in map(typed_name, keyed)


def _lineage(plan: Planner, subject: Subject) -> list[Subject]:
    """What a thing is made from, and last the thing itself."""
    config, parts = plan.config, []
    if subject.kind == "run":
        parts = [Subject("dataset", name) for name in [config.runs[subject.name].dataset] if name]
        parts += [Subject("run", name) for name in config.runs[subject.name].model.parents]
    elif subject.kind == "dataset":
        parts = [Subject("source", name) for name in config.datasets[subject.name].all_sources]
        parts.append(Subject("tokenizer", config.datasets[subject.name].tokenizer))
    elif subject.kind == "tokenizer" and (training := config.tokenizers[subject.name].train):
        parts = [Subject("source", name) for name in training.sources]
    elif subject == Subject("project", PREPARED):
        parts = [Subject("source", name) for name in config.sources]
        parts += [Subject("tokenizer", name) for name in config.tokenizers]
    return list(dict.fromkeys([*(ancestor for part in parts for ancestor in _lineage(plan, part)), subject]))


def _describe(plan: Planner, subject: Subject) -> Json:
    return plan.answer((_describe, subject), subject, lambda: _description(plan, subject))[0]


def _description(plan: Planner, subject: Subject) -> Json:
    name, config = subject.name, plan.config
    if subject.kind == "source":
        text = corpus(plan, name)
        content = text.key if text.complete else None
        return {**_flatten(config.sources[name].as_json()), "shard_size": config.shard_size, CONTENT: content}
    if subject.kind == "tokenizer":
        settings, record = config.tokenizers[name].as_json(), tokenizer(plan, name)
        chat: Json = {key: settings[key] for key in ("chat_template", "complete_turns") if key in settings}
        if path := chat.get("chat_template"):  # its text is no part of a tokenizer's content
            chat["chat_template"] = f"{path} ({make_key('template', read_template(subject, path))[:8]})"
        return {**_flatten(settings.pop("train") or settings), **chat, CONTENT: record and record["content"]}
    if subject.kind == "dataset":
        settings = config.datasets[name].as_json()
        weights = settings["sources"]
        settings["sources"] = dict(sorted(weights.items())) if any(weights.values()) else sorted(weights)
        return _flatten(settings)
    if subject.kind != "run":
        return {}
    # Its dataset speaks for itself, and hashes of weights and files are content.
    said = {key: value for key, value in describe(plan, name).items() if not key.startswith(("dataset", "tokenizer"))}
    hashes = [said.pop(key) for key in sorted(said) if key.startswith(("model.weights", "model.files."))]
    model = {f"model.{key}": getattr(config.runs[name].model, key) for key in ("pretrained", "run", "average")}
    model |= {"model.step": steps} if (steps := config.runs[name].model.step) else {}
    return _flatten({"dataset": config.runs[name].dataset, **model, **said, CONTENT: hashes or None})


def _file_changes(plan: Planner, name: str) -> list[str]:
    work = plan.work.get(Step("cut", Subject("source", name)))
    items = cast("Iterable[cut.Item]", work.items.values() if work else ())
    unread = [item["name"] for item in items if item.get("stamp_only")]
    if not unread:
        return []
    names = f"{unread[0]} is" if len(unread) == 1 else f"{unread[0]} and {len(unread) - 1:,} more are"
    return [f"{names} new or touched (later work runs only where the text changed)"]


def _flatten(settings: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{name}.")
        elif prefix or name not in PLACES:
            flat[prefix + name] = _as_json(value)
    return flat


def _as_json(value: Any) -> Any:
    """As it comes back from the ledger."""
    if isinstance(value, dict):
        return {name: _as_json(inner) for name, inner in value.items()}
    return [_as_json(inner) for inner in value] if isinstance(value, list | tuple) else value


def _show(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_show, value))}]"
    return "unset" if value is None else str(value)
