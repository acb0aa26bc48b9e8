"""`workbench convert`, and the native keys that its output uses."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator
from support import collection, problems, run, run_file, workbench, write
from support.foreign import verdict

from mcp_workbench.collection.dialects.convert import convert
from mcp_workbench.collection.format.file_keys import json_schema

RONDO = """\
# About the file.
keys:
  # About a key.
  title: "Not # a comment"  # Beside a key.
server: demo
llm: {model: m}

# About the steps.
rondo:
  # About a step.
  - name: Add  # Beside a name.
    tool: add_note
    args:
      title: "{{title}}"
      body: |  # Beside a block.
        # A heading
        Text
      tags:
        - a  # Beside an item.
        - b
    grab: .id
    echo: id  # Beside echo.

  - block:
      # Inside a block.
      - tool: get_note
        args: {id: "{{id}}"}
        expect:
          # About a check.
          contains: heading
          max_duration: 1m
# The end.
"""
NATIVE_RONDO = """\
# About the file.
workbench: 1
server: demo
vars:
  # About a key.
  title: "Not # a comment"  # Beside a key.
defaults: {precheck: required}

# About the steps.
steps:
  # About a step.
  - name: Add  # Beside a name.
    tool: add_note
    args:
      title: "{{title}}"
      body: |  # Beside a block.
        # A heading
        Text
      tags:
        - a  # Beside an item.
        - b
    gjson: .id
    capture: {id: text}  # Beside echo.

  - block:
      # Inside a block.
      - tool: get_note
        args: {id: "{{id}}"}
        gjson: "."
        expect:
          # About a check.
          - contains: heading
          - max_duration: 1m
# The end.
"""
ORCHESTRA = """\
version: 1  # Beside the version.
name: Notes
server:
  transport: stdio
  command: notes  # Beside the command.
defaults: {timeout_ms: 1500, retries: 2}
steps:
  - id: add
    type: tool_call  # Beside a key that goes.
    tool: add_note
    input: {title: Milk}
  # About an assert.
  - id: added
    type: assert
    from: add
    check:
      op: jsonpath_len_gte
      path: $.content
      value: 1  # Beside a value.
"""


def test_comments_stay_with_what_they_describe():
    result = workbench("convert", write("a.yaml", RONDO))
    assert (result.returncode, result.stdout) == (0, NATIVE_RONDO)
    assert result.stderr == "warning: a.yaml:6:1: 'llm' is left out: no step uses a model\n"
    assert verdict(run_file(write("b.yaml", result.stdout))) == "pp"


@pytest.mark.parametrize("text", [RONDO, ORCHESTRA])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_result_fits_the_schema_and_has_every_comment(text, newline):
    Path("a.yaml").write_bytes(text.replace("\n", newline).encode("utf-8-sig"))
    native = convert(Path("a.yaml")).text
    Draft202012Validator(json_schema()).validate(yaml.safe_load(native))
    assert [line for line in text.splitlines() if line.endswith(".") and line[line.rindex("#") :] not in native] == []


def test_what_is_not_carried_over_is_named():
    write("part.yaml", "rondo: [{tool: b}]")
    write("a.snap.json", "{}")
    path = write(
        "a.yaml",
        (
            "# yaml-language-server: $schema=s.json\nx-args: &args {a: 1}\nrondo:\n  - {tool: a, args: "
            "*args}\n  - {resource: r, allow_destructive: true}\n  - motif: part.yaml"
        ),
    )
    conversion = convert(path)
    words = [
        "1:1: the editor's schema",
        "2:1: 'x-args'",
        "4:21: the alias *args",
        "5:19: 'allow_destructive'",
        "6:12: part.yaml is not converted",
        "a.snap.json",
    ]
    assert [word in note for word, note in zip(words, conversion.notes, strict=True)] == [True] * 6
    assert "args: {a: 1}" in conversion.text


def test_out_replaces_a_file_only_with_force():
    write("part.yaml", "rondo: [{tool: echo}]")
    path = collection("rondo: [{motif: part.yaml}]")
    first = workbench("convert", path, "--out", "new/native.yaml")
    assert (first.returncode, first.stdout) == (0, "")
    assert verdict(run_file("new/native.yaml")) == "p"
    before = path.read_text()
    refused = workbench("convert", path, "--out", path)
    assert (refused.returncode, "--force" in refused.stderr, path.read_text()) == (2, True, before)
    assert workbench("convert", path, "--out", path, "--force").returncode == 0
    assert path.read_text().startswith("workbench: 1\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [("steps: [{tool: a}]", "already a native collection"), ("rondo:\n  - tol: a", "a.yaml:2:5"), ("", "is empty")],
)
def test_refusals(text, words):
    result = workbench("convert", write("a.yaml", text), "--out", "b.yaml")
    assert (result.returncode, result.stdout, Path("b.yaml").exists()) == (2, "", False)
    assert words in result.stderr


def test_the_keys_work_in_a_file_that_never_was_foreign():
    result = run("""
        steps:
          - {tool: echo, args: {a: [{b: 1}], c: "{{env.NOT_SET?}}"}, select: $.a, expect: {equals: [{b: 1}]}, id: first}
          - {from: first, gjson: "#.b", expect: {equals: "[1]"}}
          - {from: first, select: $.nothing, expect: {contains: b}}
          - {tool: reply, args: {text: " a "}, expect: [{equals: a, trim: true}]}
          - {tool: reply, args: {text: " a "}, expect: [{equals: a}]}
          - {tool: count, args: {fail_below: 9}, allow_error: tool, expect: {is_error: false}}
          - {tool: typed, args: {count: many}, precheck: required}
    """)
    assert verdict(result) == "ppfpffp"


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("{tool: a, args: {a: '{{name?}}'}}", "only {{env.NAME?}}"),
        ("{tool: a, expect: {contains: a, trim: true}}", "goes with 'equals'"),
        ("{tool: a, precheck: 1}", "not valid for 'precheck'"),
        ("{tool: a, select: id}", "does not start with $"),
    ],
)
def test_their_mistakes(step, words):
    [problem] = problems(f"steps: [{step}]")
    assert words in problem.message


def test_a_native_run_loads_no_reader():
    path = collection("steps: [{tool: echo}]")
    command = [sys.executable, "-X", "importtime", "-m", "mcp_workbench", "run", path]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "dialects.detect" in imported
    assert [
        name for name in ("translation", "orchestra", "ocarina", "gjson", "baseline_writer") if name in imported
    ] == []
