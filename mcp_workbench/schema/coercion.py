"""Letting a schema decide the type of text that came from a template or a command line."""

from mcp_workbench.core.jsonvalue import Json, parse_json
from mcp_workbench.schema.references import allows_text, child_schema


class LooseText(str):
    """Text that is parsed as JSON if it lands where the schema allows no string."""

    __slots__ = ()


def coerce(value: Json, schema: Json, root: Json = None) -> Json:
    """The value with every `LooseText` in it settled."""
    root = schema if root is None else root
    if isinstance(value, LooseText):
        if not allows_text(schema, root):
            try:
                return parse_json(value)
            except ValueError:
                pass  # Validation says what was wanted instead.
        return str(value)
    if not _holds_loose_text(value):
        return value
    if isinstance(value, dict):
        return {key: coerce(item, child_schema(schema, root, key), root) for key, item in value.items()}
    return [coerce(item, child_schema(schema, root, index), root) for index, item in enumerate(value)]


def _holds_loose_text(value: Json) -> bool:
    if isinstance(value, str):
        return isinstance(value, LooseText)
    if isinstance(value, dict):
        return any(map(_holds_loose_text, value.values()))
    return isinstance(value, list) and any(map(_holds_loose_text, value))
