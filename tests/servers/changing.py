"""A server on the SDK whose tools and resources change, and which logs, completes and sends people to URLs.

It speaks both eras, over stdio or, with --http, over HTTP.
"""

import asyncio
import socket
import sys
import warnings

import mcp_types as types
import uvicorn
from mcp.server import Server
from mcp.server.lowlevel import NotificationOptions
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.exceptions import MCPError, UrlElicitationRequiredError
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged

warnings.simplefilter("ignore")  # Logging is deprecated.

MODERN = "2026-07-28"
LEVELS = ["debug", "info", "warning", "error"]
PAGE = "https://example.com/consent"

bus = InMemorySubscriptionBus()
listen = ListenHandler(bus)
tools = ["grow", "touch", "hang_up", "log", "visit", "demand_visit", "regional", "move_header"]
state = {"level": "info", "header": "Region", "subscribed": set(), "touches": 0}


async def list_tools(ctx, params):
    region = {"properties": {"region": {"type": "string", "x-mcp-header": state["header"]}}}
    return types.ListToolsResult(
        tools=[
            types.Tool(name=name, input_schema={"type": "object", **(region if name == "regional" else {})})
            for name in tools
        ]
    )


async def call_tool(ctx, params):
    args, is_modern, said = params.arguments or {}, ctx.protocol_version == MODERN, "done"
    state["touches"] += params.name == "touch"
    match params.name:
        case "grow":
            tools.append(args["name"])
            await (bus.publish(ToolsListChanged()) if is_modern else ctx.session.send_tool_list_changed())
        case "touch" if is_modern:
            await bus.publish(ResourceUpdated(args["uri"]))
        case "touch" if args["uri"] in state["subscribed"]:
            await ctx.session.send_resource_updated(args["uri"])
        case "hang_up":
            listen.close()
            tools.append(args["name"])
        case "log":
            for level in LEVELS if is_modern else LEVELS[LEVELS.index(state["level"]) :]:
                await ctx.session.send_log_message(level, level, related_request_id=ctx.request_id)
        case "visit" if ctx.session.client_capabilities.elicitation.url is None:
            said = "the client takes no URLs"
        case "visit" if not is_modern:
            said = (await ctx.session.elicit_url("Agree there", PAGE, "e1", ctx.request_id)).model_dump_json(
                exclude_none=True
            )
        case "visit" if params.input_responses:
            said = params.input_responses["page"].model_dump_json(exclude_none=True)
        case "visit":
            question = types.ElicitRequest(params=types.ElicitRequestURLParams(message="Agree there", url=PAGE))
            return types.InputRequiredResult(input_requests={"page": question})
        case "demand_visit":
            raise UrlElicitationRequiredError(
                [types.ElicitRequestURLParams(message="Agree", url=PAGE, elicitation_id="e1")]
            )
        case "regional":
            said = ctx.request.headers[f"mcp-param-{state['header']}"]
        case "move_header":
            state["header"] = args["to"]
    return types.CallToolResult(content=[types.TextContent(text=said)])


async def list_resources(ctx, params):
    return types.ListResourcesResult(resources=[types.Resource(uri=f"test://{name}", name=name) for name in "ab"])


async def read_resource(ctx, params):
    contents = types.TextResourceContents(uri=params.uri, text=f"touched {state['touches']}")
    return types.ReadResourceResult(contents=[contents])


async def subscribe(ctx, params):
    if params.uri == "test://missing":
        raise MCPError(-32002, "No such resource")
    state["subscribed"].add(params.uri)
    return types.EmptyResult()


async def unsubscribe(ctx, params):
    state["subscribed"].discard(params.uri)
    return types.EmptyResult()


async def set_level(ctx, params):
    state["level"] = params.level
    return types.EmptyResult()


async def complete(ctx, params):
    known = (params.context and params.context.arguments) or {}
    return types.CompleteResult(
        completion=types.Completion(values=[params.ref.type, params.argument.value, *known.values()])
    )


class Changing(Server):
    def create_initialization_options(self, *arguments, **keywords):
        return super().create_initialization_options(NotificationOptions(tools_changed=True))


server = Changing(
    "changing",
    version="1.0",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_resources=list_resources,
    on_read_resource=read_resource,
    on_subscribe_resource=subscribe,
    on_unsubscribe_resource=unsubscribe,
    on_subscriptions_listen=listen,
    on_set_logging_level=set_level,
    on_completion=complete,
)


async def main():
    if "--http" in sys.argv:
        listener = socket.create_server(("127.0.0.1", 0))
        print(f"Serving at http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
        await uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).serve([listener])
    else:
        async with stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())


asyncio.run(main())
