"""A workspace with a connected server, as the interface has one, but without Textual."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

from mcp_workbench.collection.model import Collection, ServerSpec
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.workspace.explored_calls import ExploredCall
from mcp_workbench.workspace.live_server import State
from mcp_workbench.workspace.proposed_test import proposed_test
from mcp_workbench.workspace.saving_calls import Saving
from mcp_workbench.workspace.workspace import Workspace
from support import SERVERS, stdio


def tracker(*flags):
    return stdio([sys.executable, "-S", str(SERVERS / "tracker.py"), *flags])


class Sitting:
    def __init__(self, workspace, server):
        self.workspace, self.server = workspace, server

    async def call(self, name, **arguments):
        call, workspace = ExploredCall(self.server, "tools", name, arguments), self.workspace
        run = call.prepare(workspace.options.with_inputs(variables=workspace.captured()), None, lambda event: None)
        await run.execute()
        call.record(run)
        workspace.remember(call)
        return call

    async def propose(self):
        return await proposed_test(self.workspace.calls[-1], self.workspace)

    async def save(self, proposal=None, file="t.yaml", name=""):
        proposal, document = proposal or await self.propose(), self.workspace.document(Path(file))
        proposal.name = name
        Saving(proposal, document).apply()
        document.save()
        return document.data


@contextlib.asynccontextmanager
async def sitting(settings):
    workspace = Workspace(Path.cwd(), RunOptions(), Masker())
    server = workspace.add_target(Collection("", servers={"default": ServerSpec(settings)}))
    await server.connect(workspace.options)
    while server.state is State.CONNECTING:
        await asyncio.sleep(0.01)
    try:
        yield Sitting(workspace, server)
    finally:
        await workspace.close()


def tools_called():
    """By a tracker with `--log log`."""
    lines = Path("log").read_text().splitlines() if Path("log").exists() else []
    return [json.loads(line)["params"]["name"] for line in lines]
