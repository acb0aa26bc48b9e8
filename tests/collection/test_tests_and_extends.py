"""Reading `tests` and `extends`, and what is wrong with them."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from support import collection, problems, run_file, run_options, scripted, write

from mcp_workbench.collection.discovery import find_collections
from mcp_workbench.collection.loader import load
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.validation import live_problems
from mcp_workbench.engine.watch import what_to_watch

ONE = "tests: [{name: t, steps: [{sleep: 0}]}]"


@pytest.mark.parametrize(
    ("text", "line", "message", "hint"),
    [
        (f"{ONE}\nsteps: [{{sleep: 0}}]", 2, "'steps' or 'tests', not both", "before_each"),
        ("tests:\n  - steps: [{sleep: 0}]", 2, "a test needs 'name'", "Add 'name'"),
        ("tests:\n  - name: t\n    steps: []", 3, "'steps' is empty", "Add an item"),
        ("tests:\n  - name: t\n    tool: echo", 3, "unknown key 'tool'", "under the test's 'steps'"),
        ("tests:\n  - name: t\n    skip: false\n    steps: [{sleep: 0}]", 3, "takes a reason", "Remove the key"),
        ("tests:\n  - {name: t, steps: [{sleep: 0}]}\n  - {name: t, steps: [{sleep: 0}]}", 3, "duplicate", "line 2"),
        ("isolation: test\nbefore_all: [{tool: add_note}]\n" + ONE, 2, "starts its own server", "before_each"),
        ("tests: []", 1, "has no tests", "Add some"),
        (f"{ONE}\nisolation: tests", 2, "not valid for 'isolation'", "Did you mean 'test'?"),
        (f"{ONE}\nsetup: []", 2, "unknown key 'setup'", "before_each"),
        (f"{ONE}\nreturn: x\nvars: {{x: 1}}", 2, "returns nothing", "Remove 'return'"),
        (f"{ONE}\nextends: none.yaml", 2, "none.yaml does not exist", ""),
        (f"{ONE}\nextends: test.yaml", 2, "cycle: test.yaml → test.yaml", "Remove one"),
        (f"{ONE}\nextends: '{{{{x}}}}'", 2, "cannot be a template", "Write the path"),
        (f"{ONE}\nextends: [a, b]", 2, "must be text", ""),
        ("steps:\n  - include: other.yaml", 2, "has 'tests'", "a file of their own"),
        (
            "tests:\n  - {name: a, steps: [{set: {n: '1'}}]}\n  - {name: b, steps: [{set: {m: n}}]}",
            3,
            "'n' is not set",
            "nothing passes from one test to another",
        ),
        (
            "tests:\n  - {name: a, steps: [{id: s, tool: echo}]}\n  - {name: b, steps: [{from: s}]}",
            3,
            "no earlier step has the id 's'",
            "nothing passes from one test to another",
        ),
        (f"{ONE}\nbefore_each: [{{set: {{n: '1'}}}}]\nafter_all: [{{set: {{m: n}}}}]", 3, "'n' is not", "before_all"),
        (
            "before_all: [{set: {all: '[1]'}}]\ntests:\n  - {name: t, loop: '{{all}}', steps: [{sleep: 0}]}",
            3,
            "filled before any step runs",
            "Put the value in 'vars'",
        ),
        ("tests:\n  - {name: 't {{itme}}', loop: [1], steps: [{sleep: 0}]}", 2, "'itme' is not set", "'item'"),
        ("vars: {n: 1}\ntests:\n  - {name: t, loop: '{{n}}', steps: [{sleep: 0}]}", 3, "needs a list", "a list"),
        ("tests:\n  - {name: t, when: 'a ==', steps: [{sleep: 0}]}", 2, "", ""),
    ],
)
def test_a_mistake_is_found_with_its_line_and_a_fix(text, line, message, hint):
    write("other.yaml", ONE)
    found = [problem for problem in problems(text) if message in problem.message and hint in (problem.hint or "")]
    assert line in [problem.position.line for problem in found], problems(text)


def test_a_shared_server_cannot_wait_for_what_each_test_captures():
    text = "before_each: [{set: {token: \"'t'\"}}]\ntests: [{name: t, steps: [{tool: echo}]}]"
    server = scripted(env={"TOKEN": "{{token}}"})
    assert "isolation: test" in problems(text, server)[0].hint
    assert problems(f"isolation: test\n{text}", server) == []


def test_a_server_is_not_held_to_tests_that_are_skipped_or_expected_to_fail():
    text = """
        tests:
          - {name: a, skip: not built yet, steps: [{tool: missing_a}]}
          - {name: b, expected_failure: bug 7, steps: [{tool: missing_b}]}
          - {name: c, steps: [{tool: missing_c}]}
    """
    found, _ = asyncio.run(live_problems(load(collection(text)).valid(), run_options(), Masker()))
    assert [problem.message for problem in found] == ["the server has no tool 'missing_c'"]


def test_the_nearer_file_wins():
    write(
        "top.yaml",
        """
        servers: {admin: one, viewer: two}
        vars: {a: top, b: top}
        environments: {ci: {a: top, b: top}}
        secrets: [a]
        defaults: {timeout: 1s, delay: 1s, precheck: false}
        isolation: test
        before_all: [{tool: top}]
        before_each: [{tool: top}]
        after_each: [{tool: top}]
        """,
    )
    write("middle.yaml", "extends: top.yaml\nservers: {extra: three}\nafter_each: []\ndefaults: {delay: 0s}")
    text = "extends: ../middle.yaml\nserver: own\nvars: {b: own}\nenvironments: {ci: {b: own}}\nsecrets: [b]\n"
    file = load(write("sub/a.yaml", f"{text}before_each: [{{tool: own}}]\n{ONE}")).valid()
    assert [(key, spec.settings) for key, spec in file.servers.items()] == [
        ("admin", "own"),
        ("viewer", "two"),
        ("extra", "three"),
    ]
    assert file.vars == file.environments["ci"] == {"a": "top", "b": "own"}
    assert set(file.secrets) == {"a", "b"}
    assert (file.defaults.timeout, file.defaults.delay) == (1, 0)
    assert file.isolation == "test"
    assert {name: [step.target for step in steps] for name, steps in file.fixtures.items()} == {
        "before_all": ["top"],
        "before_each": ["own"],
        "after_each": [],
    }
    assert file.fixtures["before_each"][0].precheck is False


def test_paths_start_at_the_file_that_wrote_them():
    write("part.yaml", "steps: [{sleep: 0}]")
    write(
        "base.yaml",
        f"""
        server: {json.dumps(scripted(env={"HERE": "{{$dir}}"}))}
        vars: {{far: "{{{{$dir}}}}", label: "{{{{near}}}}"}}
        before_each: [{{include: part.yaml}}, {{exec: {json.dumps([sys.executable, "-c", "import os; print(os.getcwd())"])}}}]
        """,
    )
    text = "extends: ../base.yaml\nvars: {near: '{{$dir}}'}\ntests: [{name: t, steps: [{tool: env, args: {v: ['{{far}}', '{{label}}']}}]}]"
    _, program, call = run_file(write("sub/a.yaml", text)).steps
    top = str(Path.cwd())
    assert (program.file, program.reply.text.strip()) == ("base.yaml", top)
    assert call.request.args == {"v": [top, str(Path("sub").absolute())]}
    assert call.reply.output["cwd"] == top
    assert call.reply.output["env"]["HERE"] == top


def test_a_mistake_in_an_extended_file_is_told_at_its_own_line():
    write("base.yaml", "name: base\nvars: {a: '{{nope}}'}")
    (problem,) = problems(f"extends: base.yaml\n{ONE}")
    assert (problem.position.file, problem.position.line) == ("base.yaml", 2)


def test_a_file_that_others_extend_is_watched_and_not_run():
    base = write("base.mcp.yaml", "server: demo\nbefore_each: [{tool: echo}]")
    child = write("child.yaml", f"extends: base.mcp.yaml\n{ONE}")
    assert find_collections([Path()]) == find_collections([base, child]) == [child]
    assert base.resolve() in what_to_watch([child], run_options()).files


def test_the_files_of_a_cycle_do_not_hide_each_other():
    files = [write(f"{own}.yaml", f"extends: {other}.yaml\n{ONE}") for own, other in ("ab", "ba")]
    assert find_collections([Path()]) == files


@pytest.mark.parametrize(
    ("text", "is_ours"),
    [
        (ONE, True),
        ("extends: base.yaml\ntests:\n  - name: t\n    steps:\n      - toll: x", True),
        ("extends: base.yaml\ntest:\n  - name: t\n    steps:\n      - tool: x", True),
        ("extends: default\nrules: {line-length: disable}", False),
        ("tests: [B101, B102]", False),
        ("stages: [test]\ntests:\n  script: [make test]", False),
    ],
)
def test_other_tools_files_with_the_same_keys_are_left_alone(text, is_ours):
    write("some.yaml", text)
    assert bool(find_collections([Path()])) == is_ours
