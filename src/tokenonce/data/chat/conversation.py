"""A conversation as a document of a piece: the byte 0xFD, which UTF-8 never holds, and then JSON."""

from typing import Any, NotRequired, TypedDict

import orjson

CONVERSATION = b"\xfd"


class Message(TypedDict):
    """As transformers' chat templates take it."""

    role: str
    content: str
    reasoning_content: NotRequired[str]
    tool_calls: NotRequired[list[dict[str, Any]]]  # each {"type": "function", "function": {"name", "arguments"}}
    name: NotRequired[str]
    tool_call_id: NotRequired[str]


class Conversation(TypedDict):
    messages: list[Message]
    tools: NotRequired[list[dict[str, Any]]]
    # A pair has both. Each goes on from `messages`, and ends with the assistant's turn.
    chosen: NotRequired[list[Message]]
    rejected: NotRequired[list[Message]]


def is_conversation(document: bytes) -> bool:
    return document[:1] == CONVERSATION


def as_document(conversation: Conversation) -> bytes:
    return CONVERSATION + orjson.dumps(conversation)


def conversation_in(document: bytes) -> Conversation:
    conversation: Conversation = orjson.loads(memoryview(document)[1:])
    return conversation


def turns_of(conversation: Conversation) -> list[Message]:
    return [*conversation["messages"], *conversation.get("chosen", ()), *conversation.get("rejected", ())]


def plain_text(conversation: Conversation) -> str:
    """All that a conversation says, as paragraphs, without its roles and without the syntax of JSON."""
    paragraphs = [_words_of(tool.get("function", tool)) for tool in conversation.get("tools", ())]
    for message in turns_of(conversation):
        paragraphs += [message.get("reasoning_content", ""), message["content"]]
        paragraphs += [_words_of(call["function"]) for call in message.get("tool_calls", ())]
    return "\n\n".join(filter(None, paragraphs))


def text_of(document: bytes) -> str:
    """Of any document, as whatever judges or compares texts is to see it."""
    return plain_text(conversation_in(document)) if is_conversation(document) else document.decode()


def utf8_of(document: bytes) -> bytes:
    """As `text_of`, at no cost for a document that is text already."""
    return text_of(document).encode() if is_conversation(document) else document


def readable(document: bytes) -> str:
    """Any document for a person: a conversation has a line for each turn, which starts with who speaks."""
    if not is_conversation(document):
        return document.decode()
    conversation = conversation_in(document)
    lines = [line for message in conversation["messages"] for line in _lines_of(message["role"], message)]
    for side, turns in (("chosen", conversation.get("chosen", ())), ("rejected", conversation.get("rejected", ()))):
        lines += [line for message in turns for line in _lines_of(f"{message['role']} ({side})", message)]
    return "\n".join(lines)


def _lines_of(speaker: str, message: Message) -> list[str]:
    functions = [call["function"] for call in message.get("tool_calls", ())]
    lines = [f"{speaker} thinks: {message['reasoning_content']}"] if "reasoning_content" in message else []
    lines += [f"{speaker}: {message['content']}"] if message["content"] or not functions else []
    return lines + [f"{speaker} calls {call['name']}: {_words_of(call['arguments'])}" for call in functions]


def _words_of(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key} {_words_of(item)}" for key, item in value.items())
    if isinstance(value, list):
        return " ".join(map(_words_of, value))
    return value if isinstance(value, str) else orjson.dumps(value).decode()
