"""The hints file: values that cannot be guessed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcp_workbench.collection.templates import Reference, parse_template, texts_in
from mcp_workbench.core.errors import InvalidFileError, Problem, WorkbenchError
from mcp_workbench.core.files import display_path, read_text
from mcp_workbench.core.jsonvalue import JsonObject, as_object, describe_type
from mcp_workbench.core.text import suggest
from mcp_workbench.yamlio.reader import read_yaml
from mcp_workbench.yamlio.source import Origin, Source

_KEYS = ("values", "tools", "deny")
_EXAMPLE = "Write values: {PARAMETER: VALUE}, or tools: {TOOL: {PARAMETER: VALUE}}."


@dataclass(frozen=True)
class Hints:
    """Values may hold templates, such as `{{env.PASSWORD}}`."""

    values: JsonObject = field(default_factory=dict)
    """By parameter, for every tool that has it."""
    tools: Mapping[str, JsonObject] = field(default_factory=dict)
    deny: Sequence[str] = ()

    def for_tool(self, name: str) -> JsonObject:
        return {**self.values, **self.tools.get(name, {})}

    @property
    def references(self) -> list[str]:
        """What its templates name."""
        parts = (part for _, text in texts_in([self.values, dict(self.tools)]) for part in parse_template(text))
        return list(dict.fromkeys(part.text for part in parts if isinstance(part, Reference)))


def read_hints(path: Path) -> Hints:
    return hints_from(read_yaml(Source(display_path(path), read_text(path))))


def hints_from(root: Origin) -> Hints:
    if problems := _problems(root):
        raise InvalidFileError(problems)
    data = as_object(root.value)
    deny = data.get("deny") or []
    return Hints(data.get("values") or {}, data.get("tools") or {}, [deny] if isinstance(deny, str) else deny)


def _problems(root: Origin) -> list[Problem]:
    def unless_mapping(at: Origin, what: str) -> list[Problem]:
        message = f"{what} must be a mapping, not {describe_type(at.value)}"
        return [] if isinstance(at.value, dict) else [at.problem(message, _EXAMPLE)]

    problems = unless_mapping(root, "a hints file") if root.value is not None else []
    for key, value in as_object(root.value).items():
        if key not in _KEYS:
            hint = f"{suggest(key, _KEYS)} {_EXAMPLE}"
            problems.append(root.child(key).problem(f"a hints file has no key '{key}'", hint, key=True))
        elif key != "deny" and value is not None:
            problems += unless_mapping(root.child(key), f"'{key}'")
        elif value and not all(isinstance(name, str) for name in (value if isinstance(value, list) else [value])):
            problems.append(root.child(key).problem("'deny' must list the names of tools", "Write deny: [TOOL]."))
    for name in as_object(as_object(root.value).get("tools")):
        problems += unless_mapping(root.child("tools", name), f"the hints for '{name}'")
    for path, text in texts_in(root.value):
        try:
            parse_template(text)
        except WorkbenchError as error:
            problems.append(root.child(*path).problem(error.message, error.hint))
    return problems
