"""From a record to a conversation: `messages`, `system`, `tools`, `chosen` and `rejected`."""

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson

from tokenonce.config.reading import Messages, Reading
from tokenonce.config.task import Questions
from tokenonce.data.chat.conversation import Conversation, Message, as_document, turns_of
from tokenonce.data.readers.fields import BadRecord, Record, as_text, is_null, look_up, render, spelt_like
from tokenonce.data.readers.turns import NOT_A_TURN, is_turn, message_of, tools_of

_ALPACA = '{user: "{instruction}\\n{input}", assistant: "{output}"}'


def conversation_document(record: Any, reading: Reading, format: str) -> bytes:
    """Empty where the record says nothing."""
    if record is None:
        return b""
    if not isinstance(record, dict):
        raise BadRecord(f"a record should be a JSON object with fields, not {record!r:.60}.", "not a record")
    conversation = _conversation(record, reading, format)
    if not any(map(_says_something, turns_of(conversation))):
        return b""
    try:
        return as_document(conversation)
    except orjson.JSONEncodeError as error:
        json.dumps(
            conversation, ensure_ascii=False, default=str
        ).encode()  # names a bad character, if that is the cause
        raise BadRecord(f"a tool or a tool call holds a value that cannot be stored ({error}).", "bad value") from None


def conversation_advice(record: Any, reading: Reading) -> str:
    """The settings that would read a record which is no text, or "" if it is no conversation either."""
    if not isinstance(record, dict) or reading.template or isinstance(reading, Questions):
        return ""
    is_pair = {"chosen", "rejected"} <= set(record)
    fields = [name for name, value in record.items() if name not in ("chosen", "rejected") and _turns_in(value)]
    fields += [name for name in ("messages", "conversations") if name in record and record[name] is None]  # a header
    fields += [name for name in ("prompt", "question") if is_pair and name in record]
    if not fields and "instruction" in record and (is_pair or "output" in record):
        templates = _ALPACA if "input" in record else _ALPACA.replace("\\n{input}", "")
        fields = [templates.replace(', assistant: "{output}"', "") if is_pair else templates]
    settings = [f"messages: {field:.80}" for field in fields[:1]] + ["chosen: chosen", "rejected: rejected"] * is_pair
    return f" To read it as a conversation, set `{', '.join(settings)}`." if settings else ""


def _conversation(record: Record, reading: Reading, format: str) -> Conversation:
    given = reading.messages
    messages = [] if not given else _listed(record, given.field, reading) if given.field else _made(record, given)
    sides = []
    if reading.chosen and reading.rejected:
        sides = [_side(record, field, format) for field in (reading.chosen, reading.rejected)]
        messages, *sides = _pair(messages, *sides) if messages or any(sides) else ([], [], [])
    system = as_text(_beside(record, "system", reading.system, given))
    if system.strip() and messages and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system})
    conversation: Conversation = {"messages": messages}
    if (tools := _beside(record, "tools", reading.tools, given)) and (tools := tools_of(tools)):
        conversation["tools"] = tools
    if sides:
        conversation["chosen"], conversation["rejected"] = sides
    return conversation


def _beside(record: Record, usual: str, field: str | None, given: Messages | None) -> Any:
    if field is None and (not given or given.field):  # templates say all that is wanted
        field = usual if _has_field(tuple(record), usual) else None
    return look_up(record, field) if field else None


@lru_cache(maxsize=256)
def _has_field(names: tuple[str, ...], field: str) -> bool:
    return bool(spelt_like(field, names))


def _listed(record: Record, field: str, reading: Reading) -> list[Message]:
    value = look_up(record, field)
    if isinstance(value, str) and value.strip():
        value = _turns_in(value) or ([{"role": "user", "content": value}] if reading.chosen else value)
    if isinstance(value, list):
        return list(map(message_of, value))
    if is_null(value) or (isinstance(value, str) and not value.strip()):
        return []
    problem = f"'{field}' should hold a list of turns, not {value!r:.60}."
    raise BadRecord(f"{problem} To make turns from fields of text, write `messages: {_ALPACA}`.", NOT_A_TURN)


