"""The conditions of `where`, as tests of a field's value."""

import math
import re
import struct
from collections.abc import Callable
from typing import Any

from tokenonce.config.reading import Bounds, Condition
from tokenonce.data.readers.fields import BadRecord, as_text, is_null

Test = Callable[[list[Any]], bool]  # whether any of a field's values meets a condition

_SPELT_TWO_WAYS = re.compile(r"(true|false)|(-?\d+)\.0", re.IGNORECASE)


def matcher(field: str, condition: Condition) -> Test:
    if isinstance(condition, dict):
        return _within(field, condition)
    wanted = set(map(_comparable, condition))
    return lambda values: not wanted.isdisjoint(map(_comparable, values))


def _comparable(value: Any) -> str:
    """CSV has no types, and tools write TRUE for true and 3.0 for 3. So values are compared as text, in one form."""
    text = as_text(value)
    match = _SPELT_TWO_WAYS.fullmatch(text)
    return (match[1] or match[2]).lower() if match else text


def _within(field: str, bounds: Bounds) -> Test:
    low, high = bounds.get("min", -math.inf), bounds.get("max", math.inf)
    # A column of 32-bit floats holds 0.9 as 0.89999998, which is still the end that the user means.
    ends = {struct.unpack("f", struct.pack("f", end))[0] for end in bounds.values() if isinstance(end, float)}
    return lambda values: any(low <= (number := as_number(field, value)) <= high or number in ends for value in values)


def as_number(field: str, value: Any, wanted_by: str = "`min` and `max` need") -> float:
    """NaN, which lies within no bounds, for a value that is missing."""
    if type(value) in (int, float):
        return value
    text = "" if is_null(value) else as_text(value).strip()
    try:
        return int(text) if text.removeprefix("-").isdecimal() else float(text or "nan")
    except ValueError:
        problem = f"'{field}' holds {text!r:.60}, and {wanted_by} a number such as 0.5."
        raise BadRecord(problem, "not a number") from None
