"""Scripted answers that are left over, questions that are left open, and hints in their reader's words."""

import pytest
from support import run, step

from mcp_workbench.client.call import TimedOutError
from mcp_workbench.core.wording import addressing
from mcp_workbench.engine.results import Cause

QUESTION = "{method: elicitation/create, params: {message: 'Sure?', requestedSchema: {type: object, properties: {}}}}"
ASKS = f"tool: ask, args: {{questions: [{QUESTION}]}}"
NO = "{action: decline}"


@pytest.mark.parametrize("answers", [NO, f"[{NO}]"])
def test_an_answer_that_is_used_is_no_warning(answers):
    result = step(f"{{{ASKS}, answers: {{elicitation: {answers}}}}}")
    assert result.status == "passed"
    assert not result.warnings


def test_the_first_answer_that_is_left_over_is_warned_of():
    (warning,) = run(f"steps:\n- {{{ASKS}, answers: {{elicitation: [\n  {NO},\n  {NO}]}}}}").steps[0].warnings
    assert warning.code == "unused-answers"
    assert warning.message == "the step has 2 answers for elicitation, but the server asked 1 question"
    assert warning.position.line == 4


def test_a_reply_after_an_open_question_fails_for_the_question():
    assert step(f"{{{ASKS}}}").cause is Cause.QUESTION


@pytest.mark.parametrize(
    ("reader", "was_busy", "fix"),
    [
        (None, False, "Raise 'timeout'"),
        (None, True, "Raise 'deadline'"),
        ("call", False, "Raise --timeout"),
        ("call", True, "raise its 'deadline'"),
        ("orchestra", True, "Raise 'timeout_ms'"),
    ],
)
def test_a_hint_names_the_limit_that_its_reader_can_raise(reader, was_busy, fix):
    with addressing(reader):
        assert fix in TimedOutError("late", was_busy=was_busy).hint
