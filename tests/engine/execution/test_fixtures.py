"""Tests, their fixtures and their isolation."""

import asyncio
from pathlib import Path

import pytest
from support import calls, collection, logged, run, run_options, scripted, survivors

from mcp_workbench.collection.loader import load
from mcp_workbench.core.errors import ExitCode
from mcp_workbench.engine import events
from mcp_workbench.engine.analysis import with_prerequisites
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.selection import Selection

LOGGING = scripted("--log", "log.jsonl")
FIXTURES = """
        before_all: [{tool: echo, args: {at: before_all}}]
        before_each: [{tool: echo, args: {at: before_each}}]
        after_each: [{tool: echo, args: {at: after_each}}]
        after_all: [{tool: echo, args: {at: after_all}}]"""


def verdicts(result):
    assert not result.errors, result.errors
    return {test.name: test.status.value for test in result.tests}


def visited():
    return [call["arguments"]["at"] for call in calls() if "at" in call["arguments"]]


def test_a_test_stops_at_its_first_failure_and_the_next_runs_between_the_fixtures():
    text = f"""{FIXTURES}
        tests:
          - name: first
            steps: [{{tool: echo, args: {{at: a}}, expect: {{equals: no}}}}, {{tool: echo, args: {{at: never}}}}]
          - {{name: second, steps: [{{tool: echo, args: {{at: b}}}}]}}
    """
    result = run(text, LOGGING)
    assert verdicts(result) == {"first": "failed", "second": "passed"}
    assert visited() == ["before_all", "before_each", "a", "after_each", "before_each", "b", "after_each", "after_all"]
    assert result.exit_code is ExitCode.FAILED
    assert [step.address for step in result.tests[1].steps] == [
        ("before_each", 0),
        ("tests", 1, "steps", 0),
        ("after_each", 0),
    ]
    assert [step.test for step in result.steps] == [None, 0, 0, 0, 0, 1, 1, 1, None]


def test_a_file_of_steps_has_its_fixtures_around_them_all():
    result = run(
        f"""{FIXTURES}
        steps: [{{tool: echo, args: {{at: a}}, expect: {{equals: no}}}}, {{tool: echo, args: {{at: b}}}}]
        """,
        LOGGING,
    )
    assert visited() == ["before_all", "before_each", "a", "b", "after_each", "after_all"]
    assert result.tests == []


def test_tests_see_the_set_up_and_not_each_other():
    result = run("""
        vars: {n: 0, role: admin}
        before_all: [{id: once, tool: echo, args: {n: 1}, capture: {shared: $.n}}]
        before_each: [{tool: echo, args: {role: "{{role}}"}, capture: {seen: $.role}}]
        tests:
          - name: sets
            vars: {role: viewer, both: "{{seen}}-{{shared}}"}
            steps: [{id: same, set: {n: "5"}, expect: {rule: "both == 'viewer-1'"}}]
          - name: does not see it
            steps: [{id: same, from: once, expect: {rule: "n == 0 && seen == 'admin'"}}]
    """)
    assert verdicts(result) == {"sets": "passed", "does not see it": "passed"}


def test_loop_when_and_skip():
    result = run("""
        vars: {sizes: [1, 2], none: []}
        tests:
          - {name: "size {{item}}", loop: "{{sizes}}", when: item > 1, steps: [{sleep: 0}]}
          - {name: plain, loop: [a, a], steps: [{tool: echo, args: {v: "{{item}}"}, expect: {path: $.v, equals: a}}]}
          - {name: "of {{item}}", loop: "{{none}}", steps: [{sleep: 0}]}
          - {name: later, skip: not built yet, steps: [{tool: echo, args: {v: "{{env.UNSET_HERE}}"}}]}
    """)
    assert [(test.name, test.status.value, test.message) for test in result.tests] == [
        ("size 1", "skipped", "'item > 1' is false"),
        ("size 2", "passed", None),
        ("plain [a]", "passed", None),
        ("plain [a] (2)", "passed", None),
        ("of {{item}}", "skipped", "the loop has no items"),
        ("later", "skipped", "not built yet"),
    ]


