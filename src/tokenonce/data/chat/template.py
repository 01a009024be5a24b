"""One chat template, and how it wants reasoning and tool calls to be given, which is found by trying it out."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from jinja2 import UndefinedError

from tokenonce.config.base import Json
from tokenonce.data.chat.conversation import Message
from tokenonce.data.chat.sandbox import Renderer

Tools = list[Json] | None
# Texts that no template holds, each with another first and last character.
QUESTION, ANSWER, THOUGHT, RESULT, FUNCTION = "Qq5question7Q", "Zz5answer7Z", "Xx5thought7X", "Jj5result7J", "k5call7k"
ASKED: Json = {"role": "user", "content": QUESTION}
ANSWERED: Json = {"role": "assistant", "content": ANSWER}
CALLED: Json = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"type": "function", "function": {"name": FUNCTION, "arguments": {"x": "y"}}}],
}
RETURNED: Json = {"role": "tool", "content": RESULT}
OPEN, CLOSE = "<think>", "</think>"
_TOOL_ROLES = ("tool", "ipython", "environment", "observation", "function")
_MESSAGE_CHARACTERS = 300


class Refusal(Exception):
    """A conversation cannot be made into examples, for the reason given."""


class ChatTemplate:
    def __init__(self, renderer: Renderer, source: str, tokens: dict[str, str]) -> None:
        renderer.compiled(source)
        self._renderer, self._source = renderer, source
        self._variables: Json = {**tokens, "documents": None}

    def render(self, messages: Sequence[Json], tools: Tools, prompt: bool = False) -> str:
        """As `apply_chat_template`, where `prompt` is `add_generation_prompt`."""
        variables = {**self._variables, "messages": messages, "tools": tools, "add_generation_prompt": prompt}
        try:
            return self._renderer.render(self._source, variables)
        except MemoryError:
            raise
        except Exception as error:  # a template can provoke any of Python's
            said = " ".join(str(error).split())[:_MESSAGE_CHARACTERS] or type(error).__name__
            if isinstance(error, UndefinedError) and said.startswith("'bos_token'"):
                said += ", so set the tokenizer's `bos_token`"
            raise Refusal(said) from None

    def tried(self, *messages: Json, prompt: bool = False) -> str:
        """The text of a made-up conversation, or none if the template refuses it."""
        for opening in ([], [{"role": "system", "content": "Help."}]):
            try:
                return self.render([*opening, *messages], None, prompt)
            except Refusal:
                continue
        return ""

    def adapted(self, messages: Sequence[Message]) -> list[Json]:
        """The messages, with reasoning, tool calls and their results under the names that the template reads."""
        plain: Any = messages
        return [
            message if len(message) == 2 and message["role"] != "tool" else self.adapt(message) for message in plain
        ]

    def adapt(self, message: Json) -> Json:
        if message["role"] == "tool":
            return {**message, "role": self._tool_role}
        if "reasoning_content" in message:
            message = self._give_reasoning(message)
        return self._give_calls(message) if message.get("tool_calls") else message

    @cached_property
    def _give_reasoning(self) -> Callable[[Json], Json]:
        thinking = {**ANSWERED, "reasoning_content": THOUGHT}
        for give in (_as_fields, _as_reasoning):
            if THOUGHT in self.tried(ASKED, give(thinking)):
                return give
        if opened := re.search(rf"{OPEN}\s*\Z", self.tried(ASKED, prompt=True)):
            return lambda message: _in_content(message, opened[0])
        return (lambda message: _in_content(message, f"{OPEN}\n")) if CLOSE in self._source else _as_fields

    @cached_property
    def _give_calls(self) -> Callable[[Json], Json]:
        ways = (_as_they_are, _with_json_arguments, _without_content, _as_python_calls)
        return next((give for give in ways if FUNCTION in self.tried(ASKED, give(CALLED))), _as_they_are)

    @cached_property
    def _tool_role(self) -> str:
        called = self._give_calls(CALLED)
        return next(
            (role for role in _TOOL_ROLES if RESULT in self.tried(ASKED, called, RETURNED | {"role": role})), "tool"
        )


def _as_fields(message: Json) -> Json:
    """As transformers gives it."""
    return {"thinking": message["reasoning_content"], **message}


def _as_reasoning(message: Json) -> Json:
    return {"reasoning": message["reasoning_content"], **_as_fields(message)}


def _in_content(message: Json, opening: str) -> Json:
    if CLOSE in message["content"]:
        return message
    thought, gap = message["reasoning_content"].strip("\n"), opening.removeprefix(OPEN)
    return {**message, "content": f"{opening}{thought}{gap}{CLOSE}\n\n{message['content']}"}


def _as_they_are(message: Json) -> Json:
    return message


def _with_json_arguments(message: Json) -> Json:
    def as_text(function: Json) -> Json:
        given = function["arguments"]
        return {**function, "arguments": given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)}

    return {
        **message,
        "tool_calls": [{**call, "function": as_text(call["function"])} for call in message["tool_calls"]],
    }


def _without_content(message: Json) -> Json:
    """DeepSeek's templates write calls only for a turn whose content is None."""
    return {**_with_json_arguments(message), "content": message["content"] or None}


def _as_python_calls(message: Json) -> Json:
    """OLMo 3's form."""

    def as_call(function: Json) -> str:
        if isinstance(given := function["arguments"], dict):
            given = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in given.items())
        return f"{function['name']}({given})"

    return {**message, "function_calls": "\n".join(as_call(call["function"]) for call in message["tool_calls"])}