def _made(record: Record, given: Messages) -> list[Message]:
    messages: list[Message] = []
    if given.system and (system := render(given.system, record)).strip():
        messages.append({"role": "system", "content": system})
    if given.history:
        messages += _history(given.history, look_up(record, given.history))
    messages.append({"role": "user", "content": render(given.user or "", record)})
    if given.assistant:
        messages.append({"role": "assistant", "content": render(given.assistant, record)})
    if given.reasoning and (reasoning := render(given.reasoning, record)).strip():
        messages[-1]["reasoning_content"] = reasoning
    return messages


def _history(field: str, value: Any) -> list[Message]:
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value or "[]")
    messages = []
    for item in value if isinstance(value, list) else [] if is_null(value) else [value]:
        if is_turn(item):
            messages.append(message_of(item))
        elif isinstance(item, list) and [type(text) for text in item] == [str, str]:
            messages += [Message(role="user", content=item[0]), Message(role="assistant", content=item[1])]
        else:
            raise BadRecord(f"'{field}' should list turns, or [question, answer] pairs, not {item!r:.60}.", NOT_A_TURN)
    return messages


def _side(record: Record, field: str, format: str) -> list[Message]:
    value = look_up(record, field)
    if isinstance(value, str):
        # Elsewhere than in a cell, a string that looks like turns is an answer that happens to be JSON.
        value = (format in ("csv", "tsv") and _turns_in(value, or_one=True)) or {"role": "assistant", "content": value}
    return list(map(message_of, value if isinstance(value, list) else [] if is_null(value) else [value]))


def _pair(prompt: list[Message], chosen: list[Message], rejected: list[Message]) -> tuple[list[Message], ...]:
    if chosen and rejected and (chosen[0]["role"] != "assistant" or chosen[: len(prompt)] == prompt):
        start = _shared_turns(chosen, rejected)
        prompt, chosen, rejected = _merged(prompt, chosen[:start]), chosen[start:], rejected[start:]
    elif chosen and prompt[-len(chosen) :] == chosen:
        prompt = prompt[: -len(chosen)]
    for name, side in (("chosen", chosen), ("rejected", rejected)):
        if not side or {side[0]["role"], side[-1]["role"]} != {"assistant"}:
            found = ", ".join(message["role"] for message in side) or "nothing"
            problem = f"after the prompt that both answers share, `{name}` should start and end with the assistant"
            raise BadRecord(f"{problem}, and it has {found:.80}.", "not a pair")
    if not prompt or prompt[-1]["role"] == "assistant":
        problem = "a pair needs a prompt that does not end with the assistant's turn."
        raise BadRecord(f"{problem} Set `messages` to the prompt's field.", "not a pair")
    return prompt, chosen, rejected


def _shared_turns(chosen: list[Message], rejected: list[Message]) -> int:
    """How many there are before the last answer that both sides reach in the same way."""
    shared = 0
    for at, (one, other) in enumerate(zip(chosen, rejected, strict=False)):
        if one["role"] == other["role"] == "assistant" and chosen[at - 1]["role"] != "assistant":
            shared = at
        if one != other:
            break
    return shared


def _merged(prompt: list[Message], repeated: list[Message]) -> list[Message]:
    """The prompt, from what `messages` gave and what both sides start with."""
    if not repeated or prompt[-len(repeated) :] == repeated:
        return prompt
    own, theirs = ([turn for turn in turns if turn["role"] != "system"] for turns in (prompt, repeated))
    if len(own) > 1 and own[: len(theirs)] != theirs[: len(own)]:
        raise BadRecord("`chosen` and `rejected` start with another prompt than `messages` holds.", "not a pair")
    lacks_system = prompt and prompt[0]["role"] == "system" != repeated[0]["role"]
    return prompt[:1] + repeated if lacks_system else repeated


def _turns_in(value: Any, or_one: bool = False) -> list[Any]:
    """Those of a list, or of JSON in a string. There are none if it is anything else."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            value = json.loads(value)
    turns = [value] if or_one and isinstance(value, dict) else value
    return turns if isinstance(turns, list) and turns and is_turn(turns[0]) else []


def _says_something(message: Message) -> bool:
    return message["role"] != "system" and bool(message["content"].strip() or len(message) > 2)
