"""A server made of tools whose schemas are known only at run time, and whose arguments are validated."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from mcp.server import Server
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    CallToolResult,
    InputRequiredResult,
    ListToolsResult,
    TextContent,
    Tool,
)

from mcp_workbench import __version__
from mcp_workbench.core.jsonvalue import Json, JsonObject
from mcp_workbench.core.text import clip, one_line, suggest
from mcp_workbench.schema.validation import SchemaValidator

Context: TypeAlias = ServerRequestContext[Any, Any]
Outcome: TypeAlias = CallToolResult | InputRequiredResult


@dataclass(frozen=True)
class ServedTool:
    """A tool's definition, and the function that answers its calls."""

    definition: JsonObject
    """As `tools/list` gives it."""
    call: Callable[[Context, CallToolRequestParams], Awaitable[Outcome]]
    """Gets only arguments that the input schema accepts."""


def tool_result(text: str, structured: Json = None, *, is_error: bool = False) -> CallToolResult:
    content = [TextContent(type="text", text=without_surrogates(text))]
    extra = {} if structured is None else {"structured_content": without_surrogates(structured)}
    return CallToolResult(content=[*content], is_error=is_error, **extra)


def without_surrogates(value: Json) -> Json:
    """Without halves of surrogate pairs, which a server can send us, and on which the SDK's writer would die."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {without_surrogates(key): without_surrogates(item) for key, item in value.items()}
    return [without_surrogates(item) for item in value] if isinstance(value, list | tuple) else value


def tool_server(
    name: str,
    instructions: str,
    tools: Sequence[ServedTool],
    *,
    reject: Callable[[str], CallToolResult],
    close: Callable[[], Awaitable[None]],
) -> Server[Any]:
    """`reject` makes the result for arguments that do not fit, so that a model can read it and try again."""
    by_name = {tool.definition["name"]: tool for tool in tools}
    validators = {key: SchemaValidator(tool.definition["inputSchema"]) for key, tool in by_name.items()}
    listed = [Tool.model_validate(without_surrogates(tool.definition)) for tool in tools]

    async def list_tools(context: Context, params: object) -> ListToolsResult:
        return ListToolsResult(tools=listed)

    async def call_tool(context: Context, params: CallToolRequestParams) -> Outcome:
        if params.name not in by_name:
            asked = one_line(params.name, 100)
            raise MCPError(INVALID_PARAMS, f"There is no tool '{asked}'. {suggest(asked, by_name, 'The tools')}")
        if violations := validators[params.name].violations(params.arguments or {}):
            reasons = "; ".join(
                clip(violation.describe("") if violation.path else f"the arguments {violation.message}", 300)
                for violation in violations
            )
            hint = next((f". {violation.hint}" for violation in violations if violation.hint), "")
            return reject(f"the arguments do not fit '{params.name}': {reasons}{hint}")
        return await by_name[params.name].call(context, params)

    @contextlib.asynccontextmanager
    async def lifespan(server: Server[Any]) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await close()

    return Server(
        name,
        version=__version__,
        instructions=instructions,
        lifespan=lifespan,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
