"""Ocarina rondos: every key, passing and failing, before and after `convert`."""

import json
import os
from pathlib import Path

import pytest
from support import collection, problems, run_file, scripted, scripted_line, workbench, write
from support.foreign import converted, run_both, verdict

from mcp_workbench.collection.dialects.detect import dialect_of
from mcp_workbench.collection.discovery import find_collections
from mcp_workbench.collection.loader import load
from mcp_workbench.engine.selection import Selection

PASS, FAIL = "{tool: echo}", "{tool: reply, args: {text: a}, expect: {equals: b}}"
ERROR = "tool: reply, args: {result: {content: [{type: text, text: nope}], isError: true}}"


def rondo(*steps, top="", server=None, name="test.yaml"):
    return collection(f"{top}\nrondo:\n" + "".join(f"  - {step}\n" for step in steps), server, name)


def says(text):
    return f"tool: reply, args: {{text: {json.dumps(text)}}}"


def structured(value):
    return (
        "tool: reply, args: "
        f"{{result: {json.dumps({'content': [{'type': 'text', 'text': 'prose'}], 'structuredContent': value})}}}"
    )


@pytest.mark.parametrize(
    ("call", "passing", "failing"),
    [
        (says("hello"), "contains: ell", "contains: all"),
        (says("room 101"), "contains: 101", "contains: 102"),
        (says("hello"), "matches: ^h.*o$", "matches: ^e"),
        (says(" hello\n"), 'equals: "hello  "', "equals: hell"),
        (says("1.10"), "equals: 1.10", "equals: 1.1"),
        (says(""), "equals: ''", "equals: x"),
        (says("hello"), "is_error: false", "is_error: true"),
        (ERROR, "is_error: true, contains: nope", "is_error: false"),
        ("tool: wait, args: {seconds: 0.02}", "max_duration: 1m", "max_duration: 1ms"),
        (says('{"n": 2}'), "rule: output.n == 2", "rule: output.n == 3"),
        (says("[1]"), "rule: size(output) == 1", "rule: size(output) == 3"),
        (says("12"), "rule: output == '12'", "rule: output == 12"),
        (structured({"a": [1, "é"]}), """equals: '{"a":[1,"é"]}'""", "contains: prose"),
        (structured({"result": '{"a": 1}'}), """equals: '{"a": 1}', rule: output.a == 1""", "contains: result"),
        (structured({"result": "hi"}), "equals: hi", "contains: result"),
        (structured({"result": 5}), """equals: '{"result":5}'""", "equals: 5"),
        (structured({"result": '{"a": 1}'}) + ", grab: .a", "equals: 1", "equals: 2"),
        (structured({"result": "hi"}) + ", grab: .result", "equals: hi", "equals: ho"),
        (says('[{"sha": "abc"}, {"sha": "def"}]') + ", grab: .0.sha", "equals: abc", "contains: def"),
        (says("[{'ok': True}]") + ", grab: '#.ok'", "equals: '[true]', rule: 'output[0]'", "contains: ok"),
        ("resource: 'test://1'", "equals: read test://1", "equals: read test://2"),
        ("list_resources: true", """equals: '["test://0","test://1","test://2"]'""", "contains: name"),
        ("list_resources: null, grab: .1", "equals: 'test://1'", "equals: 'test://0'"),
    ],
)
def test_expect(call, passing, failing):
    assert verdict(run_both(rondo(f"{{{call}, expect: {{{passing}}}}}", f"{{{call}, expect: {{{failing}}}}}"))) == "pf"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([f"{{{ERROR}}}", f"{{{ERROR}, ignore_errors: true}}"], "fF"),
        (
            [f"{{{says('{}')}, grab: .a, echo: a}}", "{tool: echo, args: {a: '{{a}}'}}", f"{{{says('x')}, grab: a}}"],
            "fsf",
        ),
        (
            [
                f"{{{says('5')}, echo: a, register: b}}",
                "{tool: echo, when: a == '5' && b == a}",
                "{tool: echo, when: a == '6'}",
            ],
            "pps",
        ),
        ([f"{{{says('5')}}}", "{tool: echo, when: output == '5'}"], "pp"),
        (
            [
                f"{{{says('5')}, echo: result}}",
                "{tool: echo, args: {n: '{{result}}'}, expect: {rule: output.n == result}}",
            ],
            "pp",
        ),
        (
            [
                "{set: {b: a + 'y', a: \"'x'\"}}",
                f"{{{says('xy')}, expect: {{equals: '{{{{b}}}}'}}}}",
                "{set: {c: 1 / 0}}",
            ],
            "ppe",
        ),
        ([f"{{{says('2')}, loop: '[1, 2, true]', expect: {{equals: '{{{{item}}}}'}}}}"], "fpf"),
        (
            ["{list_resources: true, echo: all}", "{resource: '{{item}}', loop: '{{all}}', expect: {contains: '1'}}"],
            "pfpf",
        ),
        (["{sleep: 1ms, server: unused, name: Nap}"], "p"),
        ([f"{{block: [{FAIL}, {PASS}], rescue: [{PASS}], always: [{PASS}]}}"], "Fspp"),
        ([f"{{block: [{FAIL}], rescue: [{FAIL}], always: [{PASS}]}}"], "ffp"),
        ([f"{{block: [{PASS}], rescue: [{PASS}], always: [{FAIL}]}}"], "psf"),
        (["{tool: wait, args: {seconds: 0.05, steps: 400}, timeout: 1s}", "{tool: echo, timeout: 1m}"], "ep"),
    ],
)
def test_steps(steps, expected):
    result = run_both(rondo(*steps))
    assert (verdict(result), result.problems) == (expected, [])


