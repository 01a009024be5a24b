"""Where an assistant's turn starts and stops in a template's text."""

import re
from functools import cached_property
from typing import NamedTuple

from tokenonce.config.base import Json
from tokenonce.data.chat.markers import LONGEST_TOKEN, Markers
from tokenonce.data.chat.template import (
    ANSWER,
    ANSWERED,
    ASKED,
    CALLED,
    CLOSE,
    OPEN,
    QUESTION,
    RETURNED,
    ChatTemplate,
    Refusal,
    Tools,
)


class Span(NamedTuple):
    """What the model is to produce, in characters."""

    start: int
    end: int
    stop: int | None  # the id of the token that it ends with, if that stops the turn
    is_prompted: bool  # whether the text before it is the very prompt of inference
    is_ended: bool = True  # or else only a further message would bring its stop token


class _Ending(NamedTuple):
    """Of the last turn of a conversation."""

    stop: str  # a token, or none
    after: str  # what the template writes beyond the turn


class Turns:
    def __init__(self, template: ChatTemplate, markers: Markers, completes: bool) -> None:
        """With `completes`, a turn gets the prompt and the stop token that its template's text lacks."""
        self._template, self._markers, self._completes = template, markers, completes

    def turn(self, messages: list[Json], number: int, tools: Tools) -> tuple[str, Span]:
        """The text of a conversation that ends with the assistant's message of this number, and the turn in it."""
        prompt = self._template.render(messages[:number], tools, prompt=True)
        text = self._template.render(messages[: number + 1], tools)
        start, is_prompted = len(prompt), True
        if not text.startswith(prompt):
            start = self._start_in(text, messages[:number], tools)
            if (missing := self._after_prompt(prompt, text[start:], messages[number])) is not None:
                text, start = prompt + missing, len(prompt)
            else:
                is_prompted = False
        stop, after = self._ending
        end = len(text) - len(after) if text.endswith(after, start) else max(len(text.rstrip()), start)
        if not stop and (following := self._stops_by_next[bool(messages[number].get("tool_calls"))]):
            if self._completes or number + 1 < len(messages):
                text += following
                return text, Span(start, len(text), self._markers.added[following]["id"], is_prompted)
            return text, Span(start, len(text), None, is_prompted, is_ended=False)
        if not (stop and text.endswith(stop, start, end)):
            # Where other turns have a stop token, this one's may be any added token, as GPT-OSS's after a call.
            stop = _ending_token(self._markers.marker if stop else self._markers.control, text, start, end)
        return text, Span(start, end, self._markers.added[stop]["id"] if stop else None, is_prompted)

    def _start_in(self, text: str, before: list[Json], tools: Tools) -> int:
        """Where the prompt does not show it: by the place of another answer to the same messages."""
        other = self._template.render([*before, ANSWERED], tools)
        if (at := other.rfind(ANSWER)) < 0:
            raise Refusal("it does not write the assistant's turn")
        head = other[:at].removesuffix(self._lead)
        return len(head) if text.startswith(head) else _shared(head, text)

    def _after_prompt(self, prompt: str, written: str, message: Json) -> str | None:
        """What goes on from a prompt that the template's own text lacks. None leaves that text as it is."""
        _, opens, gap = prompt.rpartition(OPEN)
        if not opens or gap.strip():
            return written if self._completes else None
        thought, closes, _ = (message["content"] or "").rpartition(CLOSE)
        if closes:  # such a template may strip the reasoning even from the last turn
            thought = thought.lstrip().removeprefix(OPEN).removeprefix(gap)
            return thought + CLOSE + written.rpartition(CLOSE)[2]
        return f"{gap}{CLOSE}\n\n{written}" if self._completes else None

    @cached_property
    def _lead(self) -> str:
        """What a turn has before its content, beyond its share of the prompt."""
        head, prompt = (
            self._template.tried(ASKED, ANSWERED).partition(ANSWER)[0],
            self._template.tried(ASKED, prompt=True),
        )
        shared = _shared(head, prompt)
        cut = [found.start() for found in self._markers.marker.finditer(head) if found.start() < shared < found.end()]
        return head[min([shared, *cut]) :] if QUESTION in head[:shared] else ""

    @cached_property
    def _ending(self) -> _Ending:
        """Of the tokens after a last answer, those that follow every answer end the turn, and the others the text."""
        last = self._template.tried(ASKED, ANSWERED).partition(ANSWER)[2]
        found = list(self._markers.marker.finditer(last))
        shared = _shared(last, self._between)
        if not (choices := [match for match in found if match.end() <= shared] or found[:1]):
            return _Ending("", last[len(last.rstrip()) :] if last.strip() else "")
        stop = min(choices, key=lambda match: (match[0] != self._markers.end, match[0] not in self._markers.controls))
        return _Ending(stop[0], last[stop.end() :])

    @cached_property
    def _between(self) -> str:
        """What follows an answer that is not the last."""
        return self._template.tried(ASKED, ANSWERED, ASKED).partition(ANSWER)[2].partition(QUESTION)[0]

    @cached_property
    def _stops_by_next(self) -> tuple[str, str]:
        """For a template that ends no turn, as GLM's: the tokens that follow an answer and a tool call."""
        called, returned = map(self._template.adapt, (CALLED, RETURNED))
        plain = self._next_token([ASKED, ANSWERED], ASKED)
        return plain, plain and (self._next_token([ASKED, called], returned) or plain)

    def _next_token(self, messages: list[Json], following: Json) -> str:
        before, after = self._template.tried(*messages), self._template.tried(*messages, following)
        found = self._markers.marker.match(after, len(before)) if after.startswith(before) else None
        return found[0] if found else ""


def _ending_token(tokens: re.Pattern[str], text: str, start: int, end: int) -> str:
    near = tokens.finditer(text, max(start, end - LONGEST_TOKEN), end)
    return next((found[0] for found in near if found.end() == end), "")


def _shared(one: str, other: str) -> int:
    """How many characters both start with."""
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
