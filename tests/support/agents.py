"""The agent server in this process, behind the SDK's client, which holds each result against its outputSchema."""

import contextlib
import json
import os
from functools import partial
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client

from mcp_workbench.core.secrets import Masker
from mcp_workbench.serving.agent.policy import Policy
from mcp_workbench.serving.agent.server import agent_server
from mcp_workbench.serving.agent.sizes import MAX_RESULT
from support import scripted_argv


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def _call(self, name, arguments):
        result = self._portal.call(partial(self._client.call_tool, name, arguments))
        assert len(result.content[0].text) <= MAX_RESULT
        return result

    def __call__(self, name, /, **arguments):
        result = self._call(name, arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def error(self, name, /, **arguments):
        result = self._call(name, arguments)
        assert result.is_error, result.content[0].text
        return json.loads(result.content[0].text)["error"]

    def refusal(self, name, /, **arguments):
        error = self.error(name, **arguments)
        return error["code"], error["status"]

    def register(self, *flags, name="s", **arguments):
        """The scripted server. It logs to log.jsonl."""
        command, *args = scripted_argv("--log", Path("log.jsonl").resolve(), *flags)
        return self("register_target", name=name, command=command, args=args, **arguments)

    def plan(self, *streams, **arguments):
        plan_id = self("plan_init", task="Try it", **arguments)["plan_id"]
        for stream in streams:
            self("plan_add_stream", plan_id=plan_id, **stream)
        return plan_id

    def finish(self, plan_id, **arguments):
        self("plan_execute", plan_id=plan_id, **arguments)
        return self("plan_status", plan_id=plan_id, wait_seconds=100)


@contextlib.contextmanager
def agents():
    faults = []
    with contextlib.ExitStack() as stack:

        def start(roots=(), plan_ttl=3600, client=None, **allowed):
            policy = Policy([Path(root).resolve() for root in roots or ["."]], dict(os.environ), **allowed)
            server = agent_server(policy, Masker(), plan_ttl, faults.append)
            portal = stack.enter_context(start_blocking_portal())
            connected = portal.wrap_async_context_manager(Client(server, **client or {}))
            return Agent(portal, stack.enter_context(connected))

        yield start
    if faults:
        raise faults[0]
