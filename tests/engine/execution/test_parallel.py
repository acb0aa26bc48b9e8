"""Parallel streams, and stopping a run."""

import asyncio
import json
import signal
import subprocess
from pathlib import Path

import pytest
from support import (
    WORKBENCH,
    assert_passed,
    calls,
    collection,
    logged,
    problems,
    run,
    scripted,
    statuses,
    survivors,
    wait_until,
    workbench,
    write,
)

from mcp_workbench.collection.loader import load
from mcp_workbench.engine import events
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.run import Run

LOGGING = scripted("--log", "log.jsonl")


def barrier(extra="", timeout="60s"):
    waiting = f"[{{tool: barrier, args: {{parties: 4}}, timeout: {timeout}}}]"
    return f"steps: [{{parallel: [{', '.join(f'{{id: {name}, steps: {waiting}}}' for name in 'abcd')}]{extra}}}]"


@pytest.mark.parametrize("style", [None, "json", "stream", "sse"])
def test_four_streams_meet_at_a_barrier_on_one_connection(style, http_server):
    result = run(barrier(), {"url": http_server("--log", "log.jsonl", style=style)} if style else LOGGING)
    assert_passed(result)
    assert [step.stream for step in result.steps] == list("abcd")
    assert sum(entry.get("method") == "initialize" for entry in logged()) <= (2 if style == "sse" else 1)


def test_one_at_a_time_they_wait_in_vain():
    assert statuses(run(barrier(", max_parallel: 1", "50ms")))[:3] == ["error"] * 3


def test_max_parallel_holds_the_other_streams_back():
    seen = []
    streams = [{"id": name, "steps": [{"sleep": "5ms"}]} for name in "abcde"]
    assert_passed(run(f"steps: [{{parallel: {json.dumps(streams)}, max_parallel: 2}}]", listener=seen.append))
    changes = [isinstance(event, events.StepStarted) - isinstance(event, events.StepFinished) for event in seen]
    assert max(sum(changes[:end]) for end in range(len(changes))) == 2


def test_the_report_keeps_file_order_whatever_ran_first():
    seen = []
    result = run(
        """
        steps:
          - parallel:
              - {id: late, needs: early, steps: [{id: one, set: {b: a + 1}}]}
              - {id: early, steps: [{id: two, set: {a: "1"}}]}
          - {id: three, set: {c: a + b}, expect: {path: $.c, equals: 3}}
        """,
        listener=seen.append,
    )
    assert_passed(result)
    assert [event.step.id for event in seen if isinstance(event, events.StepFinished)] == ["two", "one", "three"]
    assert [step.id for step in result.steps] == ["one", "two", "three"]


def test_a_value_that_a_stream_only_inherited_does_not_undo_a_newer_one():
    assert_passed(
        run("""
            steps:
              - parallel:
                  - {id: root, steps: [{set: {state: "'old'"}}]}
                  - {id: writer, needs: root, steps: [{set: {state: "'new'"}}]}
                  - {id: bystander, needs: root, steps: [{sleep: 0s}]}
                  - {id: join, needs: [writer, bystander, root], steps: [{set: {a: state}, expect: {equals: {a: new}}}]}
              - {set: {b: state}, expect: {equals: {b: new}}}
        """)
    )


def test_streams_that_loop_at_once_each_have_their_own_item():
    looping = "{tool: echo, args: {n: '{{item}}'}, expect: {rule: output.n == item}, loop: %s}"
    streams = f"[{{id: a, steps: [{looping % [1, 2, 3]}]}}, {{id: b, steps: [{looping % [4, 5, 6]}]}}]"
    result = run(f"steps: [{{parallel: {streams}}}]")
    assert_passed(result)
    assert [step.reply.output["n"] for step in result.steps] == [1, 2, 3, 4, 5, 6]


def test_a_failure_stops_its_stream_and_those_that_need_it_only():
    result = run("""
        steps:
          - parallel:
              - {id: bad, steps: [{set: {n: 1 / 0}}, {sleep: 0s}]}
              - {id: child, needs: bad, steps: [{sleep: 0s}]}
              - {id: grandchild, needs: child, steps: [{sleep: 0s}]}
              - {id: free, steps: [{sleep: 1ms}]}
          - {sleep: 0s}
    """)
    assert statuses(result) == ["error", "skipped", "skipped", "skipped", "passed", "passed"]
    assert result.steps[3].message == "not run, because stream 'child' did not pass"


def test_fail_fast_starts_no_more_streams_except_to_clean_up():
    streams = "{max_parallel: 1, parallel: [{id: a, steps: [{set: {n: 1 / 0}}]}, {id: b, steps: [{sleep: 0s}]}]}"
    result = run(f"steps: [{{block: [{streams}], always: [{streams}]}}]", fail_fast=True)
    assert statuses(result) == ["error", "skipped", "error", "passed"]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("needs: b, steps: [{sleep: 0s}]", "needs: a, steps: [{sleep: 0s}]", "need each other: a → b → a"),
        ("needs: c, steps: [{sleep: 0s}]", "steps: [{sleep: 0s}]", "no stream here has the id 'c'"),
        ("steps: [{tool: t, capture: {n: $}}]", "steps: [{tool: t, capture: {n: $}}]", "'a' and 'b' both set 'n'"),
        ("steps: [{tool: t, capture: {n: $}}]", "steps: [{resource: '{{n}}'}]", "the variable 'n' is not set"),
    ],
)
def test_streams_that_cannot_work_are_refused(first, second, message):
    (problem,) = problems(f"steps: [{{parallel: [{{id: a, {first}}}, {{id: b, {second}}}]}}]")
    assert message in problem.message


