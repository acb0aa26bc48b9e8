"""Random valid arguments, from hypothesis-jsonschema. It runs in a process of its own, which can be cancelled."""

import os
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from mcp_workbench.client.call import Call
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.extras import extra_hint
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, parse_json, to_json
from mcp_workbench.engine.programs import run_program
from mcp_workbench.schema.references import branches, extra_property_schema, item_schema, required_names

_MAX_DEPTH = 5
_MAX_SCHEMAS = 1000
_FORMATS = ("date", "date-time", "time")  # Addresses are slow to draw, and would be replaced anyway.
_KEPT = (
    *("type", "enum", "const", "pattern", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minProperties", "maxProperties"),
)


def require_extra() -> None:
    if find_spec("hypothesis_jsonschema") is None:
        raise WorkbenchError("probing needs the 'probe' extra, which is not installed", extra_hint("probe"))


async def draw(schemas: Sequence[JsonObject], count: int, seed: int) -> list[list[Json]]:
    """Up to `count` values for each schema. Some may be invalid, since the schemas are simplified for the library."""
    job = {"schemas": [_Simplifier(schema).simplified(schema) for schema in schemas], "count": count, "seed": seed}
    with tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as folder:
        Path(folder, "job.json").write_text(to_json(job), encoding="utf-8")
        argv = [sys.executable, "-P", str(Path(__file__).with_name("random_worker.py")), "job.json"]
        environ = {**os.environ, "PYTHONHASHSEED": "0", "HYPOTHESIS_STORAGE_DIRECTORY": folder}
        answer = await run_program(argv, Path(folder), environ, Call(timeout=120))
    if answer.is_error:
        reason = answer.values["result"]["stderr"].strip().rpartition("\n")[2]
        raise WorkbenchError(f"random arguments could not be generated: {reason}", extra_hint("probe"))
    return [parse_json(line) for line in answer.values["text"].split("\n")[:-1]]


class _Simplifier:
    """The library knows drafts 4 to 7, raises on recursive references, and adds keys to an open object."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._left = _MAX_SCHEMAS

    def simplified(self, schema: Json, depth: int = 0) -> Json:
        self._left -= 1
        if schema is False or depth > _MAX_DEPTH or self._left < 0:
            return False
        options = [self._branch(branch, depth) for branch in branches(schema, self._root)]
        return options[0] if len(options) == 1 else {"anyOf": options}

    def _branch(self, branch: JsonObject, depth: int) -> JsonObject:
        simple = {keyword: branch[keyword] for keyword in _KEPT if keyword in branch}
        if branch.get("format") in _FORMATS:
            simple["format"] = branch["format"]
        if members := as_object(branch.get("properties")):
            named = {**dict.fromkeys(required_names(branch), True), **members}
            simple["properties"] = {name: self.simplified(member, depth + 1) for name, member in named.items()}
            simple |= {"type": "object", "required": required_names(branch), "additionalProperties": False}
        elif depth == 0:
            simple |= {"type": "object", "required": required_names(branch)}
            simple |= {} if simple["required"] else {"additionalProperties": False}
        elif (extra := extra_property_schema(branch)) is not None:
            simple["additionalProperties"] = self.simplified(extra, depth + 1)
        if leading := as_list(branch.get("prefixItems")) or as_list(branch.get("items")):
            simple |= {"items": [self.simplified(item, depth + 1) for item in leading], "additionalItems": False}
        elif "items" in branch:
            simple["items"] = self.simplified(item_schema(branch, 0), depth + 1)
        return simple
