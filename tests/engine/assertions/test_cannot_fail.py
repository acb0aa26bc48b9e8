"""A check that cannot fail is a warning, and a sound one stays quiet."""

import pytest
from support import collection, workbench

from mcp_workbench.engine.answers import answer_from_error, answer_from_result
from mcp_workbench.engine.rejudging import judge_again, step_with
from mcp_workbench.yamlio.reader import read_yaml
from mcp_workbench.yamlio.source import Source

USERS = {"users": [{"id": 1, "role": "admin", "pw": "x", "tags": ["t"]}, {"id": 2, "role": "user", "tags": []}]}
VALUE = {**USERS, "n": 5, "owner": None, "has_password": True, "date": "today", "none": []}
FATAL = {"msg": 'fatal "error"'}
EMBEDDED = {"type": "resource", "resource": {"uri": "a://b", "text": "fatal error"}}
DONE = {"type": "text", "text": "done"}


def judged(check, result=None, **variables):
    answer = answer_from_result("tools/call", result or {"content": [], "structuredContent": VALUE})
    return judge_again(step_with(read_yaml(Source("check", check)).value), answer, variables)


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ("{path: '$.users[?(@.id == 1)].role', not: true, equals: admin}", "gives a list of matches"),
        ("{path: '$.users[*].role', not: true, one_of: [admin]}", "gives a list of matches"),
        ("{path: '$.users[*].id', not: true, type: number}", "gives a list of matches"),
        ("{path: '$.users[*].role', not: true, equals: '{{five}}'}", "is a list, which never equals text"),
        ("{path: $.n, not: true, equals: '{{five}}'}", "$.n is a number, which never equals text"),
        ("{path: $.n, not: true, one_of: ['5', '6']}", "$.n is a number, which never equals text"),
        ("{path: '$.users[*].id', not: true, equals: ['1', '2']}", "is a number, which never equals text"),
        ("{path: '$.users[*].id', not: true, contains: '1'}", "is a number, which never equals text"),
        ("{path: $.users, not: true, contains: admin}", "is an object, which never equals text"),
        ("{path: '$.users[*].tags', not: true, contains: t}", "is a list, which never equals text"),
        ("{path: $.users, not: true, contains: {rol: admin}}", "nothing in $.users has 'rol'"),
        ("{not: true, contains: {n: '5'}}", "'n' in output is a number"),
        ("{path: $.users, each: {path: $.id, not: true, equals: '1'}}", "$.users[0].id is a number"),
        ("{path: $.users, not: true, any: {path: $.id, equals: '1'}}", "$.users[0].id is a number"),
        ("{path: '$.users[*]', schema: {required: [pw]}}", "'required' does not apply to $.users[*]"),
        ("{schema: {properties: {users: {minLength: 9}}}}", "'minLength' does not apply to $.users"),
        ("{path: $.users, schema: {items: {properties: {role: {minimum: 9}}}}}", "apply to $.users[*].role"),
        ("{schema: {properties: {user: {type: string}}}}", "has no 'user' for 'properties'"),
        ("{path: $.date, schema: {format: date}}", "'format' is only a note"),
        ("{schema: {then: {required: [a]}}}", "'then' does nothing without 'if'"),
        ("{schema: {}}", "empty schema"),
        ("{path: '$.users[*].rol', not: true, contains: admin}", "nothing there has 'rol'"),
        ("{path: '$.users[*].kind', not: true, contains: admin}", "no item has 'kind'"),
        ("{path: '$.users[*].rol', length: 0}", "nothing there has 'rol'"),
        ("{path: '$.users[*].rol', each: {equals: a}}", "nothing there has 'rol'"),
        ("{path: $..rol, exists: false}", "nothing there has 'rol'"),
        ("{path: $.users.pw, exists: false}", "$.users is a list, so it has no 'pw'"),
        ("{path: $.users.pw, not: true, exists: true}", "$.users is a list, so it has no 'pw'"),
        ("{path: '$.user[0].pw', exists: false}", "$ has no 'user'"),
        ("{path: '$.n[*]', exists: false}", "nothing to look through in a number"),
        ("{path: '$.users[?(@.tags.length > 0)]', exists: false}", "'.length' meets a list"),
        ("{path: '$.users[?(@.id == \"1\")]', exists: false}", "compares a number with text"),
        ("{path: '$.users[?(@.id == 1 && @.rol == \"admin\")]', equals: []}", "nothing there has 'rol'"),
        ("{path: $.date, matches: 'x|'}", "found in any text"),
        ("{path: $.users, length: {gte: 0}}", "every length"),
        ("{path: error, exists: true}", "always exists"),
        ("{rule: \"output.n > 1 && output.n != '5'\"}", "output.n is a number, which never equals text"),
        ("{rule: output.n != five}", "output.n is a number, which never equals text"),
        ("{rule: \"!('admin' in output.users)\"}", "an item of output.users is an object"),
        ("{rule: '!has(output.users[0].rol)'}", "output.users[0] has no 'rol'"),
        ("{rule: 1 < 2}", "names no value"),
        ("{path: text, not: true, contains: admin}", "the answer has no text"),
        ("{not: true, equals: admin}", "the answer has no text"),
        ("{rule: \"!text.contains('admin')\"}", "the answer has no text"),
    ],
)
def test_a_check_that_cannot_fail_passes_with_one_warning(check, reason):
    judgement = judged(check, five="5")
    assert judgement.passed
    [warning] = judgement.warnings
    assert warning.code == "cannot-fail"
    assert reason in warning.message