def test_only_an_unknown_tool_or_a_missing_argument_fails_before_sending():
    path = rondo("{tool: typed, args: {count: many}}", "{tool: typed, args: null}", "{tool: nonesuch}")
    result = run_both(path)
    assert (verdict(result), [step.request.sent for step in result.steps]) == ("pff", [True, False, False])
    found = json.loads(workbench("validate", "--live", path, "-o", "json").stdout)["problems"]
    assert [(item["line"], item["severity"]) for item in found] == [(2, "warning"), (3, "error"), (4, "error")]


@pytest.mark.parametrize(
    ("keys", "expected", "attempts"),
    [
        ("args: {fail_below: 3}, retry: {retries: 2, delay: 1ms}", "p", 3),
        ("args: {fail_below: 3}, retry: {retries: 1, delay: 1ms}", "f", 2),
        ("args: {fail_below: 3}, retry: {delay: 1ms}", "f", 1),
        ("grab: n, expect: {equals: 2}, retry: {retries: 2, delay: 1ms}", "f", 1),
        ("retry: {until: output.n == 4, delay: 1ms}", "p", 4),
        ("retry: {until: output.n == 5, delay: 1ms}", "f", 4),
        ("grab: n, retry: {until: output == '2', retries: 9, delay: 1ms}", "p", 2),
        ("grab: m, retry: {until: output != '', retries: 1, delay: 1ms}", "f", 2),
    ],
)
def test_retry(keys, expected, attempts):
    result = run_both(rondo(f"{{tool: count, {keys}}}"))
    assert (verdict(result), result.steps[0].timing.attempts) == (expected, attempts)


def test_a_retry_waits_five_seconds_by_default():
    path = rondo("{tool: count, retry: {retries: 1}}")
    assert [load(file).valid().steps[0].retry.delay for file in (path, converted(path))] == [5, 5]


def test_keys_are_text_and_an_unset_variable_is_empty(monkeypatch):
    monkeypatch.setenv("SET", "yes")
    top = "keys: {zip: 1.50, count: 7, none: null, from_env: '<{{env.NOT_SET}}{{env.SET}}>'}"
    args = (
        "{zip: '{{zip}}', count: '{{count}}', a: '{{none}}', b: '{{from_env}}', c: '{{ 1 + 1 }}', d: 'D:\\{{count}}'}"
    )
    path = rondo(
        f"{{tool: typed, args: {args}, expect: {{rule: count == '7', message: 'not {{{{count}}}}'}}}}", top=top
    )
    [step] = run_both(path).steps
    assert step.status == "passed"
    assert step.request.args == {"zip": "1.50", "count": 7, "a": "", "b": "<yes>", "c": "{{ 1 + 1 }}", "d": "D:\\7"}
    assert run_both(path, variables={"count": "8"}).steps[0].message.startswith("not 8 ")


