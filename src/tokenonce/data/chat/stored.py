"""A stored tokenizer's chat template, and what it reads beside a conversation."""

import json
import shutil
from datetime import datetime
from pathlib import Path
from typing import TypedDict

from tokenonce.store import Store
from tokenonce.store.damage import check
from tokenonce.store.records import TokenizerFacts, TokenizerRecord

TODAY = datetime(2024, 7, 26)  # for a template that reads the clock. Llama 3's falls back on this date.
DEFAULT, WITH_TOOLS = "default", "tool_use"
_SETTINGS = "tokenizer_config.json"


class StoredTemplate(TypedDict):
    sources: dict[str, str]  # by name: DEFAULT, and perhaps WITH_TOOLS
    tokens: dict[str, str]  # by role, such as "eos_token"


def stored_template(store: Store, tokenizer: TokenizerFacts) -> StoredTemplate | None:
    return template_in(check(store, tokenizer["files"][_SETTINGS]))


def template_in(settings: Path) -> StoredTemplate | None:
    config = json.loads(settings.read_bytes())
    given = config.get("chat_template")
    if isinstance(given, list):
        given = {entry.get("name"): entry.get("template") for entry in given if isinstance(entry, dict)}
    named = given if isinstance(given, dict) else {DEFAULT: given}
    sources = {name: named[name] for name in (DEFAULT, WITH_TOOLS) if isinstance(named.get(name), str)}
    tokens = {role: token for role, token in config.items() if role.endswith("_token")}
    return {"sources": sources, "tokens": tokens} if DEFAULT in sources else None


def store_with_template(store: Store, key: str, tokenizer: TokenizerRecord, template: str) -> None:
    """Commit a copy of a tokenizer that has this template. Its `content` stays, and so do plain text's shards."""
    with store.draft() as draft:
        draft.mkdir()
        for name, file in tokenizer["files"].items():
            shutil.copyfile(check(store, file), draft / name)
        config = json.loads((draft / _SETTINGS).read_bytes()) | {"chat_template": template}
        (draft / _SETTINGS).write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
        files = store.keep_folder(draft)
    facts = {name: fact for name, fact in tokenizer.items() if name not in ("kind", "key", "files", "made", "version")}
    store.commit("tokenizer", key, files, **facts)
