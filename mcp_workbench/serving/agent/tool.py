"""How a tool is declared, and what it has to work with."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from mcp_types import CallToolRequestParams, InputRequiredResult

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.results import Report
from mcp_workbench.reports.history import remember
from mcp_workbench.reports.json_report import report_json
from mcp_workbench.serving.agent.confining import ConfinedRunner
from mcp_workbench.serving.agent.plans import Plans
from mcp_workbench.serving.agent.policy import Policy
from mcp_workbench.serving.agent.targets import Targets
from mcp_workbench.serving.running import ActiveRuns
from mcp_workbench.serving.toolbox import Context

Handler: TypeAlias = Callable[..., Awaitable[JsonObject | InputRequiredResult]]

MAX_REPORTS = 20

LOOKS = {"readOnlyHint": True}
KEEPS = {"readOnlyHint": False, "destructiveHint": False}
ACTS = {"readOnlyHint": False, "destructiveHint": True}


@dataclass
class AgentState:
    """The agent server's state, which lasts from call to call."""

    policy: Policy
    masker: Masker
    targets: Targets
    plans: Plans
    runs: ActiveRuns = field(default_factory=ActiveRuns)
    reports: dict[str, Report] = field(default_factory=dict)

    def keep(self, report: Report) -> JsonObject:
        """For `build_report`, and in the history. Returns the run's id, and a note if the history failed."""
        run_id = report.runs[0].run_id
        self.reports[run_id] = report
        for old in list(self.reports)[:-MAX_REPORTS]:
            del self.reports[old]
        try:
            remember(report_json(report))
        except WorkbenchError as error:
            return {"run_id": run_id, "note": f"This run is not in the history: {error.message}"}
        return {"run_id": run_id}


@dataclass
class Request:
    """One call of a tool, with all that its handler has to work with."""

    bench: AgentState
    context: Context
    params: CallToolRequestParams
    masker: Masker
    """This call's own, so that what one collection calls a secret is not starred out of every later result."""

    def runner(self) -> ConfinedRunner:
        return ConfinedRunner(self.bench.policy, self.bench.targets, self.masker)


@dataclass(frozen=True)
class AgentTool:
    """A tool of the agent server: what is listed, and the function that answers."""

    definition: JsonObject
    handler: Handler


def tool(hints: JsonObject, gives: dict[str, str], /, **parameters: JsonObject) -> Callable[[Handler], AgentTool]:
    """The function gives the name, the description, what is required and the defaults.

    `gives` has the JSON type of each member of the result; one that may be missing ends in `?`.
    """

    def declare(handler: Handler) -> AgentTool:
        defaults = {name: item.default for name, item in inspect.signature(handler).parameters.items()}
        properties = {
            name: schema | ({"default": defaults[name]} if _is_worth_telling(defaults[name]) else {})
            for name, schema in parameters.items()
        }
        required = [name for name in parameters if defaults[name] is inspect.Parameter.empty]
        members = {name: _member(kind.removesuffix("?")) for name, kind in gives.items()}
        always = [name for name, kind in gives.items() if not kind.endswith("?")]
        definition = {
            "name": handler.__name__,
            "description": " ".join((handler.__doc__ or "").split()),
            "inputSchema": record(properties, *required),
            "outputSchema": {"type": "object", "properties": members, "required": always},
            "annotations": hints,
        }
        return AgentTool(definition, handler)

    return declare


def _is_worth_telling(default: object) -> bool:
    return isinstance(default, str | int | float) and bool(default)


def _member(kind: str) -> JsonObject:
    if kind.endswith("[]"):
        return {"type": "array", "items": {"type": kind.removesuffix("[]")}}
    return {} if kind == "any" else {"type": kind}


def record(properties: JsonObject, *required: str) -> JsonObject:
    needed = {"required": list(required)} if required else {}
    return {"type": "object", "properties": properties, **needed, "additionalProperties": False}


def of_type(kind: str, description: str, **keywords: Json) -> JsonObject:
    return {"type": kind, "description": description, **keywords}


def text(description: str, **keywords: Json) -> JsonObject:
    return of_type("string", description, **keywords)


def texts(description: str, **keywords: Json) -> JsonObject:
    return of_type("array", description, items={"type": "string", **keywords})


def flag(description: str) -> JsonObject:
    return of_type("boolean", description)


def whole(description: str, minimum: int, maximum: int | None = None) -> JsonObject:
    return of_type("integer", description, minimum=minimum, **({} if maximum is None else {"maximum": maximum}))


def seconds(description: str, maximum: int = 86_400) -> JsonObject:
    return of_type("number", description, minimum=0.001, maximum=maximum)


NAME_PATTERN = "^[A-Za-z_][A-Za-z0-9_-]{0,63}$"
TARGET = text("A registered target's name.")
OFFSET = whole("The next_offset of the previous result, to go on from there.", 0)
APPROVAL = flag("Allow tools that lack readOnlyHint: true. Set it only if the user agrees.")
