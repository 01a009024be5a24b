"""A conversation's turns and tools, from the shapes that people store them in to the one that chat templates take."""

import json
from typing import Any

from tokenonce.data.chat.conversation import Message
from tokenonce.data.readers.fields import BadRecord, is_null

NOT_A_TURN, NOT_A_CALL, NOT_TEXT = "not a conversation", "bad tool call", "not text"

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "human": "user",
    **dict.fromkeys(["gpt", "chatgpt", "bing", "bard", "model", "bot"], "assistant"),
    **dict.fromkeys(["observation", "function", "function_response"], "tool"),
    **dict.fromkeys(["function_call", "tool_call"], "function_call"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_REASONING = ("reasoning_content", "reasoning", "thinking")
_MEDIA = ("image", "images", "audio", "audios", "video", "videos")
_WEIGHTS = ("weight", "loss_weight", "train")


def is_turn(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("role") or value.get("from"), str)


def message_of(turn: Any) -> Message:
    if not is_turn(turn):
        problem = f"a turn should have `role` and `content`, or `from` and `value`, and this is {turn!r:.80}."
        raise BadRecord(problem, NOT_A_TURN)
    speaker = turn.get("role") or turn["from"]
    role = _ROLES.get(speaker) or _other_role(speaker, turn)
    content = turn.get("content")
    content = turn.get("value") if content is None else content
    if role == "function_call":
        return _full_message("assistant", [{"type": "tool_call", "value": content}], turn)
    if len(turn) == 2 and type(content) is str:
        return {"role": role, "content": content}
    return _full_message(role, content, turn)


def tools_of(value: Any) -> list[dict[str, Any]]:
    """ShareGPT lists bare functions, which get the wrapper that transformers documents."""
    tools = _objects_in(value, "the tools")
    for tool in tools:
        if not isinstance(tool.get("function") or tool, dict) or not {"function", "name", "type"} & set(tool):
            raise BadRecord(f"a tool should have a `name`, and this is {tool!r:.80}.", NOT_A_CALL)
    return [{"type": "function", "function": tool} if _is_bare(tool) else tool for tool in tools]


def _other_role(speaker: str, turn: dict[str, Any]) -> str:
    """A `role` is in a chat template's own words, so the template decides on it. A `from` is not."""
    role = _ROLES.get(speaker.strip().lower()) or turn.get("role")
    if not role:
        raise BadRecord(f"a turn is from {speaker!r:.40}, and should be from one of: {', '.join(_ROLES)}.", NOT_A_TURN)
    return role


def _is_bare(tool: dict[str, Any]) -> bool:
    return "name" in tool and not {"function", "type"} & set(tool)


def _full_message(role: str, content: Any, turn: dict[str, Any]) -> Message:
    _refuse_what_would_be_lost(role, turn)
    texts, calls = list[str](), list[dict[str, Any]]()
    reasoning = [_text(turn[key]) for key in _REASONING if turn.get(key)][:1]
    if role == "tool" and not (content is None or isinstance(content, str) or _are_parts(content)):
        content = json.dumps(content, ensure_ascii=False, default=str)  # a result that is data
    for part in content if isinstance(content, list) else [] if is_null(content) else [content]:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind is None:
            texts.append(_text(part))
        elif kind in _TEXT_PARTS:
            texts.append(_text(_first(part, "text", "value", "content")))
        elif kind in _REASONING:
            reasoning.append(_text(_first(part, kind, "text", "value", "content")))
        elif kind == "tool_call":
            calls += _calls(_first(part, kind, "value", "content") or part)
        else:
            raise BadRecord(f"a turn has a part of type {kind!r:.40}, and only text can be trained on.", NOT_TEXT)
    calls += _calls(turn.get("tool_calls") or turn.get("function_call"))
    if not (calls or reasoning or "content" in turn or "value" in turn):
        raise BadRecord(f"a turn should have `content` or `value`, and this is {turn!r:.80}.", NOT_A_TURN)
    message: Message = {"role": role, "content": "".join(texts)}
    if any(reasoning):
        message["reasoning_content"] = "".join(reasoning)
    if calls:
        message["tool_calls"] = calls
    if turn.get("name"):
        message["name"] = _text(turn["name"])
    if turn.get("tool_call_id"):
        message["tool_call_id"] = str(turn["tool_call_id"])
    return message


def _refuse_what_would_be_lost(role: str, turn: dict[str, Any]) -> None:
    for key in _MEDIA:
        if turn.get(key):
            raise BadRecord(f"a turn has `{key}`, and only text can be trained on.", NOT_TEXT)
    for key in _WEIGHTS if role == "assistant" else ():
        if turn.get(key) == 0:
            problem = f"an assistant's turn has `{key}: {json.dumps(turn[key], default=str)}`"
            raise BadRecord(f"{problem}, but every turn of the assistant is trained on.", "untrained turn")


def _are_parts(content: Any) -> bool:
    kinds = (*_TEXT_PARTS, *_MEDIA, "image_url", "input_image")
    return isinstance(content, list) and any(isinstance(part, dict) and part.get("type") in kinds for part in content)


def _calls(value: Any) -> list[dict[str, Any]]:
    calls = []
    for given in _objects_in(value, "a tool call"):
        function = given.get("function") or given
        if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
            raise BadRecord(f"a tool call should have a `name`, and this is {given!r:.80}.", NOT_A_CALL)
        arguments = _parsed(_first(function, "arguments", "parameters", "args"), "a tool call's arguments") or {}
        if not isinstance(arguments, dict):
            raise BadRecord(f"a tool call's arguments should be a JSON object, not {arguments!r:.80}.", NOT_A_CALL)
        call = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
        calls.append({**call, "id": str(given["id"])} if given.get("id") else call)
    return calls


def _objects_in(value: Any, what: str) -> list[dict[str, Any]]:
    """One or a list of them, where the whole or each may be JSON in a string."""
    value = _parsed(value, what)
    objects = [_parsed(item, what) for item in value] if isinstance(value, list) else [] if is_null(value) else [value]
    for item in objects:
        if not isinstance(item, dict):
            raise BadRecord(f"{what} should be JSON objects, not {item!r:.80}.", NOT_A_CALL)
    return objects


def _parsed(value: Any, what: str) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.strip() else None
    except ValueError:
        raise BadRecord(f"{what} should be JSON, and this is {value!r:.80}.", NOT_A_CALL) from None


def _first(holder: dict[str, Any], *keys: str) -> Any:
    return next((holder[key] for key in keys if holder.get(key) is not None), None)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise BadRecord(f"a turn should hold text, or parts that each have a `type`, not {value!r:.80}.", NOT_TEXT)
    return value