@pytest.mark.parametrize(
    ("step", "status", "code"),
    [
        ("{tool: echo, expect: {equals: no}}", "skipped", 0),
        ("{tool: not_built}", "skipped", 0),
        ("{tool: echo}", "failed", 1),
        ("{set: {n: '1 / 0'}}", "error", 1),
    ],
)
def test_an_expected_failure_must_fail_and_in_its_own_right(step, status, code):
    result = run(f"tests: [{{name: t, expected_failure: bug 7, steps: [{step}]}}]")
    assert verdicts(result) == {"t": status}
    assert result.exit_code == code


def test_an_unreachable_server_is_no_expected_failure():
    result = run("tests: [{name: t, expected_failure: bug 7, steps: [{tool: echo}]}]", {"command": "no-such-program"})
    assert result.exit_code is ExitCode.UNREACHABLE


def test_a_deadline_ends_the_test_and_not_its_tear_down():
    result = run("after_each: [{set: {n: '1'}}]\ntests: [{name: t, deadline: 20ms, steps: [{sleep: 1h}]}]")
    assert result.tests[0].message == "the test did not finish within 20ms"
    assert result.steps[-1].status == "passed"


@pytest.mark.parametrize(("fixture", "after"), [("before_all", []), ("before_each", ["after_each"] * 2)])
def test_a_failed_set_up_is_an_error_of_its_tests_told_once(fixture, after):
    text = f"""
        {fixture}: [{{tool: echo, expect: {{equals: no}}}}, {{tool: echo, args: {{at: never}}}}]
        after_each: [{{tool: echo, args: {{at: after_each}}}}]
        after_all: [{{tool: echo, args: {{at: after_all}}}}]
        tests:
          - {{name: a, steps: [{{tool: echo, args: {{at: never}}}}]}}
          - {{name: b, expected_failure: x, steps: [{{tool: echo, args: {{at: never}}}}]}}
          - {{name: c, skip: x, steps: [{{sleep: 0}}]}}
    """
    result = run(text, LOGGING)
    assert verdicts(result) == {"a": "error", "b": "error", "c": "skipped"}
    assert len(result.failures) == 1
    assert visited() == [*after, "after_all"]


def test_tear_down_goes_on_past_its_failures_and_skips_what_the_test_did_not_set():
    text = """
        after_each:
          - {tool: echo, args: {at: "{{made}}"}, expect: {equals: no}}
          - {tool: echo, args: {at: last}}
        tests:
          - {name: makes, steps: [{set: {made: "'it'"}}]}
          - {name: does not, steps: [{sleep: 0}]}
    """
    assert verdicts(run(text, LOGGING)) == {"makes": "error", "does not": "passed"}
    assert visited() == ["it", "last", "last"]


@pytest.mark.parametrize("isolation", ["file", "test"])
def test_an_interruption_still_tears_down(isolation):
    text = f"""{FIXTURES}
        isolation: {isolation}
        tests: [{{name: a, steps: [{{id: long, sleep: 1h}}]}}, {{name: b, steps: [{{sleep: 0}}]}}]
    """

    def stop_at_the_long_step(event):
        if isinstance(event, events.StepStarted) and event.step.id == "long":
            asyncio.get_running_loop().call_soon(running.stop)

    running = Run(load(collection(text, LOGGING)).valid(), run_options(retries=2), stop_at_the_long_step)
    result = asyncio.run(running.execute())
    assert verdicts(result) == {"a": "error", "b": "skipped"}
    assert visited() == ["before_all", "before_each", "after_each", "after_all"]
    assert survivors() == []


@pytest.mark.parametrize(("isolation", "counts", "folders"), [("file", [1, 2], 1), ("test", [1, 1], 2)])
def test_isolation_gives_fresh_servers_and_folders(isolation, counts, folders):
    result = run(f"""
        isolation: {isolation}
        vars: {{base: "{{{{$tmp}}}}", db: "{{{{base}}}}/db", id: "{{{{$uuid}}}}"}}
        tests:
          - name: t
            loop: [1, 2]
            steps: [{{tool: count, args: {{db: "{{{{db}}}}", id: "{{{{id}}}}"}}}}]
    """)
    assert [step.reply.output["n"] for step in result.steps] == counts
    assert len({step.request.args["db"] for step in result.steps}) == folders
    assert len({step.request.args["id"] for step in result.steps}) == 1
    assert not Path(result.steps[0].request.args["db"]).parent.exists()
    assert [step.warnings for step in result.steps] == [(), ()]


