"""Reading collections: YAML as the format defines it, and a positioned problem for every mistake."""

import codecs
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import problems, write
from support.strategies import json_values

from mcp_workbench.collection.loader import load
from mcp_workbench.collection.templates import escape, fill
from mcp_workbench.core.durations import parse_duration
from mcp_workbench.core.jsonvalue import json_equal
from mcp_workbench.yamlio.reader import read_yaml
from mcp_workbench.yamlio.source import Source
from mcp_workbench.yamlio.writer import to_yaml


def read(text):
    return read_yaml(Source("t.yaml", text)).value


@pytest.mark.parametrize("text", ["no", "on", "12:30", "2030-01-02", "01230", "1_000", "1.2.3"])
def test_what_older_yaml_would_convert_stays_text(text):
    assert read(f"v: {text}") == {"v": text}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("true", True),
        ("~", None),
        ("1e3", 1000.0),
        ("-0.5", -0.5),
        ("9007199254740995", 9007199254740995),
        ("!!str 5", "5"),
    ],
)
def test_scalars(text, value):
    assert repr(read(f"v: {text}")["v"]) == repr(value)


def test_anchors_merges_and_text_as_it_was_spelled():
    path = write(
        "t.yaml",
        """
        x-common: &common {tool: echo, timeout: 1m30s}
        server: {command: x, args: [--version, 1.10, true], env: {PORT: 8080}}
        steps: [{<<: *common, tool: other}]
        """,
    )
    loaded = load(path).valid()
    assert (loaded.steps[0].target, loaded.steps[0].timeout) == ("other", 90)
    assert loaded.servers["default"].settings == {
        "command": "x",
        "args": ["--version", "1.10", "true"],
        "env": {"PORT": "8080"},
    }


