"""Every operator passes when it should, and fails with a message that says why."""

import json

import pytest
from support import collection, run, statuses, step, workbench

VALUE = {
    "n": 5,
    "name": "Ada",
    "on": True,
    "none": None,
    "tags": ["a", "b"],
    "rows": [{"id": 1}, {"id": 2}],
    "o": {"k": {"x": 1, "y": 2}},
}


def checked(check, value=VALUE):
    return step(f"{{tool: echo, args: {json.dumps(value)}, expect: {check}}}")


FAILURES = {
    "equals": ("{path: $.name, equals: Bob}", 'expected $.name to equal "Bob", but it is "Ada"'),
    "one_of": ("{path: $.n, one_of: [1, 2]}", "expected $.n to be one of [1, 2], but it is 5"),
    "each": ("{path: $.rows, each: {path: $.id, lt: 2}}", "expected $.rows[1].id to be less than 2, but it is 2"),
    "any": ("{path: $.tags, any: {equals: c}}", "expected $.tags to have an item that passes, but none of its 2"),
    "contains": ("{path: $.tags, contains: c}", 'expected $.tags to contain "c", but it is ["a", "b"]'),
    "matches": ("{path: $.name, matches: '^B'}", 'expected $.name to match /^B/, but it is "Ada"'),
    "exists": ("{path: $.nam, exists: true}", "expected $.nam to exist, but $ has no 'nam'"),
    "gt": ("{path: $.n, gt: 5}", "expected $.n to be more than 5, but it is 5"),
    "gte": ("{path: $.n, gte: 6}", "expected $.n to be at least 6, but it is 5"),
    "lt": ("{path: $.n, lt: 5}", "expected $.n to be less than 5, but it is 5"),
    "lte": ("{path: $.n, lte: 4}", "expected $.n to be at most 4, but it is 5"),
    "length": ("{path: $.tags, length: 3}", "expected $.tags to have length 3, but its length is 2"),
    "type": ("{path: $.n, type: string}", "expected $.n to be of type string, but it is of type number"),
    "schema": ("{schema: {required: [id]}}", "expected output to satisfy the schema, but id is required"),
    "rule": ("{rule: output.n > 9}", "expected the rule to hold, but output.n > 9 is false"),
    "is_error": ("{is_error: true}", "expected the call to answer with an error, but it succeeded"),
    "max_duration": ("{max_duration: 0.000001ms}", "expected the call to take at most 0ms, but it took"),
    "max_tokens": ("{max_tokens: 3}", "expected the result to fit in 3 tokens, but it is an estimated"),
}


def test_the_failures_below_cover_every_operator():
    from mcp_workbench.collection.format.check_keys import OPERATORS

    assert {*FAILURES, "http_status"} == OPERATORS.keys()


def test_http_status_fails_with_its_message_and_exit_code(http_server):
    collection("steps: [{tool: echo, expect: {http_status: 401}}]", {"url": http_server()})
    result = workbench("run", "test.yaml")
    assert result.returncode == 1
    assert "test.yaml:1: expected the call to get HTTP 401, but it got 200" in result.stdout


@pytest.mark.parametrize(("check", "message"), FAILURES.values(), ids=FAILURES)
def test_each_operator_fails_with_its_message_and_exit_code(check, message):
    collection(f"steps:\n  - tool: echo\n    args: {json.dumps(VALUE)}\n    expect:\n      - {check}")
    result = workbench("run", "test.yaml")
    assert result.returncode == 1
    assert f"test.yaml:5: {message}" in result.stdout
    assert "FAILED  1 failed" in result.stdout


