"""Letting a schema decide the type of text that came from a template or a command line."""

from mcp_workbench.core.jsonvalue import Json, parse_json
from mcp_workbench.schema.references import allows_text, branch_type, branches, child_schema


class LooseText(str):
    """Text that is parsed as JSON if it lands where the schema allows no string."""

    __slots__ = ()


def coerce(value: Json, schema: Json, root: Json = None) -> Json:
    """The value with every `LooseText` in it settled."""
    root = schema if root is None else root
    if isinstance(value, LooseText):
        if not allows_text(schema, root):
            try:
                return _parsed(value, schema, root)
            except ValueError:
                pass  # Validation says what was wanted instead.
        return str(value)
    if not _holds_loose_text(value):
        return value
    if isinstance(value, dict):
        return {key: coerce(item, child_schema(schema, root, key), root) for key, item in value.items()}
    return [coerce(item, child_schema(schema, root, index), root) for index, item in enumerate(value)]


def _parsed(text: str, schema: Json, root: Json) -> Json:
    """JSON, and a spreadsheet's spellings of it: TRUE, and 12.0 or 1.2E+03 for an integer."""
    word = text.strip().lower()
    value = parse_json(word if word in ("true", "false") else text)
    if isinstance(value, float):
        types = {branch_type(branch) for branch in branches(schema, root)}
        if "integer" in types and "number" not in types:
            from decimal import Decimal  # A float would round the digits of a long id.

            if (exact := Decimal(word)) == exact.to_integral_value():
                return int(exact)
    return value


def _holds_loose_text(value: Json) -> bool:
    if isinstance(value, str):
        return isinstance(value, LooseText)
    if isinstance(value, dict):
        return any(map(_holds_loose_text, value.values()))
    return isinstance(value, list) and any(map(_holds_loose_text, value))
