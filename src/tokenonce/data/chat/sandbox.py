"""Jinja's sandbox as transformers sets it up for chat templates, with a frozen clock and bounds on time and memory."""

import json
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import psutil
from jinja2 import Template, TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tokenonce.config.errors import UserError
from tokenonce.data.chat.stored import TODAY

MOST_SECONDS = 10.0  # of CPU time, for one rendering
MOST_BYTES = 2 << 30
_OF_A_DICT = frozenset(dir(dict))


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for transformers. Here it only has to be passed through."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Sandbox(ImmutableSandboxedEnvironment):
    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        self.filters["tojson"] = _as_json
        self.globals.update(raise_exception=_raise, strftime_now=TODAY.strftime)
        self._verdicts: dict[tuple[type, str], bool] = {}

    # These two give the sandbox's own answers, which would otherwise take most of a rendering's time.

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if (asked := (type(obj), attr)) not in self._verdicts:
            self._verdicts[asked] = super().is_safe_attribute(obj, attr, value)
        return self._verdicts[asked]

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is dict and attribute in obj and attribute not in _OF_A_DICT:
            return obj[attribute]
        return super().getattr(obj, attribute)


class _Overtime(BaseException):
    """No Exception, which Jinja would swallow in places."""


class Renderer:
    """Its work must be done `within_bounds`."""

    def __init__(self) -> None:
        self._sandbox = _Sandbox()
        self._compiled: dict[str, Template] = {}
        self._is_rendering = self._is_late = False

    def compiled(self, source: str) -> Template:
        if source not in self._compiled:
            self._is_rendering, self._is_late = True, False
            try:
                self._compiled[source] = template = self._sandbox.from_string(source)
                template.globals = dict(template.globals)  # each rendering copies them, and a ChainMap slowly
            except (RecursionError, SyntaxError):
                raise UserError("the chat template is nested too deeply for Jinja. Simplify it.") from None
            except TemplateSyntaxError as error:
                raise UserError(
                    f"the chat template is not valid Jinja: line {error.lineno}: {error.message} Mend it, or name "
                    "another as the tokenizer's `chat_template`."
                ) from None
            finally:
                self._is_rendering = False
        return self._compiled[source]

    def render(self, source: str, variables: dict[str, Any]) -> str:
        template = self.compiled(source)
        self._is_rendering, self._is_late = True, False
        try:
            return template.render(variables)
        finally:
            self._is_rendering = False

    @contextmanager
    def within_bounds(self) -> Iterator[None]:
        """The sandbox keeps a template from the system, but lets it loop and grow as it likes."""
        handler = signal.signal(signal.SIGPROF, self._tick)
        timer = signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS / 2, MOST_SECONDS / 2)
        try:
            with _bounded_memory():
                yield
        except (_Overtime, MemoryError) as error:
            spent = f"{MOST_BYTES >> 30} GB" if isinstance(error, MemoryError) else f"{MOST_SECONDS / 2:g} seconds"
            raise UserError(
                f"the chat template takes more than {spent} for one conversation, so it was stopped. Mend its loops, "
                "or name another as the tokenizer's `chat_template`."
            ) from None
        finally:
            signal.setitimer(signal.ITIMER_PROF, *timer)
            signal.signal(signal.SIGPROF, handler)

    def _tick(self, *_: object) -> None:
        if self._is_rendering and self._is_late:
            raise _Overtime
        self._is_late = True


@contextmanager
def _bounded_memory() -> Iterator[None]:
    if sys.platform != "linux":  # no other system enforces the limit
        yield
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    most = psutil.Process().memory_info().vms + MOST_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most if soft == resource.RLIM_INFINITY else min(most, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def _as_json(
    value: object, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own filter escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise(message: object) -> NoReturn:
    raise TemplateError(str(message))
