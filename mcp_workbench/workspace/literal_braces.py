"""Double braces in a form's field that are meant as text, and not as a template."""

import re

from mcp_workbench.collection.templates import parse_template
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import leaves
from mcp_workbench.schema.form import Field

_OPENING = re.compile(r"(?<!\\)\{\{(?!\{)")
_LONGEST_TEMPLATE = 500


def _fault(words: str) -> str | None:
    try:
        parse_template(words)
    except WorkbenchError as error:
        return error.message
    return None


def has_braces(field: Field) -> bool:
    return bool(_OPENING.search(field.text))


def template_fault(field: Field) -> str | None:
    """Why what is typed in the field cannot be filled."""
    texts = (value for _, value in leaves(field.value()) if isinstance(value, str)) if "{{" in field.text else ()
    return next(filter(None, map(_fault, texts)), None)


def as_literal(field: Field, *, keep_templates: bool = False) -> str:
    """The field's text with its braces escaped."""

    def escaped(opening: re.Match[str]) -> str:
        written, closing, _ = field.text[opening.start() : opening.start() + _LONGEST_TEMPLATE].partition("}}")
        if keep_templates and not _fault(written + closing):
            return opening[0]
        return "\\" * (2 if field.mode.kind == "json" else 1) + opening[0]

    return _OPENING.sub(escaped, field.text)
