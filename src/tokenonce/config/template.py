"""The syntax of templates over a record's fields: `{field}`, `{a.b}`, and `{list:template for each item}`."""

from functools import lru_cache
from string import Formatter


@lru_cache(maxsize=256)
def parse_template(template: str) -> tuple[tuple[str, str | None, str], ...]:
    """Parts of literal text, the field after it, and the template for that field's items. Raises ValueError."""
    parts = []
    for literal, field, of_item, conversion in Formatter().parse(template):
        if conversion or (of_item and not template_fields(of_item)):
            raise ValueError(f"in {{{field}…}}, only a colon and a template for each item may follow the name")
        parts.append((literal, field and field.replace("[", ".").replace("]", ""), of_item or ""))
    return tuple(parts)


def template_fields(template: str) -> list[str]:
    """The fields that a template takes from the record itself. Raises ValueError for a malformed template."""
    return [field for _, field, _ in parse_template(template) if field is not None]