def test_grab_takes_templates():
    path = rondo(f"""{{{says('[{"k": "a", "v": 1}]')}, grab: '#(k=="{{{{k}}}}").v'}}""", top="keys: {k: a}")
    assert [verdict(run_both(path, variables=given)) for given in ({}, {"k": "b"})] == ["p", "f"]


def test_labels_params_and_llm():
    top = (
        "name: Mine\ndescription: It greets\nllm: [{model: m}]\nreturn: who\nparams: "
        "[{name: who, default: 5}, {name: extra}]"
    )
    path = rondo("{tool: reply, args: {text: '{{who}}{{extra}}'}, expect: {rule: who == output}}", top=top)
    assert [verdict(run_both(path, variables=given)) for given in ({}, {"extra": "!"})] == ["p", "f"]
    for file in map(load, (path, converted(path))):
        assert (file.valid().name, file.valid().description, file.valid().returns) == ("Mine", "It greets", "who")
    path = rondo(PASS, top="params: [{name: who, type: string, description: Who, required: true}]")
    assert [run_file(file).exit_code for file in (path, converted(path))] == [2, 2]


def test_tags_and_allow_destructive():
    path = rondo("{tool: count, tags: [a], allow_destructive: true}", "{tool: count, tags: [b]}")
    assert verdict(run_both(path, safe=True)) == "pe"
    assert verdict(run_both(path, selection=Selection(tags={"b"}))) == "sp"


@pytest.mark.parametrize("key", ["rondo", "tasks", "steps"])
def test_each_name_for_the_steps(key):
    assert verdict(run_both(collection(f"keys: {{}}\n{key}: [{PASS}, {FAIL}]"))) == "pf"


def test_a_motif_sees_its_keys_overlaid_by_with():
    write(
        "parts/greet.yaml",
        (
            "keys: {a: 1, b: 2}\nreturn: said\nrondo:\n  - {tool: reply, args: {text: "
            "'{{a}}{{b}}'}, echo: said, expect: {equals: 13}}"
        ),
    )
    steps = (
        "{motif: parts/greet.yaml, with: {b: 3}, echo: got}",
        "{tool: echo, when: got == '13'}",
        "{motif: parts/greet.yaml}",
    )
    result = run_both(rondo(*steps, top="keys: {a: 9}"))
    assert verdict(result) == "pppf"
    assert result.steps[-1].location == "parts/greet.yaml:4"


def test_a_motif_that_looks_native_is_still_a_rondo():
    write("part.yaml", f"steps:\n  - {{{says(' a ')}, expect: {{equals: a}}}}")
    path = rondo("{motif: part.yaml}")
    assert verdict(run_file(path)) == "p"
    assert find_collections([Path()]) == [path]
    assert "rename its 'steps' to 'rondo'" in workbench("convert", path).stderr