@pytest.mark.parametrize(("text", "seconds"), [("250ms", 0.25), ("1.5s", 1.5), ("1m30s", 90), ("1h", 3600), (0, 0)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "place", "message", "hint"),
    [
        ("steps:\n  - tool: a\n    expcet: {}", (3, 5), "unknown key 'expcet'", "Did you mean 'expect'?"),
        ("steps:\n  - tool: a\n    tool: b", (3, 5), "duplicate key 'tool'", "line 2"),
        ("steps:\n  - tool: a\n    timeout: 5", (3, 14), "has no unit", "5s or 5ms"),
        ("steps:\n  - tool: a\n    ignore_errors: yes", (3, 20), "must be true or false", "yes and no are text"),
        ("steps:\n  - name: a", (2, 5), "no action", "tool"),
        ("steps:\n  - tool: a\n    resource: b", (3, 5), "one action", "new step"),
        ("steps:\n  - sleep: 1s\n    args: {}", (3, 5), "does not apply", "tool, prompt"),
        ("steps:\n  - list: tool", (2, 11), "not valid for 'list'", "'tools'"),
        ("steps:\n  - tool: a\n    expect: {path: $.a}", (3, 13), "no operator", "equals"),
        ("steps:\n  - tool: a\n    expect: {path: a, equals: 1}", (3, 20), "does not start with $", "$.a"),
        ("steps:\n  - tool: a\n    expect: {path: '$.a[', equals: 1}", (3, 20), "not valid JSONPath", "brackets"),
        ("steps:\n  - tool: a\n    expect: {matches: '('}", (3, 23), "invalid regular expression", "backslash"),
        ("steps:\n  - tool: a\n    expect: {rule: 'output >'}", (3, 20), "invalid CEL", "=="),
        ("steps:\n  - tool: a\n    expect: {rule: len(output) > 1}", (3, 20), "no function 'len'", "size(x)"),
        ("steps:\n  - tool: a\n    expect: {rule: outpt.a > 1}", (3, 20), "'outpt' is not set", "output"),
        ("steps:\n  - tool: a\n    expect: {schema: {type: text}}", (3, 22), "not valid JSON Schema", "keyword"),
        ("steps:\n  - tool: a\n    server: other", (3, 13), "no server 'other'", "default"),
        ("steps:\n  - {tool: a, id: x}\n  - {tool: a, id: x}", (3, 19), "duplicate id", "line 2"),
        ("steps:\n  - from: x\n  - {tool: a, id: x}", (2, 11), "no earlier step", "line 3"),
        ("steps:\n  - resource: '{{n}}'\n  - {tool: a, capture: {n: $}}", (2, 15), "'n' is not set", "line 3"),
        ("steps:\n  - {tool: a, id: x}\n  - resource: '{{steps.x.id}}'", (3, 15), "no value 'id'", "steps.x.output.id"),
        ("steps:\n  - resource: '{{a | upper}}'", (2, 15), "is not a template", "\\{{"),
        ("vars: {a: '{{b}}', b: 1}\nsteps: [{tool: a}]", (1, 11), "'b' is not set", "Move it up"),
        ("vars: {a: 1}\nsteps:\n  - resource: {{a}}", (3, 15), "must be quoted", '"{{name}}"'),
        ("steps:\n  - resource: {{a}}/b", (2, 15), "must be quoted", '"{{name}}"'),
        ("steps:\n\t- tool: a", (2, 1), "tab", "spaces"),
        ('steps:\n  - tool: "a\\d"', (2, 13), "unknown escape", "single quotes"),
        ('steps:\n  - tool: "a\\ud83d\\ude00"', (2, 15), "JSON's pair of escapes", "\\U0001F600"),
        ("vars: {a: .nan}\nsteps: [{tool: a}]", (1, 11), "not a number that JSON can hold", "Quote"),
        ("vars: &a {b: *a}", (1, 14), "has no anchor", "outside this value"),
        ("vars: " + "[" * 200 + "]" * 200, (1, 106), "nested more than", "Flatten"),
        ("vars: " + "[" * 5000, (1, 1006), "nested more than", "Flatten"),
        ("name: a\x07", (1, 8), "U+0007", "Remove"),
        ("name: a\n---\nname: b", (3, 1), "more than one document", "split"),
        ("workbench: 2", (1, 12), "format 2", "Upgrade"),
    ],
)
def test_a_mistake_is_reported_once_with_its_place_and_its_fix(text, place, message, hint):
    (problem,) = problems(text)
    assert (problem.position.line, problem.position.column, problem.severity) == (*place, "error")
    assert message in problem.message
    assert hint in problem.hint


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({}, "needs 'command' or 'url'"),
        ({"url": "localhost:80"}, "must start with http"),
        ({"command": "x", "headers": {}}, "does not apply"),
        ({"command": "x", "transport": "sse"}, "does not fit"),
        ({"url": "http://h", "auth": {"type": "bearer"}}, "needs 'token'"),
        ({"url": "http://h", "protocol": "2020-01-01"}, "not valid for 'protocol'"),
    ],
)
def test_mistakes_in_a_server(server, message):
    import json

    (problem,) = problems(f"server: {json.dumps(server)}\nsteps: [{{tool: a}}]", False)
    assert message in problem.message


def test_aliases_cannot_expand_without_limit():
    lines = ["x-0: &a0 [x, x, x, x, x, x, x, x, x]"] + [
        f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)
    ]
    assert "aliases expand" in problems("\n".join(lines))[0].message


@pytest.mark.parametrize(
    ("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (b"", "utf-16-be")]
)
def test_encodings_and_line_ends_do_not_move_positions(mark, encoding):
    Path("t.yaml").write_bytes(mark + "nme: é\r\nsteps:\r\n  - tol: é\r\n".encode(encoding))
    assert [(problem.position.line, problem.position.column) for problem in load(Path("t.yaml")).problems] == [
        (1, 1),
        (3, 5),
    ]


@given(json_values)
def test_what_is_written_reads_back_the_same(value):
    assert json_equal(read(to_yaml({"value": value, "steps": [value]})), {"value": value, "steps": [value]})


@given(json_values | st.text("{}\\a "))
def test_escaped_text_is_never_a_template(value):
    assert json_equal(fill(escape(value), pytest.fail), value)


WORDS = (
    "steps tool args expect vars server block parallel id needs loop set from include retry path equals rule matches"
)
FRAGMENTS = [
    *(f"{word}: " for word in WORDS.split()),
    "\n",
    "\n  ",
    "\n  - ",
    "- ",
    "{",
    "}",
    "[",
    "]",
    ", ",
    "'{{a}}'",
    "&a ",
    "*a",
    "1",
    "x",
    "$.a",
    "null",
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join) | st.text())
def test_any_text_gives_a_collection_or_positioned_problems(text):
    loaded = load(Path("t.yaml"), text)
    assert loaded.collection or loaded.problems
    assert all(problem.position for problem in loaded.problems)
