"""Answering calls from a contract alone: arguments are validated, and results made up to fit."""

import copy
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.client.precheck import Validators
from mcp_workbench.client.protocol.error_codes import INTERNAL_ERROR, INVALID_PARAMS, MISSING_RESOURCE
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, to_json
from mcp_workbench.core.text import listing, suggest
from mcp_workbench.recording.recording_file import RecordedCall
from mcp_workbench.schema.examples import example
from mcp_workbench.schema.references import branch_type, branches, item_schema
from mcp_workbench.schema.validation import UnusableSchemaError, Violation

_FILLED_DEPTH = 3
_MAX_TRIES = 200


def text_result(text: str, *, is_error: bool = False) -> JsonObject:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def refused(call: RecordedCall, message: str, code: int = INVALID_PARAMS) -> RecordedCall:
    return replace(call, error={"code": code, "message": message})


class GeneratedAnswers:
    """The mock's answers where there is no recording: results that are generated to fit the contract."""

    def __init__(self, catalog: Catalog) -> None:
        self._items = {kind: dict(catalog.named(kind)) for kind in catalog.items}
        self._validators = Validators()
        self._samples: dict[str, list[Json]] = {}

    def answer(self, call: RecordedCall) -> RecordedCall:
        """The call with its result or its error."""
        if call.kind == "resources":
            return self._read(call)
        item = self._items[call.kind].get(call.name)
        if item is None:
            hint = suggest(call.name, self._items[call.kind], "The contract has") or ""
            return refused(call, f"Unknown {call.kind.removesuffix('s')} '{call.name}'. {hint}".rstrip())
        return self._call(call, item) if call.kind == "tools" else _prompt(call, item)

    def _call(self, call: RecordedCall, tool: JsonObject) -> RecordedCall:
        if violations := self._violations(tool.get("inputSchema", True), call.arguments):
            reasons = "; ".join(
                violation.describe("" if violation.path else "args")
                + (f" ({violation.hint})" if violation.hint else "")
                for violation in violations
            )
            return replace(call, result=text_result(f"Invalid arguments for '{call.name}': {reasons}", is_error=True))
        schema = tool.get("outputSchema")
        if schema is None:
            return replace(call, result=text_result(f"A made-up result of '{call.name}', which has no outputSchema."))
        if call.name not in self._samples:
            self._samples[call.name] = self._sample(schema)
        if not self._samples[call.name]:
            message = f"The mock cannot make up data that fits the outputSchema of '{call.name}'. Give it 'examples'."
            return refused(call, message, INTERNAL_ERROR)
        data = self._samples[call.name][0]
        for name, value in call.arguments.items():  # get_note(id: 7) gives note 7.
            if name in as_object(data) and not self._violations(schema, {**data, name: value}):
                data = {**data, name: value}
        return replace(call, result={**text_result(to_json(data)), "structuredContent": data})

    def _violations(self, schema: Json, value: Json) -> list[Violation]:
        try:
            return self._validators.violations(schema, value)
        except UnusableSchemaError:
            return []

    def _sample(self, schema: Json) -> list[Json]:
        """One value that fits, with as many of the optional members as will; or none."""
        starts = (example(schema), *(example(branch, schema) for branch in branches(schema, schema)))
        for value in map(copy.deepcopy, starts):
            if not self._violations(schema, value):
                additions = _additions(value, schema, schema, 0)
                for owner, name in islice(additions, _MAX_TRIES):
                    if self._violations(schema, value):
                        del owner[name]
                return [value]
        return []

    def _read(self, call: RecordedCall) -> RecordedCall:
        fitting = (item for template, item in self._items["templates"].items() if _fits_template(template, call.name))
        item = self._items["resources"].get(call.name) or next(fitting, None)
        if item is None:
            hint = suggest(call.name, [*self._items["resources"], *self._items["templates"]], "The contract has") or ""
            return refused(call, f"Unknown resource '{call.name}'. {hint}".rstrip(), MISSING_RESOURCE)
        kind = str(item.get("mimeType") or "text/plain")
        if "json" in kind or kind.startswith("text/"):
            content = {"text": "{}" if "json" in kind else f"Made-up content of {call.name}."}
        else:
            content = {"blob": ""}
        return replace(call, result={"contents": [{"uri": call.name, "mimeType": kind, **content}]})


def _additions(value: Json, schema: Json, root: Json, depth: int) -> Iterator[tuple[JsonObject, str]]:
    """Adds the optional members one by one, and names each, so that the caller can take it out again."""
    wanted = "object" if isinstance(value, dict) else "array" if isinstance(value, list) else None
    branch = next((option for option in branches(schema, root) if wanted and branch_type(option) == wanted), None)
    if branch is None or depth > _FILLED_DEPTH:
        return
    if isinstance(value, list):
        for index, item in enumerate(value[:1]):
            yield from _additions(item, item_schema(branch, index), root, depth + 1)
        return
    members = as_object(branch.get("properties"))
    for name, member in members.items():
        if name not in value:
            # A default is the schema's own object, which must not be added to.
            value[name] = copy.deepcopy(example(member, root, name))
            yield value, name
    for name in members:
        if name in value:
            yield from _additions(value[name], members[name], root, depth + 1)


def _prompt(call: RecordedCall, prompt: JsonObject) -> RecordedCall:
    required = (as_object(argument) for argument in as_list(prompt.get("arguments")))
    names = (str(argument.get("name")) for argument in required if argument.get("required"))
    if missing := [f"'{name}'" for name in names if name not in call.arguments]:
        return refused(call, f"The prompt '{call.name}' requires {listing(missing)}.")
    text = f"A made-up message of the prompt '{call.name}', for {to_json(call.arguments)}."
    return replace(call, result={"messages": [{"role": "user", "content": {"type": "text", "text": text}}]})


def _fits_template(template: str, uri: str) -> bool:
    def pattern(piece: str) -> str:
        if not piece.startswith("{"):
            return re.escape(piece)
        return ".*" if piece[1:2] in tuple("+#/?&;.") or piece.endswith("*}") else "[^/]+"

    return len(uri) < 2000 and re.fullmatch("".join(map(pattern, re.split(r"(\{[^{}]*\})", template))), uri) is not None
