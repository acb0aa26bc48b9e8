"""Which tools may be called."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence, Set
from fnmatch import fnmatchcase

from mcp_workbench.client.precheck import Validators, is_read_only, unknown_tool
from mcp_workbench.collection.templates import texts_in
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import listing, one_line, suggest
from mcp_workbench.learning.exploring.tools import Tool, profiled
from mcp_workbench.learning.hints import Hints
from mcp_workbench.learning.model import LearnedTool, LearnOptions, Reach
from mcp_workbench.learning.unreached import allow_flag, writes_flag
from mcp_workbench.schema.references import dangling_references
from mcp_workbench.schema.validation import UnusableSchemaError, schema_problem

NOT_READ_ONLY = "it is not marked read-only"


def choose_tools(
    definitions: Mapping[str, JsonObject], options: LearnOptions, hints: Hints, covered: Set[str]
) -> tuple[list[Tool], list[LearnedTool]]:
    """Those that may be called, and a record for every tool. `covered` are those that the file calls already."""
    denied = [*options.deny, *hints.deny]
    _require_known(definitions, [*options.allow, *hints.tools], denied)
    tools, records = [], []
    for tool in profiled(definitions):
        record, schema = LearnedTool(tool.name, Reach.SKIPPED), tool.definition.get("inputSchema")
        if any(tool.name == pattern or fnmatchcase(tool.name, pattern) for pattern in denied):
            record.reason = "it is denied"
        elif not (options.allow_writes or is_read_only(tool.definition) or tool.name in options.allow):
            record.reason, record.hint = NOT_READ_ONLY, f"Add {writes_flag()}, on data that you can lose."
        elif not isinstance(schema, dict) or schema_problem(schema) or dangling_references(schema):
            record.reason, record.hint = "its inputSchema is unusable", "'workbench audit' says why."
        else:
            record.reach = Reach.UNREACHED
            tools.append(tool)
        records.append(LearnedTool(tool.name, Reach.COVERED) if tool.name in covered else record)
    if all(record.reach is Reach.SKIPPED for record in records):
        raise _nothing_to_learn(records)
    return tools, records


def doubts_about_hints(definitions: Mapping[str, JsonObject], hints: Hints) -> Iterator[Problem]:
    """Warnings of the hints that no call would use, and of those that a tool's schema rejects."""
    tools, validators = profiled(definitions), Validators()
    declared = {name for tool in tools for name in tool.parameters}
    for name in (name for name in hints.values if name not in declared):
        message = f"the hint for '{name}' is not used, since no tool has that parameter"
        yield Problem.warning(WarningCode.UNKNOWN_ARGUMENT, message, suggest(name, declared) or "Remove it.")
    for tool in tools:
        for name in (name for name in hints.tools.get(tool.name, {}) if name not in tool.parameters):
            message = f"the hint for '{name}' is not used, since '{tool.name}' has no such parameter"
            yield Problem.warning(WarningCode.UNKNOWN_ARGUMENT, message, suggest(name, tool.parameters) or "Remove it.")
        given = {
            name: value
            for name, value in hints.for_tool(tool.name).items()
            if name in tool.parameters and not any("{{" in text for _, text in texts_in(value))
        }
        with contextlib.suppress(UnusableSchemaError):
            for violation in validators.violations(tool.schema, given) if given else ():
                if violation.path and violation.path[0] in given:
                    message = f"the schema of '{tool.name}' rejects a hint: {violation.describe('')}"
                    hint = "Correct the value, or give this tool its own under 'tools'."
                    yield Problem.warning(WarningCode.INVALID_ARGUMENT, message, hint)


def _require_known(definitions: Mapping[str, JsonObject], named: Sequence[str], denied: Sequence[str]) -> None:
    for name in named:
        if name not in definitions:
            raise unknown_tool(name, definitions)
    for pattern in denied:  # A slip here would let through the very tool that it was meant to stop.
        if "*" not in pattern and pattern not in definitions:
            hint = suggest(pattern, definitions, "Its tools")
            raise WorkbenchError(f"the server has no tool '{pattern}' to deny", hint)


def _nothing_to_learn(tools: Sequence[LearnedTool]) -> WorkbenchError:
    if not tools:
        return WorkbenchError(
            "the server lists no tools, so there is nothing to learn", "'workbench inspect' shows what it has."
        )
    if unmarked := [one_line(tool.name) for tool in tools if tool.reason == NOT_READ_ONLY]:
        return WorkbenchError(
            f"no tool that may be called is marked read-only: {listing(unmarked, 6)}",
            f"Add {writes_flag()}, on data that you can lose, or name the harmless ones with {allow_flag('TOOL')}.",
        )
    return WorkbenchError(
        "every tool is denied, or has an inputSchema that is unusable", "'workbench audit' checks the schemas."
    )
