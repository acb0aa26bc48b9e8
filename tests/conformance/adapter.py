"""What a user would do in each of the suite's scenarios. All that is judged is done by `mcp_workbench.connections`."""

import asyncio
import contextlib
import os
from pathlib import Path

from mcp_workbench.client.auth.oauth import OAuthClient
from mcp_workbench.client.auth.signing_in import sign_in
from mcp_workbench.client.auth.token_file import TokenFile
from mcp_workbench.client.call import Call
from mcp_workbench.client.catalog import read_catalog
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.requests import request
from mcp_workbench.client.tap import Tap
from mcp_workbench.client.transport.http_client import new_client
from mcp_workbench.collection.format.server_keys import checked_server
from mcp_workbench.core.secrets import Masker
from mcp_workbench.schema.validation import SchemaValidator, UnusableSchemaError
from mcp_workbench.servers.errors import NoAnswerError
from mcp_workbench.servers.settings import ServerSettings

# More than the suite allows, so that it is the workbench that must stop asking.
MAX_SIGN_INS = 6


async def play(url, scenario, revision, context, log):
    keys = {"url": url, "protocol": revision, "roots": ["."]}
    if scenario.startswith("auth/"):
        keys["auth"] = {
            "type": "oauth",
            **{key: context[key] for key in ("client_id", "client_secret", "issuer") if key in context},
        }
        if scenario == "auth/pre-registration":
            keys["auth"]["grant"] = "authorization_code"
        elif (
            scenario == "auth/client-credentials-basic"
        ):  # A user knows who gave them the client; the suite does not say.
            discovery = await OAuthClient(ServerSettings(url=url), Tap(Masker())).user.discover()
            keys["auth"]["issuer"] = discovery.authorization_server.issuer
        elif scenario == "auth/basic-cimd":  # Only a name; nothing fetches it.
            keys["auth"]["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    settings = ServerSettings.from_mapping(checked_server(keys), Path.cwd(), os.environ)
    TokenFile(url).delete()  # An earlier scenario may have had this port.
    tap = Tap(Masker())
    tap.listeners.append(lambda frame: log(f"{frame.kind}: {frame.text[:300]}"))
    for _ in range(MAX_SIGN_INS):
        connection = Connection(settings, tap, ("elicitation", "sampling"))
        try:
            await connection.open()
            return await use_everything(connection, scenario, context)
        except NoAnswerError:
            if not connection.sign_in_needed:
                raise
        finally:
            await connection.close()
        await sign_in_and_approve(settings, tap, connection.sign_in_needed)
    raise AssertionError("it never stopped asking for a sign-in")


async def sign_in_and_approve(settings, tap, because):
    async def visit(url):
        async with new_client(None, follow_redirects=True) as browser:
            await browser.get(url)

    visits = []
    try:
        await sign_in(
            settings,
            tap,
            lambda url: visits.append(asyncio.create_task(visit(url))),
            browser=False,
            challenge=because and because.challenge,
            timeout=20,
        )
    finally:
        await asyncio.gather(*visits)


async def accept(question):
    return {"action": "accept", "content": {}}


async def use_everything(connection, scenario, context):
    catalog = await read_catalog(connection, 30)
    if catalog.list_problems and not catalog.items["tools"] and scenario.startswith("auth/"):
        raise NoAnswerError(catalog.list_problems[0].message)
    tools = dict(catalog.named("tools"))
    if scenario == "json-schema-ref-no-deref":  # Its tool cannot be called. This is all that reads a schema.
        catalog.problems()
        for tool in tools.values():
            with contextlib.suppress(UnusableSchemaError):
                SchemaValidator(tool["inputSchema"]).violations(
                    {name: {} for name in tool["inputSchema"]["properties"]}
                )
        return
    calls = [(call["name"], call["arguments"]) for call in context.get("toolCalls", ())]
    for name, arguments in calls or [(name, arguments_for(name, tools)) for name in tools]:
        # The tools that must be rejected are asked for too: the workbench has to refuse.
        with contextlib.suppress(*[NoAnswerError] if scenario == "http-invalid-tool-headers" else []):
            await request(
                connection, "tools/call", {"name": name, "arguments": arguments}, Call(answerer=accept), tools[name]
            )
    for uri, _ in catalog.named("resources"):
        await request(connection, "resources/read", {"uri": uri}, Call())
    for name, _ in catalog.named("prompts"):
        await request(connection, "prompts/get", {"name": name}, Call())


def arguments_for(name, tools):
    if name == "add_numbers":
        return {"a": 2, "b": 3}
    if name == "json_schema_echo":
        return {"schema": tools["json_schema_2020_12_tool"]["inputSchema"]}
    return {}
