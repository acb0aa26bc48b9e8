"""What can be asked about steps without running them: what they use, what is wrong, what a snapshot keeps."""

from mcp_workbench.engine.assertions.answer_rest import DIGEST, rest_of
from mcp_workbench.engine.assertions.ignoring import Ignoring
from mcp_workbench.engine.expressions.paths import parse_path
from mcp_workbench.engine.expressions.uses import action_uses, all_uses, template_uses, with_prerequisites
from mcp_workbench.engine.lint.against_lists import (
    fill_known,
    lint_against,
    may_be_wrong_on_purpose,
    step_problems,
    steps_by_server,
)
from mcp_workbench.engine.lint.offline import lint
from mcp_workbench.engine.observers.coverage import uses_in_run

__all__ = [
    "DIGEST",
    "Ignoring",
    "action_uses",
    "all_uses",
    "fill_known",
    "lint",
    "lint_against",
    "may_be_wrong_on_purpose",
    "parse_path",
    "rest_of",
    "step_problems",
    "steps_by_server",
    "template_uses",
    "uses_in_run",
    "with_prerequisites",
]
