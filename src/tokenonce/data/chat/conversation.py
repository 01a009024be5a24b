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
