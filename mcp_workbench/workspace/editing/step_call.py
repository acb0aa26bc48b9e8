"""A step's last result in the shape of an explored call, so that Explore's result pane can show it and pin on it."""

from dataclasses import dataclass, field

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_object
from mcp_workbench.engine.rejudging import stored_answer
from mcp_workbench.schema.form import OMITTED
from mcp_workbench.workspace.editing.known_lists import server_for
from mcp_workbench.workspace.editing.part_form import PartForm
from mcp_workbench.workspace.editing.scores import listed
from mcp_workbench.workspace.explored_calls import ExploredCall
from mcp_workbench.workspace.live_server import LiveServer
from mcp_workbench.workspace.workspace import Workspace


@dataclass(eq=False)
class StepCall(ExploredCall):
    """The last result of a step, with the step's own checks and captures as its pins."""

    taken_names: set[str] = field(default_factory=set)
    verdicts: dict[str, bool] = field(default_factory=dict)
    is_stale: bool = False
    """The step would send something else now."""

    @classmethod
    def of(cls, workspace: Workspace, form: PartForm) -> "StepCall | None":
        if (outcome := form.around.outcome) is None:
            return None
        result, document = outcome.result, form.document
        server = server_for(workspace, document, str(form.value.get("server", "")))
        answer = stored_answer(result)
        collection = document.loaded.collection
        return cls(
            server or LiveServer(document.name, document.name, None, workspace.masker),
            f"{result.type}s",
            result.request.target or result.name,
            as_object(form.value.get("args")),
            result=result,
            values={**answer.values, "is_error": answer.is_error},
            checks=list(map(as_object, listed(form.value.get("expect")))),
            captures=dict(as_object(form.value.get("capture"))),
            taken_names={*collection.vars, *collection.assigned_names()} if collection else set(),
            verdicts=form.check_rows.verdicts(),
            is_stale=outcome.is_of_another_call(form.value),
        )

    def expect(self, check: JsonObject) -> None:
        """In place of the check that says the same thing of the same place. The step's others stay."""
        alike = (at for at, other in enumerate(self.checks) if other.keys() == check.keys())
        at = next((at for at in alike if self.checks[at].get("path") == check.get("path")), len(self.checks))
        self.checks[at : at + 1] = [check]

    def write_to(self, form: PartForm) -> str:
        """Returns the name of the tab that has changed, if one has."""
        if self.checks != listed(form.value.get("expect")):
            change: JsonObject = {"expect": list(self.checks) or OMITTED}
            tab = "Checks"
        elif self.captures != as_object(form.value.get("capture")):
            change, tab = {"capture": dict(self.captures) or OMITTED}, "Captures"
        else:
            return ""
        if tab not in (each.name for each in form.tabs()):
            raise WorkbenchError(f"this kind of step takes no {tab.lower()}")
        form.end_change()
        with form.changing(f"the change to the {tab.lower()}"):
            form.update(change)
        return tab