@pytest.mark.parametrize(
    "check",
    [
        "{path: $.n, equals: 5.0}",
        "{path: $.none, equals: null}",
        "{path: $.none, exists: true}",
        "{path: $.gone, exists: false}",
        "{path: '$.rows[?(@.id == 9)]', exists: false}",
        "{path: '$.rows[?(@.id == 2)].id', equals: [2]}",
        "{path: '$.rows[*].id', equals: [1, 2]}",
        "{path: '$.rows[0:1]', length: 1}",
        "{path: '$.rows[-1].id', equals: 2}",
        "{path: $..x, equals: [1]}",
        "{path: '$.tags.`len`', equals: 2}",
        "{path: 'result.content[0].type', equals: text}",
        "{path: error, equals: null}",
        "{path: duration_ms, gt: 0}",
        "{contains: Ada}",
        "{contains: {o: {k: {x: 1}}}}",
        "{path: $.rows, contains: {id: 1}}",
        "{matches: 'A.a'}",
        "{path: $.n, gt: 4, gte: 5, lt: 6, lte: 5}",
        "{path: $.n, gte: 6, lte: 9, not: true}",
        "{path: $.name, length: {gte: 1, lte: 3}}",
        "{path: $.n, type: integer}",
        "{path: $.on, type: number, not: true}",
        "{schema: {properties: {n: {maximum: 5}}}}",
        "{rule: \"output.name.lowerAscii() == 'ada' && output.rows.all(r, r.id > 0)\"}",
        "{path: $.tags, rule: size(value) == 2}",
        "{is_error: false}",
        "{is_error: true, not: true}",
        "{max_duration: 1h, max_tokens: 1000}",
        "{path: $.n, equals: '{{output.n}}'}",
    ],
)
def test_passing_checks(check):
    result = checked(check)
    assert (result.status, result.message) == ("passed", None)
    assert result.checks


@pytest.mark.parametrize(
    "check",
    [
        "{path: $.n, equals: '5'}",
        "{path: $.on, equals: 1}",
        "{path: '$.rows[*].id', equals: [true, 2]}",
        "{path: '$.rows[*].id', contains: true}",
        "{path: $.n, equals: 5, not: true}",
        "{path: $.none, exists: false}",
        "{path: $.name, length: {gte: 1, lt: 3}}",
        "{contains: {o: {k: {x: 2}}}}",
    ],
)
def test_near_misses_fail(check):
    assert checked(check).status == "failed"


@pytest.mark.parametrize("negation", ["", ", not: true"])
@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ("path: $.gone, equals: 1", "has no 'gone'"),
        ("path: '$.gone[*]', length: 0", "has no 'gone'"),
        ("path: '$.n[*]', length: 0", "nothing to look through"),
        ("path: $.name, gt: 1", "needs a number, but it is text"),
        ("path: $.on, gte: 0", "needs a number, but it is a boolean"),
        ("path: $.n, matches: '5'", "needs text"),
        ("path: $.n, contains: 5", "needs text, a list or an object"),
        ("path: $.n, length: 1", "needs text, a list or an object"),
        ("path: $.o, contains: k", "cannot contain text"),
        ("rule: output.gone == 1", "Key not found"),
        ("rule: output.n", "not true or false"),
        ("schema: {$ref: 'http://127.0.0.1:9/s.json'}", "leads nowhere"),
    ],
)
def test_a_check_that_cannot_be_evaluated_never_passes(check, reason, negation):
    result = checked(f"{{{check}{negation}}}")
    assert result.status == "failed"
    assert reason in result.message


@pytest.mark.parametrize(
    ("value", "rule"),
    [({"s": "ok\0hidden"}, "output.s == 'ok'"), ({"n": 2**70}, "!has(output.n)")],
)
def test_values_that_cel_would_mangle_never_pass(value, rule):
    result = checked(f'{{rule: "{rule}"}}', value)
    assert result.status == "failed"
    assert "CEL cannot represent" in result.message


@pytest.mark.parametrize("negation", ["", ", not: true"])
def test_part_of_a_member_is_neither_in_a_list_nor_absent_from_it(negation):
    result = step(f"{{list: tools, expect: {{contains: {{name: echo}}{negation}}}}}")
    assert (result.status, "$[*].name" in result.checks[0].hint) == ("failed", True)


def test_a_pattern_that_takes_exponential_time_is_ended(monkeypatch):
    monkeypatch.setattr("mcp_workbench.engine.assertions.operators.MAX_PATTERN_SECONDS", 0.1)
    result = checked("{path: $.s, matches: '^(a+)+$', not: true}", {"s": "a" * 60 + "!"})
    assert (result.status, "still running" in result.message) == ("failed", True)


def test_a_wrapped_result_gets_a_hint():
    assert "$.result" in checked("{equals: 3}", {"result": 3}).checks[0].hint


def test_big_integers_stay_exact():
    value = {"n": 9007199254740995}
    assert checked("{path: $.n, equals: 9007199254740995}", value).status == "passed"
    assert checked("{path: $.n, equals: 9007199254740996}", value).status == "failed"