@pytest.mark.parametrize(
    "check",
    [
        "{path: '$.users[1].pw', exists: false}",
        "{path: '$.users[5].pw', exists: false}",
        "{path: '$.users[*].token', exists: false}",
        "{path: '$.users[*].token', length: 0}",
        "{path: $..token, equals: []}",
        "{path: $.password, exists: false}",
        "{path: $.data, exists: false}",
        "{path: $.owner.name, exists: false}",
        "{path: $.error.code, exists: false}",
        "{path: '$.none[*].id', not: true, contains: 1}",
        "{path: '$.users[?(@.id == 9)].role', not: true, contains: admin}",
        "{path: '$.users[?(@.deleted == true)]', exists: false}",
        "{path: '$.users[?(@.id == $.n)]', exists: false}",
        "{path: '$.users[*].role', not: true, contains: root}",
        "{path: '$.users[*].role', not: true, equals: []}",
        "{path: $.n, not: true, equals: null}",
        "{path: $.owner, not: true, equals: Ada}",
        "{path: $.n, not: true, type: string}",
        "{not: true, contains: {failed: true}}",
        "{not: true, contains: root}",
        "{rule: \"output.n != 6 && output.owner != 'Ada' && !has(output.password) && !('u' in output.users[0].tags)\"}",
        "{rule: \"output.date != 'x && output.n != true && y'\"}",
        "{rule: 'output.users.all(u, u.id > 0 && u.id != 7 && true)'}",
        "{path: $.users, schema: {items: {required: [id]}}}",
        "{path: $.n, schema: {type: [string, integer], minLength: 1, minimum: 1}}",
        "{path: $.owner, schema: {required: [name]}}",
        "{schema: {properties: {format: {type: string}}}}",
        "{path: $.date, matches: '^[a-z]*$'}",
        "{path: $.users, not: true, any: {path: $.id, equals: 9}}",
    ],
)
def test_a_sound_check_stays_quiet(check):
    judgement = judged(check)
    assert judgement.passed
    assert judgement.warnings == []


@pytest.mark.parametrize("check", ["contains: error", "matches: ^fatal"])
@pytest.mark.parametrize(
    "result",
    [
        {"content": [], "structuredContent": FATAL},
        {"content": [EMBEDDED]},
        {"content": [{"type": "resource_link", "uri": "a://b", "name": "fatal error"}]},
    ],
)
def test_without_text_the_rest_of_the_answer_is_searched(check, result):
    assert judged(f"{{{check}}}", result).passed
    assert not judged(f"{{not: true, {check}}}", result).passed


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ({"content": [DONE], "structuredContent": FATAL}, "is in result.structuredContent"),
        ({"content": [DONE, EMBEDDED]}, "is in result.content[1].resource.text"),
        ({"content": [{"type": "image", "data": "", "mimeType": "image/png"}]}, "the answer has no text"),
    ],
)
def test_what_a_search_of_the_text_cannot_see_is_a_warning(result, reason):
    [warning] = judged("{not: true, contains: error}", result).warnings
    assert reason in warning.message


def test_the_data_of_an_error_is_not_in_its_text():
    answer = answer_from_error({"code": 1, "message": "no", "data": FATAL})
    [warning] = judge_again(step_with({"not": True, "contains": "fatal"}), answer).warnings
    assert "is in error.data" in warning.message


def test_a_wrapped_value_is_not_at_the_root():
    [warning] = judged("{path: $.pw, exists: false}", {"structuredContent": {"result": {"pw": "x"}}}).warnings
    assert "start at $.result" in warning.hint


def test_the_warning_has_its_line_and_fails_only_under_strict():
    collection("steps:\n  - tool: echo\n    args: {users: [{pw: x}]}\n    expect: {path: $.users.pw, exists: false}")
    plain = workbench("run", "test.yaml", "-q")
    assert plain.returncode == 0
    assert "test.yaml:4" in plain.stdout + plain.stderr
    assert workbench("run", "test.yaml", "--strict").returncode == 1
