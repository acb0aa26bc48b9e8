"""Calls made by hand, and what the user has pinned on them."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from mcp_workbench.authoring.drafting.locators import Locator
from mcp_workbench.authoring.starters import step_for
from mcp_workbench.client.call import Answerer
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.collection.loader import from_data
from mcp_workbench.collection.model import Collection, Defaults
from mcp_workbench.core.codes import ErrorCode
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_object, as_text, is_number, to_json
from mcp_workbench.core.secrets import is_credential_name
from mcp_workbench.core.shell import joined
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.events import Listener
from mcp_workbench.engine.options import Asking, Policy, RunOptions, ServerOptions
from mcp_workbench.engine.results import StepResult
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.variables import Absent
from mcp_workbench.workspace.live_server import LiveServer, State

_CALL_ID = "call"
_REPEATS = 3
_QUICK_MS = 300
_REPEAT_TIMEOUT = 1.0


class SavedIn(NamedTuple):
    """A list of steps."""

    path: Path
    test: str | None
    """None in a file that has steps and no tests."""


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
    captured_as: dict[Locator, str] = field(default_factory=dict)
    """The captures that saving has added, where no plain path leads."""
    saved_as: dict[SavedIn, str] = field(default_factory=dict)
    """Its step's id in each place that it was saved to."""
    own_test: dict[Path, str] = field(default_factory=dict)
    """In each file, the test that saving it made."""
    connection: Connection | None = None

    @property
    def unchecked(self) -> JsonObject:
        return {"precheck": False} if not self.precheck and self.kind == "tools" else {}

    @property
    def step(self) -> JsonObject:
        return step_for(self.kind, self.name, self.arguments) | self.unchecked

    @property
    def is_answered(self) -> bool:
        return self.result is not None and self.result.reply.received and "output" in self.values

    @property
    def answer(self) -> Answer:
        return Answer(self.values, bool(self.values.get("is_error")))

    @property
    def only_reads(self) -> bool:
        tools = dict(self.server.catalog.named("tools")) if self.server.catalog else {}
        return self.kind != "tools" or is_read_only(tools.get(self.name))

    def was_before_a_restart(self, later: "ExploredCall") -> bool:
        return self.server is later.server and self.connection is not later.connection

    def expect(self, check: JsonObject) -> None:
        """Pin what the answer should have been, in place of any check on the same place."""
        self.checks = [*(other for other in self.checks if other.get("path") != check.get("path")), check]
        self.shows_a_bug = True

    def prepare(self, options: RunOptions, asker: Answerer | None, listener: Listener) -> Run:
        """A run of this one step, on the server's open connection."""
        server = self.server
        if server.connection is None or server.spec is None:
            raise WorkbenchError(f"{server.name} is not connected", "Select it and press Enter.")
        self.connection = server.connection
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

    async def repeat(self, options: RunOptions) -> list[Answer]:
        """What it answers when it is made again, which shows what varies. Only a quick read is repeated."""
        is_quick = self.result is not None and self.result.timing.duration_ms < _QUICK_MS
        is_open = self.server.state is State.CONNECTED and self.server.connection is self.connection
        answers: list[Answer] = []
        for _ in range(_REPEATS if self.only_reads and is_quick and is_open and not self.values["questions"] else 0):
            again = ExploredCall(self.server, self.kind, self.name, self.arguments, self.precheck)
            run = again.prepare(options.with_policy(timeout=_REPEAT_TIMEOUT), None, lambda event: None)
            await run.execute()
            if run.result.errors:
                break
            again.record(run)
            if not again.is_answered:
                break
            answers.append(again.answer)
        return answers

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
        return joined(server.tap.masker.value(words))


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
