"""A conversation as the fewest texts in which each of the assistant's turns has the context that inference gives it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tokenonce.config.base import Json
from tokenonce.data.chat.conversation import Conversation, conversation_in
from tokenonce.data.chat.markers import Markers
from tokenonce.data.chat.sandbox import Renderer
from tokenonce.data.chat.stored import DEFAULT, WITH_TOOLS, StoredTemplate
from tokenonce.data.chat.template import CLOSE, ChatTemplate, Refusal, Tools
from tokenonce.data.chat.turns import Span, Turns

# Each turn is rendered with all before it, so the work grows with the square of their number.
WINDOW_TURNS = 16  # of a conversation with several times as many, so many are rendered together
MOST_TURNS = 500  # where that fails
MOST_CHARACTERS = 1 << 25  # in the examples of one conversation
_SAMPLE = 32  # characters by which a text is known


@dataclass(slots=True)
class Example:
    text: str
    spans: list[Span]  # in their order


class Rendered(NamedTuple):
    examples: list[Example]
    dropped: set[str]  # what the conversation has, and the template does not write


class Examples:
    def __init__(self, stored: StoredTemplate, markers: Markers, completes: bool) -> None:
        renderer, self._markers = Renderer(), markers
        self.within_bounds = renderer.within_bounds
        with self.within_bounds():
            self._writers = {
                name: _Writer(ChatTemplate(renderer, source, stored["tokens"]), markers, completes)
                for name, source in stored["sources"].items()
            }

    def of(self, document: bytes) -> Rendered:
        """Raises Refusal. It must be called `within_bounds`."""
        conversation: Conversation = conversation_in(document)
        if self._markers.are_spelt_in(document):
            conversation = self._markers.broken(conversation)
        has_own = "tools" in conversation and WITH_TOOLS in self._writers
        return self._writers[WITH_TOOLS if has_own else DEFAULT].write(conversation)


class _Writer:
    def __init__(self, template: ChatTemplate, markers: Markers, completes: bool) -> None:
        self._template, self._turns = template, Turns(template, markers, completes)

    def write(self, conversation: Conversation) -> Rendered:
        shared, tools = conversation["messages"], conversation.get("tools")
        if "chosen" not in conversation:
            messages = self._template.adapted(shared)
            examples = self._examples(messages, tools, _turns_from(1, messages))
            return Rendered(examples, self._dropped(messages, tools, examples, 1))
        pair = Rendered([], set())
        for ending in (conversation["chosen"], conversation["rejected"]):
            messages, first = self._template.adapted([*shared, *ending]), max(len(shared), 1)
            *others, last = self._examples(messages, tools, _turns_from(first, messages))
            pair.examples.append(last)
            pair.dropped.update(
                self._dropped(messages, tools, [last], first), ["earlier turns of a pair"] * len(others)
            )
        return pair

    def _examples(self, messages: list[Json], tools: Tools, turns: list[int]) -> list[Example]:
        if not messages:
            raise Refusal("it has no message")
        if len(turns) > 3 * WINDOW_TURNS and (whole := self._by_windows(messages, tools, turns)):
            return [whole]
        if len(turns) > MOST_TURNS:
            raise Refusal(f"it has more than {MOST_TURNS} turns of the assistant, and each changes those before it")
        examples, size = list[Example](), 0
        if not turns or turns[-1] + 1 < len(messages):
            examples.append(Example(self._template.render(messages, tools), []))
        for number in reversed(turns):
            text, span = self._turns.turn(messages, number, tools)
            if holder := _holder(examples, text, span):
                holder.spans.insert(0, span)
            else:
                examples.append(Example(text, [span]))
                size += len(text)
            _check_size(size)
        _check_size(len(examples[0].text))
        return [example for example in reversed(examples) if example.spans] or examples

    def _by_windows(self, messages: list[Json], tools: Tools, turns: list[int]) -> Example | None:
        """Render a few turns at a time after the first. That stands only if the parts add up to the whole text."""
        head, whole, spans = messages[: turns[0] + 1], self._template.render(messages, tools), list[Span]()
        _check_size(len(whole))
        for at in range(1, len(turns), WINDOW_TURNS):
            window = turns[at : at + WINDOW_TURNS]
            short = head + messages[turns[at - 1] + 1 : window[-1] + 2]
            try:
                part, *others = self._examples(short, tools, _turns_from(turns[0], short)[: len(window) + 1])
            except Refusal:
                return None
            start, reached = (part.spans[0].end, spans[-1].end) if spans else (0, 0)
            if others or not whole.startswith(part.text[start : part.spans[-1].end], reached):
                return None
            shift, new = reached - start, part.spans[bool(spans) :]
            spans += [span._replace(start=span.start + shift, end=span.end + shift) for span in new]
        return Example(whole, spans)

    def _dropped(self, messages: list[Json], tools: Tools, examples: list[Example], first: int) -> set[str]:
        """Only the turns from `first` on are trained, so only they must keep their reasoning."""
        dropped, text, at = set[str](), examples[-1].text, 0
        for what, sample in _samples(messages, tools, first):
            if (found := text.find(sample, at)) >= 0:
                at = found
                continue
            spellings = {sample, *(json.dumps(sample, ensure_ascii=only)[1:-1] for only in (False, True))}
            if what not in dropped and not any(spelt in example.text for example in examples for spelt in spellings):
                dropped.add(what)
        if dropped and messages[-1]["role"] != "assistant" and examples[-1].spans:  # these may be in no example
            whole = [*examples, Example(self._template.render(messages, tools), [])]
            return self._dropped(messages, tools, whole, first)
        return dropped


def _turns_from(first: int, messages: list[Json]) -> list[int]:
    return [number for number in range(first, len(messages)) if messages[number]["role"] == "assistant"]


def _holder(examples: list[Example], text: str, span: Span) -> Example | None:
    """One that starts with the same text as far as the end of the turn."""
    near = max(span.start - _SAMPLE, 0)
    for example in reversed(examples):
        is_free = not example.spans or span.end <= example.spans[0].start
        if is_free and example.text.startswith(text[near : span.end], near) and example.text.startswith(text[:near]):
            return example
    return None


def _check_size(characters: int) -> None:
    if characters > MOST_CHARACTERS:
        raise Refusal(f"its examples come to more than {MOST_CHARACTERS:,} characters")


def _samples(messages: list[Json], tools: Tools, first: int) -> Iterator[tuple[str, str]]:
    """A little of each text that a template should write, under the name for its kind."""
    for tool in (tools or ())[:1]:
        described = tool.get("function", tool)
        if isinstance(described, dict):  # its name alone could be that of a call
            yield "tools", _sample(str(described.get("description") or described.get("name", "")))
    for number, message in enumerate(messages):
        thought, _, content = (message["content"] or "").rpartition(CLOSE)
        if number >= first and (thought := message.get("reasoning_content") or thought):
            yield "reasoning", _sample(thought.rpartition(">")[2])
        yield f"role {message['role'][:_SAMPLE]!r}", _sample(content)
        for call in message.get("tool_calls", ()):
            yield "tool calls", call["function"]["name"]


def _sample(text: str) -> str:
    return text[-2 * _SAMPLE :].rstrip()[-_SAMPLE:].lstrip()