def test_a_dry_run_shows_the_waves():
    path = collection(
        """
        steps:
          - parallel:
              - {id: check, needs: [a, b], steps: [{exec: touch ran}]}
              - {id: a, steps: [{tool: echo}]}
              - {id: b, steps: [{tool: echo}]}
        """,
        LOGGING,
    )
    lines = [line.strip() for line in workbench("run", "--dry-run", path).stdout.splitlines()]
    plan = [line for line in lines if line.startswith(("wave", "["))]
    assert plan == ["wave 1", "[a]", "[b]", "wave 2", "[check]  needs a, b"]
    assert (logged(), Path("ran").exists()) == ([], False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_every_stream_and_runs_every_always(number):
    write("find.yaml", "return: found\nsteps: [{tool: echo, args: {n: 7}, capture: {found: $.n}}]")
    collection(
        """
        steps:
          - block:
              - parallel:
                  - id: a
                    steps: [{block: [{tool: wait, args: {seconds: 100}}], always: [{tool: echo, args: {n: 1}}]}]
                  - {id: b, steps: [{tool: wait, args: {seconds: 100}, ignore_errors: true}]}
                  - {id: c, needs: a, steps: [{tool: crash}]}
            rescue: [{tool: crash}]
            always:
              - {include: find.yaml, capture: {left: $}}
              - {tool: echo, args: {removed: "{{left}}"}}
          - {block: [{tool: crash}], always: [{tool: crash}]}
        """,
        LOGGING,
    )
    with subprocess.Popen([WORKBENCH, "run", "test.yaml", "-o", "json"], stdout=subprocess.PIPE) as process:
        wait_until(lambda: len(calls()) == 2)
        process.send_signal(number)
        report = json.loads(process.communicate()[0])
    assert (process.returncode, report["runs"][0]["interrupted"], survivors()) == (130, True, [])
    assert [call["arguments"] for call in calls()[2:]] == [{"n": 1}, {"n": 7}, {"removed": 7}]
    assert sum(entry.get("method") == "notifications/cancelled" for entry in logged()) == 2


def stopped_at(kind, text, server=None, after=0):
    """Run, and stop `after` seconds past the first event of a kind."""
    seen = []

    def listen(event):
        if isinstance(event, kind) and not seen:
            seen.append(asyncio.get_running_loop().call_later(after, running.stop))

    running = Run(load(collection(text, server)).valid(), RunOptions(), listen)
    return asyncio.run(running.execute())


@pytest.mark.parametrize("after", [0, 0.1])
def test_always_reaches_a_server_that_was_still_starting(after):
    text = "steps: [{block: [{tool: wait, args: {seconds: 100}}], always: [{tool: echo}]}]"
    result = stopped_at(events.ServerStarting, text, scripted("--startup-delay", 0.3, "--log", "log.jsonl"), after)
    assert (statuses(result), survivors()) == (["error", "passed"], [])


def test_a_loop_that_never_waits_can_be_stopped():
    result = stopped_at(events.StepFinished, f"steps: [{{set: {{n: item}}, loop: {list(range(200))}}}]")
    assert (result.exit_code, result.steps[-1].message) == (130, "the run was interrupted")


@pytest.mark.parametrize(
    ("kind", "waiting"),
    [
        (events.StepRetrying, "{exec: 'false', retry: {delay: 1h}}"),
        (events.StepFinished, "{sleep: 0s, delay: 1h}"),
        (events.StepStarted, "{exec: sleep 1000, timeout: 1h}"),
    ],
)
def test_stopping_ends_any_wait(kind, waiting):
    result = stopped_at(kind, f"steps: [{{block: [{waiting}, {{sleep: 1h}}], always: [{{exec: 'true'}}]}}]")
    assert (result.exit_code, statuses(result)[1:]) == (130, ["skipped", "passed"])


def test_a_stream_ends_at_its_deadline_and_still_cleans_up():
    result = run("""
        steps:
          - parallel:
              - id: slow
                deadline: 50ms
                steps:
                  - block: [{sleep: 1h, ignore_errors: true}, {tool: echo}]
                    always: [{sleep: 100ms}]
              - {id: quick, deadline: 1h, steps: [{sleep: 100ms}]}
    """)
    assert statuses(result) == ["error", "error", "passed", "passed"]
    assert result.steps[0].message == result.steps[1].message == "stream 'slow' did not finish within 50ms"
    assert not result.steps[1].request.sent


def test_a_pause_ends_at_its_streams_deadline():
    result = run("steps: [{parallel: [{id: a, deadline: 500ms, steps: [{sleep: 0s, delay: 1h}, {sleep: 0s}]}]}]")
    assert statuses(result) == ["passed", "error"]
