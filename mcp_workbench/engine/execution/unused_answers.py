"""The warning for scripted answers that no question took."""

from collections import Counter
from collections.abc import Iterator

from mcp_workbench.collection.model import Step
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import plural


def unused_answers(step: Step, answers: JsonObject, asked: Counter[str]) -> Iterator[Problem]:
    """Each stands at the first answer of its kind that was left over."""
    for kind, script in answers.items():
        at, count = step.origin.child("answers", kind), asked[kind]
        if count >= len(script):
            continue
        if count:
            message = f"the step has {len(script)} answers for {kind}, but the server asked {plural(count, 'question')}"
            at, hint = at.child(count), "Remove those from here on, or find out why it asks less."
        else:
            message = f"the step has answers for {kind}, but the server asked nothing" + " of that kind" * bool(asked)
            hint = "Remove them, or find out why it no longer asks."
        yield at.warning(WarningCode.UNUSED_ANSWERS, message, hint)
