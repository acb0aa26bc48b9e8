"""First steps for what a server lists."""

import re

from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object
from mcp_workbench.schema.examples import example

_URI_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")


def prompt_schema(prompt: JsonObject) -> JsonObject:
    """A prompt's arguments as a JSON Schema, so that they can be shown and asked for like a tool's."""
    arguments = [item for item in map(as_object, as_list(prompt.get("arguments"))) if isinstance(item.get("name"), str)]
    return {
        "type": "object",
        "properties": {
            item["name"]: {"type": "string", "description": item.get("description") or ""} for item in arguments
        },
        "required": [item["name"] for item in arguments if item.get("required")],
    }


def uri_template_schema(template: str) -> JsonObject:
    """The variables of a URI template. Those of its query are optional."""
    variables = {
        re.sub(r"\*$|:\d+$", "", name.strip()): operator not in ("?", "&")
        for operator, names in _URI_EXPRESSION.findall(template)
        for name in names.split(",")
    }
    return {
        "type": "object",
        "properties": {name: {"type": "string"} for name in variables},
        "required": [name for name, required in variables.items() if required],
    }


def input_schema(kind: str, name: str, item: JsonObject) -> JsonObject:
    """What has to be filled in to use a tool, prompt, template or resource."""
    if kind == "tools":
        return as_object(item.get("inputSchema"))
    if kind == "prompts":
        return prompt_schema(item)
    return uri_template_schema(name if kind == "templates" else "")


def expand_uri(template: str, values: JsonObject) -> str:
    """Fill a URI template (RFC 6570, for text values). Our own `{{templates}}` in the values are kept whole."""
    from urllib.parse import quote

    def encode(value: object, keep: str) -> str:
        pieces = re.split(r"(\{\{[^{}]*\}\})", str(value))
        return "".join(piece if index % 2 else quote(piece, safe=keep) for index, piece in enumerate(pieces))

    def expand(match: re.Match[str]) -> str:
        operator = match[1]
        names = [re.sub(r"\*$|:\d+$", "", name.strip()) for name in match[2].split(",")]
        keep = ":/?#[]@!$&'()*+,;=%" if operator in ("+", "#") else ""
        named = operator in (";", "?", "&")
        parts = [(f"{name}=" if named else "") + encode(values[name], keep) for name in names if name in values]
        separator = {"": ",", "+": ",", "#": ",", "?": "&"}.get(operator, operator)
        return operator.strip("+") + separator.join(parts) if parts else ""

    return _URI_EXPRESSION.sub(expand, template)


def step_for(kind: str, name: str, arguments: JsonObject) -> JsonObject:
    """The step that uses a listed item. `arguments` may hold templates."""
    if kind in ("resources", "templates"):
        return {"resource": expand_uri(name, arguments) if kind == "templates" else escape(name)}
    return {kind.removesuffix("s"): escape(name), **({"args": arguments} if arguments else {})}


def starter_step(kind: str, name: str, item: JsonObject) -> JsonObject:
    """A valid step with plausible arguments."""
    return step_for(kind, name, escape(as_object(example({"type": "object", **input_schema(kind, name, item)}))))
