"""The keys that make a file a suite: its tests, its fixtures, its isolation and the file that it extends."""

from mcp_workbench.collection import model
from mcp_workbench.collection.format.shapes import Anything, Choice, Duration, Key, ListOf, OrTemplate, Record, Text
from mcp_workbench.collection.format.step_keys import ACTIONS, STEPS, TAGS, VARIABLES
from mcp_workbench.core.errors import Problem
from mcp_workbench.yamlio.source import Origin


class _Reason(Text):
    """Text that says why. `skip: false` would otherwise skip the test, for the reason "false"."""

    def read(self, at: Origin, name: str, problems: list[Problem]) -> object:
        if not isinstance(at.value, bool):
            return super().read(at, name, problems)
        hint = "Say why, such as 'not built yet'." if at.value else "Remove the key."
        problems.append(at.problem(f"{name} takes a reason, not true or false", hint))
        return None

    def schema(self) -> dict[str, object]:
        return {"type": ["string", "number"], "pattern": r"\S"}


TEST = Record(
    {
        "name": Key(Text(), "What reports call the test. It may use vars, and {{item}} in a loop.", required=True),
        "steps": Key(
            ListOf(STEPS.item, "a step", may_be_empty=False), "What to do, up to the first failure.", required=True
        ),
        "tags": Key(TAGS, "Labels for --tags and --skip-tags."),
        "vars": Key(VARIABLES, "Variables for this test, its before_each and its after_each."),
        "when": Key(Text(), "A CEL expression; false skips the test."),
        "loop": Key(OrTemplate(ListOf(Anything())), "Makes one test for each value, as {{item}}."),
        "skip": Key(_Reason(), "Why the test is not run."),
        "expected_failure": Key(_Reason(), "Why the test fails for now. It fails the run once it passes."),
        "deadline": Key(Duration(may_be_zero=False), "The longest that its steps may take together."),
    },
    lambda values, at, problems: model.Test(**values, origin=at),
    mistakes={
        **dict.fromkeys((*ACTIONS, "args", "expect", "capture"), "It belongs in a step, under the test's 'steps'."),
        **dict.fromkeys(model.FIXTURES, "It belongs at the top of the file, beside 'tests'."),
        **dict.fromkeys(("xfail", "fails", "expect_failure"), "Did you mean 'expected_failure'?"),
        **dict.fromkeys(("parametrize", "cases", "each"), "Did you mean 'loop'?"),
        **dict.fromkeys(("id", "title", "test", "description"), "Did you mean 'name'?"),
        **dict.fromkeys(("retry", "retries"), "Give a step a 'retry', or run with --retries N."),
        "server": "It belongs in a step. A 'block' gives it to several.",
        "timeout": "Did you mean 'deadline'?",
        "if": "Did you mean 'when'?",
        "only": "Pick tests with -k NAME.",
    },
)

SUITE_KEYS = {
    "extends": Key(Text(), "A file whose servers, variables, defaults and fixtures this one inherits."),
    "isolation": Key(
        Choice(tuple(level.value for level in model.Isolation)),
        "Who shares servers: nobody (test), a file's tests (file, the default), or files with equal settings (suite).",
    ),
    "before_all": Key(STEPS, "Runs once, before the first test. Every test sees what it captures."),
    "before_each": Key(STEPS, "Runs before every test, which sees what it captures."),
    "after_each": Key(STEPS, "Runs after every test, whatever happened, Ctrl-C included."),
    "after_all": Key(STEPS, "Runs once, after the last test, whatever happened, Ctrl-C included."),
    "tests": Key(ListOf(TEST, "a test"), "The tests, in place of 'steps'. One that fails does not stop the next."),
}
SUITE_MISTAKES = {
    **dict.fromkeys(("setup", "set_up", "before", "fixtures"), "Did you mean 'before_each' or 'before_all'?"),
    **dict.fromkeys(("teardown", "tear_down", "after", "cleanup"), "Did you mean 'after_each' or 'after_all'?"),
    **dict.fromkeys(("inherit", "inherits", "base", "import"), "Did you mean 'extends'?"),
}