def test_all_checks_are_evaluated_and_a_message_comes_first():
    result = checked("[{path: $.n, lt: 1, message: too many}, {path: $.n, gt: 1}, {contains: nope}]")
    assert [check.passed for check in result.checks] == [False, True, False]
    assert result.message.startswith("too many (expected $.n")


@pytest.mark.parametrize(
    ("path", "hint"),
    [
        ("$.rows.0.id", "Write $.rows[0]."),
        ("$.rows.length", "Use the 'length' operator"),
        ("$.nme", "Did you mean 'name'?"),
    ],
)
def test_paths_that_match_nothing_give_a_hint(path, hint):
    assert hint in checked(f"{{path: {path}, equals: 1}}").checks[0].hint


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ('{"a": [1]}', {"a": [1]}),
        ("{'a': (True, None)}", {"a": [True, None]}),
        ("42", 42),
        ("01230", "01230"),
        ("NaN", "NaN"),
        ("1, 2", "1, 2"),
        ("{1, 2}", "{1, 2}"),
        ("plain words", "plain words"),
    ],
)
def test_output_is_the_text_parsed_if_it_can_be(text, output):
    result = step(f"{{tool: reply, args: {{text: {json.dumps(text)}}}}}")
    assert (result.reply.output, result.reply.text) == (output, text)


def test_a_string_without_a_path_is_held_against_the_text():
    assert step("{tool: reply, args: {text: '42'}, expect: [{equals: '42'}, {equals: 42}]}").status == "passed"


def test_a_number_from_a_template_can_be_looked_for_in_text():
    text = "vars: {id: 42}\nsteps:\n  - {tool: reply, args: {text: note 42}, expect: {contains: '{{id}}'}}"
    assert statuses(run(text)) == ["passed"]


def test_a_variable_named_like_a_value_does_not_make_a_check_compare_the_answer_with_itself():
    text = "vars: {text: hello}\nsteps:\n  - {tool: reply, args: {text: bye}, expect: {equals: '{{text}}'}}"
    assert statuses(run(text)) == ["failed"]


TOOL_ERROR = "args: {result: {content: [{type: text, text: boom}], isError: true}}"
RPC_ERROR = "args: {error: {code: -32000, message: boom}}"


@pytest.mark.parametrize("error", [TOOL_ERROR, RPC_ERROR])
def test_an_error_fails_the_step_unless_it_is_expected(error):
    unexpected = step(f"{{tool: reply, {error}, expect: {{contains: boom}}}}")
    assert unexpected.status == "failed"
    assert "boom" in unexpected.message
    assert step(f"{{tool: reply, {error}, expect: [{{is_error: true}}, {{contains: boom}}]}}").status == "passed"


@pytest.mark.parametrize("action", ["tool: crash", "tool: wait, args: {seconds: 60}, timeout: 200ms"])
def test_a_crash_or_a_timeout_never_satisfies_is_error(action):
    assert step(f"{{{action}, expect: {{is_error: true}}}}").status == "error"


@pytest.mark.parametrize("rule", ["!env.exists(name, name == 'HOME')", "env.size() == 0", "steps.size() == 0"])
def test_a_method_of_env_or_steps_sees_all_of_it(rule):
    assert statuses(run(f'steps: [{{id: a, sleep: 0s}}, {{from: a, expect: {{rule: "{rule}"}}}}]')) == [
        "passed",
        "failed",
    ]


@pytest.mark.parametrize(
    ("check", "finding"),
    [
        ({"equals": {"text": "x" * 80, "o": {"n": 2, "m": 0}}}, "but its o.n is 1, not 2"),
        ({"equals": {"text": "x" * 80, "o": {"n": 1}}}, "but it also has o.m"),
        ({"equals": {"text": "y" * 80, "o": {"n": 1, "m": 0}}}, "but its text differs"),
        ({"contains": {"o": {"m": 0}, "ok": True}}, "but it lacks ok"),
    ],
)
def test_values_too_long_to_show_are_told_apart(check, finding):
    assert checked(json.dumps(check), {"text": "x" * 80, "o": {"n": 1, "m": 0}}).message.endswith(finding)


@pytest.mark.parametrize("text", ["Cafe\u0301 list", "Caf\u00e9\u00a0list"])
def test_texts_that_only_look_alike_get_a_hint(text):
    assert "differ in Unicode" in checked("{path: $.t, equals: Caf\u00e9 list}", {"t": text}).checks[0].hint
