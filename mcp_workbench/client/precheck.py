"""Holding a call against what the server says about its tool: before sending, and after."""

from collections.abc import Mapping

from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, format_path
from mcp_workbench.core.text import listing, nearest, suggest
from mcp_workbench.schema.formats import FORMATS, FormatChecker, Misfit
from mcp_workbench.schema.plain import Test, surely_valid
from mcp_workbench.schema.validation import SchemaValidator, UnusableSchemaError, Violation


class PrecheckError(WorkbenchError):
    """The call was not sent, because the server's own listing says that it is wrong."""


class UnknownToolError(PrecheckError):
    pass


class RejectedArgumentsError(PrecheckError):
    """The schema gives no clue to what was meant."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "To send it anyway, set 'precheck: false'.")


class Validators:
    """One validator for each schema object. Each holds on to its schema, which keeps the id unique."""

    def __init__(self) -> None:
        self._quick: dict[int, tuple[Json, Test]] = {}
        self._thorough: dict[int, SchemaValidator] = {}
        self._formats: dict[int, FormatChecker] = {}

    def misfit(self, schema: Json, value: Json) -> Misfit | None:
        if id(schema) not in self._formats:
            self._formats[id(schema)] = FormatChecker(schema)
        return self._formats[id(schema)].first_misfit(value)

    def violations(self, schema: Json, value: Json) -> list[Violation]:
        key = id(schema)
        if key not in self._quick:
            self._quick[key] = (schema, surely_valid(schema))
        if self._quick[key][1](value):
            return []
        if key not in self._thorough:
            self._thorough[key] = SchemaValidator(schema)
        return self._thorough[key].violations(value)


def unknown_tool(name: str, tools: Mapping[str, JsonObject]) -> PrecheckError:
    return UnknownToolError(
        f"the server has no tool '{name}'", suggest(name, tools, "Its tools") or "It lists no tools."
    )


def is_read_only(tool: JsonObject | None) -> bool:
    return as_object(as_object(tool).get("annotations")).get("readOnlyHint") is True


def missing_arguments(tool: JsonObject, arguments: Json) -> list[str]:
    required = as_list(as_object(tool.get("inputSchema")).get("required"))
    return [name for name in required if isinstance(name, str) and name not in as_object(arguments)]


def check_required(tool: JsonObject, arguments: Json) -> None:
    if missing := missing_arguments(tool, arguments):
        names = listing(f"'{name}'" for name in missing)
        raise PrecheckError(f"'{tool['name']}' requires {names}", "Add what is missing to 'args'.")


def check_arguments(tool: JsonObject, arguments: Json, validators: Validators) -> list[Problem]:
    """Raises if the tool's schema rejects the arguments. Returns warnings."""
    try:
        violations = validators.violations(tool.get("inputSchema", True), arguments)
    except UnusableSchemaError as error:
        message = f"the arguments were not checked, because the inputSchema of '{tool['name']}' is unusable"
        return [Problem.warning(WarningCode.NOT_CHECKED, f"{message}: {error.message}", "Mend the tool's inputSchema.")]
    if violations:
        reasons = "; ".join(
            violation.describe("") if violation.path else f"args {violation.message}" for violation in violations
        )
        hint = next((violation.hint for violation in violations if violation.hint), None)
        message = f"the schema of '{tool['name']}' rejects the arguments: {reasons}"
        raise PrecheckError(message, hint) if hint else RejectedArgumentsError(message)
    return [
        Problem.warning(
            WarningCode.UNKNOWN_ARGUMENT,
            f"'{tool['name']}' has no parameter '{name}'; did you mean '{meant}'?",
            "Correct the name, or declare it in the tool's inputSchema.",
        )
        for name, meant in misspelt(tool, arguments)
    ] + format_warnings(tool, "inputSchema", arguments, validators)


def format_warnings(tool: JsonObject, key: str, value: Json, validators: Validators) -> list[Problem]:
    """`key` names the tool's schema, which the value otherwise satisfies."""
    if not (misfit := validators.misfit(tool.get(key), value)):
        return []
    root, who = ("args", "A server may") if key == "inputSchema" else ("$", "The TypeScript SDK's clients")
    place = format_path(misfit.path, root)
    message = f"{place} is not in the format '{misfit.format}' that the {key} of '{tool['name']}' names"
    hint = f"{who} refuse it. Write it like {FORMATS[misfit.format].example}, or take 'format' out of the schema."
    return [Problem.warning(WarningCode.WRONG_FORMAT, message, hint)]


def wrong_reasons_to_fail(name: str, tools: Mapping[str, JsonObject], arguments: Json) -> list[Problem]:
    """For a step that expects an error: the slips that would make it get one."""
    if name not in tools:
        slips = [f"the server has no tool '{name}'"]
    else:
        slips = [
            f"'{stranger}' looks like a slip for '{meant}'" for stranger, meant in misspelt(tools[name], arguments)
        ]
    return [
        Problem.warning(
            WarningCode.WRONG_ERROR, f"the error may be only that {slip}", "If that is meant, set 'precheck: false'."
        )
        for slip in slips
    ]


def misspelt(tool: JsonObject, arguments: Json) -> list[tuple[str, str]]:
    """Arguments that an open schema lets through, but that look like slips for unused parameters."""
    declared = as_object(as_object(tool.get("inputSchema")).get("properties"))
    if as_object(arguments).keys() <= declared.keys():
        return []
    strangers = arguments.keys() - declared.keys()
    guesses = ((name, nearest(name, declared.keys() - arguments.keys())) for name in sorted(strangers))
    return [(name, meant) for name, meant in guesses if meant]


def output_fault(tool: JsonObject, result: JsonObject, validators: Validators) -> str | None:
    """How a successful result breaks the tool's `outputSchema`. Raises if that schema is unusable."""
    if tool.get("outputSchema") is None:
        return None
    if "structuredContent" not in result:
        return f"'{tool['name']}' declares an outputSchema but returned no structuredContent"
    violations = validators.violations(tool["outputSchema"], result["structuredContent"])
    reasons = "; ".join(violation.describe() for violation in violations[:5])
    return f"structuredContent breaks the outputSchema of '{tool['name']}': {reasons}" if violations else None
