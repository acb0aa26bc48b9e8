"""Calls made by hand, and what the user has pinned on them."""

import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcp_workbench.authoring.starters import step_for
from mcp_workbench.client.call import Answerer
from mcp_workbench.collection.loader import from_data
from mcp_workbench.collection.model import Collection, Defaults
from mcp_workbench.core.codes import ErrorCode
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, as_text, is_number, to_json
from mcp_workbench.core.secrets import is_credential_name
from mcp_workbench.engine.events import Listener
from mcp_workbench.engine.options import Asking, Policy, RunOptions, ServerOptions
from mcp_workbench.engine.results import StepResult
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.variables import Absent
from mcp_workbench.workspace.live_server import LiveServer

_CALL_ID = "call"


@dataclass(eq=False)
class ExploredCall:
    """One call that was made by hand: its result, and the checks and captures that the user pinned on it."""

    server: LiveServer
    kind: str
    name: str
    arguments: JsonObject
    """As they were entered, templates and all."""
    precheck: bool = True
    time: float = field(default_factory=time.time)
    result: StepResult | None = None
    values: JsonObject = field(default_factory=dict)
    """Not masked: captures need the real thing."""
    checks: list[JsonObject] = field(default_factory=list)
    dropped_checks: list[JsonObject] = field(default_factory=list)
    shows_a_bug: bool = False
    """Then what it answered is no basis for suggested checks."""
    captures: dict[str, str] = field(default_factory=dict)
    saved_as: dict[Path, str] = field(default_factory=dict)
    """Its step's id in each file that it was saved to."""

    @property
    def step(self) -> JsonObject:
        unchecked = {"precheck": False} if not self.precheck and self.kind == "tools" else {}
        return step_for(self.kind, self.name, self.arguments) | unchecked

    def expect(self, check: JsonObject) -> None:
        """Pin what the answer should have been, in place of any check on the same place."""
        self.checks = [*(other for other in self.checks if other.get("path") != check.get("path")), check]
        self.shows_a_bug = True

    def prepare(self, options: RunOptions, asker: Answerer, listener: Listener) -> Run:
        """A run of this one step, on the server's open connection."""
        server = self.server
        if server.connection is None or server.spec is None:
            raise WorkbenchError(f"{server.name} is not connected", "Select it and press Enter.")
        steps = from_data({"steps": [{"id": _CALL_ID, **self.step}]}).steps
        base = server.collection or Collection("")
        defaults = Defaults(base.defaults.timeout, base.defaults.deadline)
        collection = replace(
            base, servers={"default": replace(server.spec, settings={})}, steps=steps, defaults=defaults, returns=None
        )
        environment = options.inputs.environment if options.inputs.environment in collection.environments else None
        own = RunOptions(
            replace(options.inputs, environment=environment),
            ServerOptions(server.spec, connections={"default": server.connection}),
            policy=Policy(timeout=options.policy.timeout, safe=options.policy.safe),
            asking=Asking(asker),
        )
        return Run(collection, own, listener, server.tap.masker)

    def record(self, run: Run) -> None:
        if run.result.errors:
            problem = run.result.errors[0]
            hint = (
                "Capture it from an earlier result first: select the value and press v."
                if problem.code is ErrorCode.UNSET_VARIABLE
                else problem.hint
            )
            raise WorkbenchError(problem.message, hint)
        self.result = run.result.steps[0]
        self.result.name = self.name
        values = run.scope.steps.get(_CALL_ID) if run.scope else None
        self.values = (values.values if isinstance(values, Absent) else values) or {}

    def answers(self) -> JsonObject:
        """The replies that were given, as a step scripts them."""
        given: dict[str, list[Json]] = {}
        for question in self.values.get("questions", ()):
            if answer := question["answer"]:
                reply = as_object(answer.get("content")).get("text", "") if question["kind"] == "sampling" else answer
                given.setdefault(question["kind"], []).append(reply)
        return {kind: replies[0] if len(replies) == 1 else replies for kind, replies in given.items()}

    def command_line(self) -> str:
        """The same call through `workbench call`, masked."""
        server, result = self.server, self.result
        assert result is not None
        what = {"tool": [], "prompt": ["--prompt"], "resource": ["--resource"]}[result.type]
        arguments = as_object(result.request.args)
        if all(re.fullmatch(r"\w[\w.-]*", name) for name in arguments):
            # Text that spells JSON is sent as it is only where the schema wants text.
            pairs = [
                f"{name}={value}" if isinstance(value, str) and self.precheck else f"{name}:={to_json(value)}"
                for name, value in arguments.items()
            ]
        else:
            pairs = ["--args", to_json(arguments)]
        words = [
            "workbench",
            "call",
            server.target,
            *what,
            result.request.target,
            *pairs,
            *([] if self.precheck else ["--no-precheck"]),
        ]
        return shlex.join(server.tap.masker.value(words))


def shared_values(calls: Sequence[ExploredCall], server: LiveServer, name: str) -> list[str]:
    """What earlier calls gave an argument that several of the server's tools take: the latest first, and no secret."""
    tools = server.catalog.named("tools") if server.catalog else ()
    if sum(name in as_object(as_object(tool.get("inputSchema")).get("properties")) for _, tool in tools) < 2:
        return []
    given = (call.arguments.get(name) for call in reversed(calls) if call.server is server and call.kind == "tools")
    values = dict.fromkeys(as_text(value) for value in given if isinstance(value, str) or is_number(value))
    return [
        value for value in values if value and not is_credential_name(name) and server.tap.masker.text(value) == value
    ]
