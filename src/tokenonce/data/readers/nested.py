"""Conversations in Parquet and Arrow, as they were before they had to fit one type for each column."""

from collections.abc import Callable
from typing import Any

import orjson
import pyarrow as pa

Restore = Callable[[Any], Any]  # of a value that is not null


def restorer(kind: pa.DataType, in_list: bool = False, name: str = "") -> Restore | None:
    """None where values are right as they are.

    A struct has every key that any row has, with null where this row has none. And `datasets` stores values whose types
    differ between rows as JSON.
    """
    if isinstance(kind, pa.JsonType):
        return _content if name in ("content", "value") else orjson.loads
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        item = restorer(kind.value_type, in_list=True)
        return item and (lambda values: [value if value is None else item(value) for value in values])
    if not isinstance(kind, pa.StructType):
        return None
    inner = {field.name: restore for field in kind if (restore := restorer(field.type, in_list, field.name))}

    def restore_struct(values: dict[str, Any]) -> dict[str, Any]:
        # Outside lists, nulls stay for `where` and templates to find.
        return {
            key: inner[key](value) if key in inner and value is not None else value
            for key, value in values.items()
            if value is not None or not in_list
        }

    return restore_struct if inner or in_list else None


def _content(text: str) -> Any:
    """`datasets` leaves a text unquoted if it is JSON already, as the answer 12 is."""
    value = orjson.loads(text)
    is_parts = isinstance(value, list) and value and all(isinstance(part, dict) and "type" in part for part in value)
    return value if is_parts or value is None or isinstance(value, str) else text