def test_servers(http_server):
    write(".mcp.json", json.dumps({"mcpServers": {"listed": scripted(env={"WHO": "listed"})}}))
    servers = {
        "own": scripted(env={"WHO": "own{{env.NOT_SET}}"}),
        "line": scripted_line(),
        "named": "listed",
        "mapped": {"name": "listed"},
        "web": {"url": http_server("--require-header", "X-Key", "right"), "headers": {"X-Key": "{{key}}"}},
    }
    steps = [
        f"{{tool: env, grab: cwd, server: {name}, expect: {{equals: {os.getcwd()}}}}}"
        for name in ("own", "line", "named")
    ]
    steps += [
        "{tool: env, grab: env.WHO, expect: {equals: own}}",
        "{tool: env, server: mapped, grab: env.WHO, expect: {equals: own}}",
        "{list_resources: web}",
    ]
    path = rondo(
        *steps, top=f"keys: {{key: right}}\nservers: {json.dumps(servers)}", server=False, name="suite/test.yaml"
    )
    assert verdict(run_both(path)) == "ppppfp"
    assert verdict(run_both(path, variables={"key": "wrong"})) == "ppppfe"


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("- tool: a\n  grabb: x", (3, 3), "Did you mean 'grab'?"),
        ("- tool: a\n  capture: {a: $}", (3, 3), "read as an Ocarina rondo"),
        ("- tool: a\n  grab: items|@reverse", (3, 9), "pipes (|) are not supported"),
        ("- tool: a\n  args:\n    a: '{{nope}}'", (4, 8), "Add it to 'keys'"),
        ("- tool: a\n  expect:\n    contains: a\n    matches: '('", (5, 14), "regular expression"),
        ("- tool: a\n  expect:\n    rule: output ==", (4, 11), "invalid CEL"),
        ("- tool: a\n  expect:\n    - contains: a", (4, 5), "must be a mapping"),
        ("- tool: a\n  retry:\n    delay: 5", (4, 12), "has no unit"),
        ("- tool: a\n  retry:\n    until: nope", (4, 12), "'nope' is not set"),
        ("- tool: a\n  loop: a, b", (3, 9), "JSON array"),
        ("- tool: a\n  echo: two words", (3, 9), "not valid for 'echo'"),
        ("- tool: a\n  server: b", (3, 11), "no server 'b'"),
        ("- tool: a\n  resource: b", (3, 3), "one action"),
        ("- tool: [a]\n  echo: b\n- tool: '{{b}}'", (2, 9), "must be text"),
        ("- tool:\xa0a\n  echo: b", (2, 8), "non-breaking space"),
        ("- tool: a\n```", (3, 1), "Markdown fence"),
        ("- name: a", (2, 3), "no action"),
        ("- sleep: 1s\n  echo: a", (3, 3), "'echo' does not apply to a 'sleep' step"),
        ("- set:\n    b: '1'\n    a: b", (4, 8), "has not run by then"),
        ("- motif: nowhere.yaml", (2, 10), "does not exist"),
        ("- motif: test.yaml", (2, 10), "cycle"),
        ("- block:\n    - tool: a\n      timeout: soon", (4, 16), "not a duration"),
        ("- tool: a\nkeys:\n  a: [1]", (4, 6), "must be text"),
        ("- tool: a\ntasks: []", (3, 1), "one list of steps"),
    ],
)
def test_a_mistake_is_reported_once_at_its_own_line(text, place, words):
    [problem] = problems(f"rondo:\n{text}")
    assert (problem.position.line, problem.position.column) == place
    assert words in f"{problem.message} {problem.hint}"


@pytest.mark.parametrize(
    ("data", "dialect"),
    [
        ({"version": 1, "keys": {}}, "Orchestra"),
        ({"tasks": []}, "Ocarina"),
        ({"steps": [3, {"block": [{"always": [{"echo": "a"}]}]}]}, "Ocarina"),
        ({"steps": [{"tool": "a", "args": {"echo": "a"}}]}, None),
        ({"workbench": 1, "version": 1, "rondo": []}, None),
        (["version"], None),
    ],
)
def test_detection(data, dialect):
    assert dialect_of(data) == dialect


def test_a_folder_holds_rondos_and_other_tools_tasks():
    write("Taskfile.yml", "version: '3'\ntasks:\n  build:\n    set: [errexit]\n    cmds: [make]")
    write("chores.yaml", "tasks:\n  - block: [sweep]")
    write("compose.yaml", "version: '3'\nservices: {}")
    expected = [
        write("a.yaml", "rondo: ["),
        write("b.yaml", "tasks:\n  - tool: a"),
        write("c.yaml", "version: 1\nenv: {}\nserver: {}\nstep:\n  - tool: a"),
    ]
    assert find_collections([Path()]) == expected


@pytest.mark.slow
def test_every_command_takes_the_file():
    path = rondo("{tool: reply, args: {text: '{{a}}'}, echo: b}", top="keys: {a: 1}")
    assert workbench("run", ".").returncode == workbench("run", "--dry-run", path).returncode == 0
    assert workbench("validate", "--live", "--strict", path).returncode == 0
    assert json.loads(workbench("inspect", path, "-o", "json").stdout)["serverInfo"]["name"] == "scripted"
    assert "from-call" in workbench("call", path, "reply", "text=from-call").stdout