def test_an_isolated_server_may_use_the_tests_variables():
    text = """
        isolation: test
        tests:
          - {name: t, loop: [a, b], vars: {mode: "{{item}}"}, steps: [{tool: env, expect: {path: $.env.MODE, equals: "{{item}}"}}]}
    """
    assert set(verdicts(run(text, scripted(env={"MODE": "{{mode}}"}))).values()) == {"passed"}


def test_isolated_tests_run_side_by_side(http_server):
    text = "isolation: test\ntests: [{name: t, loop: [1, 2, 3], steps: [{tool: barrier, args: {parties: 3}}]}]"
    assert list(verdicts(run(text, {"url": http_server()}, jobs=3)).values()) == ["passed"] * 3


def test_a_server_that_never_starts_is_told_once():
    text = "isolation: test\ntests: [{name: t, loop: [1, 2, 3], steps: [{tool: echo}]}]"
    result = run(text, {"command": "no-such-program"})
    assert [test.is_aftermath for test in result.tests] == [False, True, True]


@pytest.mark.parametrize(("retries", "status", "flaky"), [(1, "failed", False), (5, "passed", True)])
def test_a_test_that_passes_on_a_retry_is_flaky(retries, status, flaky):
    result = run("tests: [{name: t, steps: [{tool: count, args: {fail_below: 3}}]}]", retries=retries)
    test = result.tests[0]
    assert (test.status, test.flaky, test.attempts) == (status, flaky, min(retries + 1, 3))
    assert result.status == status
    assert len(result.steps) == test.attempts


def test_fail_fast_starts_no_more_tests():
    text = "tests: [{name: t, loop: [1, 2], steps: [{tool: echo, expect: {equals: no}}]}]"
    assert list(verdicts(run(text, fail_fast=True)).values()) == ["failed", "skipped"]


SELECTABLE = f"""{FIXTURES}
        tests:
          - {{name: "reads {{{{item}}}}", loop: [a, b], tags: quick, steps: [{{tool: echo, args: {{at: "{{{{item}}}}"}}}}]}}
          - name: writes
            steps:
              - {{tool: echo, args: {{at: c}}, capture: {{first: $.at}}}}
              - {{tool: echo, args: {{at: d}}, tags: destructive}}
              - {{tool: echo, args: {{at: "{{{{first}}}}2"}}}}
"""


@pytest.mark.parametrize(
    ("selection", "wanted"),
    [
        (Selection(patterns=["READS b"]), ["b"]),
        (Selection(tags={"destructive"}), ["c", "d", "c2"]),
        (Selection(tests={"reads a"}), ["a"]),
        (Selection(skip_tags={"destructive"}, patterns=["s a", "writes"]), ["a"]),
        (Selection(addresses={("tests", 1)}), ["c", "d", "c2"]),
        (Selection(addresses={("before_each", 0)}), []),
    ],
)
def test_selection_takes_whole_tests_with_their_fixtures(selection, wanted):
    run(SELECTABLE, LOGGING, selection=selection)
    assert visited() == ["before_all", "before_each", *wanted, "after_each", "after_all"]


def test_one_step_runs_with_what_it_needs():
    addresses = with_prerequisites(load(collection(SELECTABLE)).valid(), {("tests", 1, "steps", 2)})
    run(SELECTABLE, LOGGING, selection=Selection(addresses=addresses))
    assert visited() == ["before_all", "before_each", "c", "c2", "after_each", "after_all"]


def test_nothing_is_set_up_for_skipped_tests():
    run(f"{FIXTURES}\n        tests: [{{name: t, skip: later, steps: [{{sleep: 0}}]}}]", LOGGING)
    assert logged() == []


def test_each_test_has_its_own_snapshots_whatever_the_order():
    text = "tests: [{name: 't {{item}}', loop: [1, 2, 3], steps: [{id: s, tool: echo, args: {n: '{{item}}'}, snapshot: true}]}]"
    run(text, update_snapshots=True)
    assert 's [t 2]"' in Path("test.snap.json").read_text()
    assert set(verdicts(run(text, shuffle=1, selection=Selection(patterns=["2", "3"]))).values()) == {"passed"}


def test_a_secret_that_a_test_captures_is_masked_in_its_result():
    text = """
        secrets: [token]
        tests:
          - name: t
            steps:
              - {tool: echo, args: {t: hunter2-hunter2}, capture: {token: $.t}}
              - {tool: reply, args: {error: {code: 1, message: "no {{token}}"}}}
    """
    assert "hunter2" not in run(text).tests[0].message
