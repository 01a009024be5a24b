"""Cleaning a conversation. A repair mends each of its texts, and a filter keeps or drops the whole."""

from collections.abc import Iterator
from typing import Any

from tokenonce.config.cleaning import FILTERS, REPAIRS
from tokenonce.data.chat.conversation import Conversation, plain_text, turns_of
from tokenonce.data.filters.verdict import EMPTIED, Drop, Judge, Verdict

Place = tuple[Any, Any]  # a mapping or a list, and the key of a text in it


def apply_step(step: str, judge: Judge, conversations: list[Conversation]) -> list[Drop | None]:
    """Change them in place, and give the reason to drop each."""
    if step in (*REPAIRS, "mask"):
        return [_rewrite(judge, conversation) for conversation in conversations]
    texts = list(map(plain_text, conversations))
    drops = []
    for conversation, text, verdict in zip(conversations, texts, judge(texts), strict=True):
        drop = _as_drop(verdict)
        # Nothing tells which turn a change to the whole text belongs to, so a user's step is asked about each.
        drops.append(drop if drop or verdict == text or step in FILTERS else _rewrite(judge, conversation))
    return drops


def _rewrite(judge: Judge, conversation: Conversation) -> Drop | None:
    places = [(holder, key) for holder, key in _places(conversation) if holder[key].strip()]
    for (holder, key), verdict in zip(places, judge([holder[key] for holder, key in places]), strict=True):
        if isinstance(verdict, Drop):
            return Drop(f"{verdict.reason} a part of it")
        holder[key] = verdict
    return EMPTIED if places and not any(holder[key].strip() for holder, key in places) else None


def _as_drop(verdict: Verdict) -> Drop | None:
    return verdict if isinstance(verdict, Drop) else None if verdict.strip() else EMPTIED


def _places(conversation: Conversation) -> Iterator[Place]:
    for message in turns_of(conversation):
        yield from ((message, key) for key in ("reasoning_content", "content") if key in message)
        for call in message.get("tool_calls", ()):
            yield from _places_in(call["function"]["arguments"])


def _places_in(holder: Any) -> Iterator[Place]:
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, str):
            yield holder, key
        elif isinstance(value, dict | list):
            yield from _places_in(value)
