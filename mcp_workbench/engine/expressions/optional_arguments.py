"""An optional parameter that was not given is an argument that is not sent. Few tools take null for "none"."""

import contextlib
from collections.abc import Set

from mcp_workbench.collection.model import Collection
from mcp_workbench.collection.templates import Reference, parse_template
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json
from mcp_workbench.engine.expressions.scope import Scope


def without_omitted(arguments: Json, collection: Collection, scope: Scope) -> Json:
    """The arguments as written, less each one that is only the template of such a parameter."""
    optional = (param.name for param in collection.params if not param.required and param.type != "null")
    omitted = {name for name in optional if name in scope.variables and scope.variables[name] is None}
    return _without(arguments, omitted) if omitted else arguments


def _without(value: Json, omitted: Set[str]) -> Json:
    if isinstance(value, dict):
        return {key: _without(item, omitted) for key, item in value.items() if not _is_one_of(item, omitted)}
    return [_without(item, omitted) for item in value] if isinstance(value, list) else value


def _is_one_of(value: Json, names: Set[str]) -> bool:
    with contextlib.suppress(WorkbenchError):  # The linter reports a malformed template.
        match parse_template(value) if isinstance(value, str) else ():
            case [Reference(name, keys=())]:
                return name in names
    return False
