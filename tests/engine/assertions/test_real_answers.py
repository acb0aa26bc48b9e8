"""Checks for answers that vary: in order, by rounding, item by item, and in prose."""

import itertools
import random

import pytest
from support import step

from mcp_workbench.collection.format.file_keys import json_schema
from mcp_workbench.core.errors import InvalidFileError
from mcp_workbench.engine.answers import answer_from_result
from mcp_workbench.engine.assertions.equality import Equality
from mcp_workbench.engine.rejudging import judge_again, step_with
from mcp_workbench.schema.validation import SchemaValidator
from mcp_workbench.yamlio.reader import read_yaml
from mcp_workbench.yamlio.source import Source

VALUE = {
    "users": [{"id": 1, "role": "admin", "tags": ["t", "u"]}, {"id": 2, "role": "user", "tags": []}],
    "labels": ["ui", "bug", "ui"],
    "price": 1.01,
    "none": [],
    "top": 2,
}


def judged(check, capture=None, text="commit hash abc123 by Ada", **variables):
    answer = answer_from_result("tools/call", {"content": [{"type": "text", "text": text}], "structuredContent": VALUE})
    return judge_again(step_with(check and read_yaml(Source("check", check)).value, capture), answer, variables)


@pytest.mark.parametrize(
    "check",
    [
        "{path: $.labels, equals: [bug, ui, ui], unordered: true}",
        "{path: '$.users[*].tags', equals: [[], [u, t]], unordered: true}",
        "{path: $.labels, not: true, equals: [bug, bug, ui], unordered: true}",
        "{path: $.price, equals: 1, within: 0.01}",
        "{path: '$.users[*].id', equals: [2.1, 0.9], within: 0.1, unordered: true}",
        "{path: $.top, one_of: [1, 2.0]}",
        "{one_of: [commit hash abc123 by Ada, other]}",
        "{path: $.labels, each: {one_of: [ui, bug]}}",
        "{path: $.labels, each: {matches: '^[a-z]+$'}}",
        "{path: $.users, each: {path: $.id, lte: '{{output.top}}'}}",
        "{path: $.users, each: {rule: value.id <= output.top}}",
        "{path: $.users, any: [{path: $.id, equals: 2}, {path: $.role, equals: user}]}",
        "{path: $.users, any: {path: $.tags, any: {equals: u}}}",
        "{path: $.users, not: true, any: {path: $.role, equals: root}}",
        "{path: $.none, not: true, any: {equals: 1}}",
    ],
)
def test_a_check_that_holds_passes_quietly(check):
    judgement = judged(check)
    assert judgement.passed
    assert judgement.warnings == []


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("{path: $.labels, equals: [bug, ui], unordered: true}", 'in any order, but it also has "ui"'),
        ("{path: $.labels, equals: [bug, bug, ui], unordered: true}", 'it lacks "bug" and also has "ui"'),
        ("{path: $.price, equals: 1, within: 0.009}", "to equal 1 within 0.009, but it is 1.01"),
        ("{path: $.labels, not: true, equals: 1, within: 1}", "'within' needs a number, but it is a list"),
        ("{path: $.top, one_of: ['2', true]}", 'to be one of ["2", true], but it is 2'),
        ("{path: '$.users[*]', each: {path: $.role, equals: admin}}", '$.users[1].role to equal "admin", but it is'),
        ("{path: $.users, each: {path: $.rol, equals: a}}", "$.users[0] has no 'rol' (2 of 2 items fail)"),
        ("{path: $.users, any: [{path: $.id, equals: 2}, {path: $.role, equals: admin}]}", "none of its 2 items"),
        ("{path: $.users, not: true, any: {path: $.role, equals: user}}", "but $.users[1] does"),
        ("{path: $.users, not: true, any: {path: $.rol, equals: user}}", "$.users[0] has no 'rol'"),
        ("{path: $.users, not: true, each: {path: $.rol, equals: user}}", "$.users[0] has no 'rol'"),
        ("{path: $.none, any: {equals: 1}}", "but it is empty"),
        ("{path: $.top, each: {equals: 2}}", "'each' needs a list, but it is a number"),
    ],
)
def test_a_check_that_does_not_hold_says_why(check, message):
    [result] = judged(check).checks
    assert not result.passed
    assert message in result.message


