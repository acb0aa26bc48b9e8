"""Which servers are started before their turn."""

import asyncio
import json
from pathlib import Path

import psutil
import pytest
from support import assert_passed, collection, problems, run_options
from support.keeping import keeper, pids

from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.events import StepFinished
from mcp_workbench.engine.suite import Suite

STEPS = "steps: [{tool: look}, {tool: look}]"
TESTS = f"isolation: test\ntests: [{{name: a, {STEPS}}}, {{name: b, {STEPS}}}]"


def most_at_once(word="keeper.py", **options):
    """Run the folder, and count the servers after each step."""
    counts = []

    def is_server(process):
        try:
            return any(word in argument for argument in process.cmdline())
        except psutil.Error:
            return False

    def count(event):
        if isinstance(event, StepFinished):
            counts.append(sum(map(is_server, psutil.Process().children())))

    report = asyncio.run(Suite([Path()], run_options(**options), count, Masker()).execute())
    for result in report.runs:
        assert_passed(result)
    assert not any(map(is_server, psutil.Process().children()))
    return max(counts)


def two_files(server, first=STEPS, second=STEPS):
    collection(first, server, "a.yaml")
    collection(second, server, "b.yaml")


@pytest.mark.parametrize(
    ("arguments", "keys", "expected"),
    [
        ([], {}, 1),
        (["{{$tmp}}"], {}, 1),
        ([], {"start_early": True}, 2),
        (["{{$tmp}}"], {"start_early": True}, 2),
        (["{{$uuid}}"], {"start_early": True}, 1),
        ([], {"start_early": True, "connect_timeout": "9s"}, 1),
    ],
)
def test_a_file_of_steps_gets_an_early_start_only_if_it_asks(arguments, keys, expected):
    two_files(keeper(*arguments, **keys))
    assert most_at_once() == expected
    assert sorted(pids("started")) == sorted(pids("used"))


@pytest.mark.parametrize(
    ("arguments", "keys", "expected"),
    [([], {}, 1), (["{{$tmp}}/db"], {}, 2), (["{{$tmp}}/db"], {"start_early": False}, 1)],
)
def test_isolated_tests_get_one_if_their_server_has_a_folder_of_its_own(arguments, keys, expected):
    collection(TESTS, keeper(*arguments, **keys))
    assert most_at_once() == expected


def test_a_folder_that_the_command_line_has_replaced_does_not_count():
    collection(TESTS, keeper(env={"DB": "{{$tmp}}/db"}))
    assert most_at_once(server_overrides={"env": {"DB": "shared"}}) == 1


def test_an_isolated_test_sees_what_the_server_before_it_saved():
    tests = [
        {"name": f"sees {state!r}", "steps": [{"tool": "look", "expect": {"path": "$.state", "equals": state}}]}
        for state in ("", "x", "xx")
    ]
    collection(f"isolation: test\ntests: {json.dumps(tests)}", keeper(env={"SAVE": "1"}))
    assert most_at_once() == 1


@pytest.mark.parametrize("is_own", [False, True])
def test_a_server_is_not_started_before_a_step_that_writes_what_it_reads(is_own):
    writing = "{write: state.txt, text: new}"
    looking = "{tool: look, expect: {path: $.state, equals: new}}"
    first, second = (STEPS, f"steps: [{writing}, {looking}]")
    if not is_own:
        first, second = f"steps: [{{tool: look}}, {{tool: look}}, {writing}]", f"steps: [{looking}]"
    two_files(keeper(start_early=True), first, second)
    assert most_at_once() == 1


@pytest.mark.parametrize(
    "timed", ["expect: {max_duration: 1m}", "expect: {path: duration_ms, type: number}", "timeout: 9s"]
)
def test_nothing_is_started_beside_steps_that_depend_on_time(timed):
    two_files(keeper(start_early=True), first=f"steps: [{{tool: look}}, {{tool: look, {timed}}}]")
    assert most_at_once() == 1


@pytest.mark.parametrize("unsure", ["skip: not yet", "when: 'false'"])
def test_no_server_is_started_for_a_test_that_may_not_run(unsure):
    text = f"isolation: test\ntests: [{{name: a, {STEPS}}}, {{name: b, {unsure}, {STEPS}}}]"
    path = collection(text, keeper(start_early=True))
    asyncio.run(Suite([path], run_options(), lambda event: None, Masker()).execute())
    assert len(pids("started")) == 1


def test_a_shared_server_is_started_once():
    two_files(keeper(start_early=True), *[f"isolation: suite\n{STEPS}"] * 2)
    assert most_at_once() == 1


@pytest.mark.slow
def test_the_demo_is_started_early_and_shares_nothing():
    adding = "steps: [{tool: add_note, args: {title: A}, expect: {path: $.id, equals: 3}}, {list: tools}]"
    two_files("demo", adding, adding)
    assert most_at_once("demo") == 2


def test_the_key_needs_a_program():
    (problem,) = problems("steps: [{list: tools}]", {"url": "http://127.0.0.1:1/mcp", "start_early": True})
    assert "'start_early' does not apply" in problem.message
