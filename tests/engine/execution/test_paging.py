"""One step follows a tool's cursor, and every page is held to what one answer is."""

import sys

import pytest
from support import SERVERS, problems, step

from mcp_workbench.core.errors import InvalidFileError

SERVER = {"command": sys.executable, "args": ["-S", str(SERVERS / "paged.py")]}


def paged(bug=None, paging="cursor: $.next", more=""):
    return step(
        f"{{tool: list, args: {{bug: {bug or 'null'}}}, paginate: {{items: $.items, {paging}}}, {more}}}", SERVER
    )


@pytest.mark.parametrize(("bug", "paging"), [(None, "cursor: $.next"), ("endless", "cursor: $.next, more: $.more")])
def test_the_output_is_the_items_of_all_pages(bug, paging):
    result = paged(bug, paging, "expect: {length: 7}, capture: {last: '$[-1]'}")
    assert result.status == "passed"
    assert result.reply.output == [0, 1, 2, 3, 4, 5, 6]
    assert result.captures == {"last": 6}
    assert not result.warnings


@pytest.mark.parametrize(
    ("bug", "paging", "message"),
    [
        ("endless", "cursor: $.next", "page 4 gives a cursor that was already sent"),
        (None, "cursor: $.next, arg: after", "page 2 gives a cursor that was already sent"),
        (None, "cursor: $.next, max_pages: 2", "there is still more after 2 pages"),
        (None, "cursor: $.next, more: $.next", "$.next is text, not true or false"),
        (None, "cursor: $.after, more: $.more", "on page 1, $.after matches nothing"),
        ("planned", "cursor: $.next", "the tool reported an error: no such page"),
        ("schema", "cursor: $.next", "on page 2, structuredContent breaks the outputSchema"),
    ],
)
def test_pages_that_cannot_be_followed_fail_the_step(bug, paging, message):
    result = paged(bug, paging, "expect: {length: 7}")
    assert result.status == "failed"
    assert message in result.message
    assert not result.checks


def test_a_wrong_path_to_the_cursor_is_not_taken_for_one_page():
    [warning] = paged(paging="cursor: $.cursor").warnings
    assert warning.hint == "Did you mean $.next?"


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("tool: t, paginate: {items: $.a}", "'paginate' needs 'cursor'"),
        ("tool: t, paginate: {items: a, cursor: $.b}", "does not start with $"),
        ("tool: t, paginate: {items: $.a, cursor: '$.a[*].id'}", "'cursor' needs one value"),
        ("list: tools, paginate: {items: $.a, cursor: $.b}", "does not apply to a 'list' step"),
    ],
)
def test_bad_paging_is_found_before_a_server_starts(written, message):
    try:
        [problem] = problems(f"steps:\n  - {{{written}}}")
    except InvalidFileError as error:
        [problem] = error.problems
    assert message in problem.message
    assert problem.position.line == 2


def test_a_result_outside_its_format_passes_with_a_warning():
    result = paged("naive")
    assert result.status == "passed"
    [warning] = result.warnings
    assert warning.message == "$.at is not in the format 'date-time' that the outputSchema of 'list' names"


def test_an_argument_outside_its_format_is_a_warning():
    [warning] = step("{tool: list, args: {since: '2030-02-30'}}", SERVER).warnings
    assert warning.code == "wrong-format"


@pytest.mark.parametrize(("bug", "codes"), [("crash", ["wrong-error"]), ("planned", [])])
def test_an_expected_error_warns_only_if_nobody_planned_it(bug, codes):
    result = step(f"{{tool: list, args: {{cursor: '3', bug: {bug}}}, expect: {{is_error: true}}}}", SERVER)
    assert result.status == "passed"
    assert [warning.code for warning in result.warnings] == codes