def test_each_warns_of_an_empty_list():
    [warning] = judged("{path: $.none, each: {gt: 0}}").warnings
    assert warning.message == "$.none is empty, so 'each' checked nothing"


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("{contains: a, unordered: true}", "'unordered' goes with 'equals'"),
        ("{equals: a, unordered: true}", "'unordered' needs a list"),
        ("{equals: '1', within: 1}", "'within' needs a number"),
        ("{equals: 1, within: -1}", "'within' must be at least 0"),
        ("{one_of: []}", "'one_of' is empty"),
        ("{one_of: a}", "'one_of' must be a list"),
        ("{each: {path: $.a}}", "this check has no operator"),
        ("{each: {is_error: false}}", "'is_error' is about the call"),
        ("{any: {matches: '('}}", "invalid regular expression"),
    ],
)
def test_a_malformed_check_is_refused(check, message):
    with pytest.raises(InvalidFileError, match=message):
        judged(check)


def test_unordered_within_pairs_items_whenever_some_order_would():
    chance, near = random.Random(1), Equality(within=1)
    for _ in range(300):
        left, right = ([{"x": chance.randrange(4), "y": chance.randrange(4)} for _ in range(4)] for _ in range(2))
        some_order_does = any(near.holds(left, list(order)) for order in itertools.permutations(right))
        assert Equality(unordered=True, within=1).holds(left, right) == some_order_does


@pytest.mark.parametrize(
    ("capture", "value"),
    [
        ({"path": "text", "regex": r"hash (\w+)"}, "abc123"),
        ({"regex": r"[a-f]+\d+"}, "abc123"),
        ({"regex": r"for (\w+)|by (\w+)"}, "Ada"),
        ({"regex": r"{{word}} (\w+)"}, "abc123"),
        ({"path": "$.top"}, 2),
    ],
)
def test_a_capture_takes_the_group_or_the_whole_match(capture, value):
    assert judged(None, {"found": capture}, word="hash").captures == {"found": value}


def test_a_regex_that_is_not_found_is_an_error_of_the_step():
    result = step("{tool: echo, args: {a: b}, capture: {found: {regex: 'hash (.)'}}}")
    assert result.message.startswith("cannot capture 'found': its regex is not found in text")


def test_a_stored_answer_is_judged_without_a_call():
    result = step("{tool: echo, args: {n: 5}}")
    judgement = judge_again(
        step_with([{"path": "$.n", "gt": "{{floor}}"}, {"path": "$.n", "lt": 5}]), result, {"floor": 4}
    )
    assert [results[0].passed for results in judgement.by_check] == [True, False]


def test_long_lists_that_are_off_by_one_item_name_that_item():
    near = Equality(unordered=True, within=0.1)
    assert near.leftovers(list(range(3000)), list(range(1, 3001))) == ([0], [3000])


@pytest.mark.parametrize(
    ("keys", "is_valid"),
    [
        ({"expect": {"path": "$", "each": [{"any": {"one_of": [1]}}]}}, True),
        ({"expect": {"equals": [1], "unordered": True, "within": 0.5}}, True),
        ({"capture": {"a": {"regex": "a"}, "b": "$.b"}}, True),
        ({"paginate": {"items": "$.a", "cursor": "$.b"}}, True),
        ({"expect": {"each": {"path": "$.a"}}}, False),
        ({"expect": {"contains": 1, "within": 1}}, False),
        ({"capture": {"a": {}}}, False),
        ({"paginate": {"items": "$.a"}}, False),
    ],
)
def test_the_published_schema_knows_these_keys(keys, is_valid):
    violations = SchemaValidator(json_schema()).violations({"steps": [{"tool": "t", **keys}]})
    assert (not violations) == is_valid
