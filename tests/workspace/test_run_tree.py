"""The rows of the run view, fed by real runs."""

import asyncio
from pathlib import Path

from support import collection, run_options, scripted, write

from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine import events
from mcp_workbench.engine.suite import Suite
from mcp_workbench.workspace.running.details import frame_lines, mark_of, row_lines, totals_text
from mcp_workbench.workspace.running.rows import Kind
from mcp_workbench.workspace.running.tree import RunTree, waterfall

TESTS = """
    before_all: [{name: open, tool: echo}]
    before_each: [{name: prepare, tool: echo}]
    tests:
      - {name: good, steps: [{name: many, tool: echo, loop: [1, 2, 3]}]}
      - {name: bad, steps: [{name: wrong, tool: echo, args: {n: 1}, expect: {path: $.n, equals: 2}}, {tool: echo}]}
      - {name: later, skip: not yet, steps: [{tool: echo}]}
"""


def followed(watch=lambda event, tree, suite: None, **flags):
    tree = RunTree()

    def listen(event):
        tree(event)
        watch(event, tree, suite)

    suite = Suite([Path()], run_options(trace=True, **flags), listen, Masker())
    tree.plan(planned := suite.plan())
    tree.finish(report := asyncio.run(suite.execute(planned)))
    return tree, report


def shown(tree, **keywords):
    rows = (row for row in tree.rows(**keywords) if row.kind is not Kind.SERVER)
    return [f"{'  ' * row.depth}{mark_of(row).text} {row.label}" for row in rows]


def named(tree, label):
    return next(row for row in tree.top.flattened() if row.label == label)


def words(lines):
    return "\n".join("".join(part.text for part in line) for line in lines)


def test_what_passed_is_folded_and_a_file_counts_its_tests():
    collection(TESTS)
    tree, _ = followed()
    expected = ["✗ test", "  ✓ before all", "  ✓ good", "  ✗ bad", "    ✓ before each", "    ✗ wrong", "    - echo"]
    assert shown(tree) == [*expected, "  - later"]
    assert shown(tree, only_failures=True) == ["✗ test", "  ✗ bad", "    ✗ wrong"]
    assert totals_text(tree.top) == "1 passed, 1 failed, 1 skipped"
    assert named(tree, "good").total == 4


def test_a_past_run_has_the_same_rows_and_totals():
    collection(TESTS)
    tree, report = followed()
    past = RunTree.of_report(report, Path.cwd())
    assert shown(past) == shown(tree)
    assert totals_text(past.top) == totals_text(tree.top)
    assert past.top.total == 3


def test_totals_are_true_from_the_start_and_say_what_never_ran():
    for number in range(10):
        collection("steps: [{tool: echo}, {tool: echo, loop: [1, 2, 3]}]", name=f"{number}.yaml")
    totals = set()

    def watch(event, tree, suite):
        totals.add(tree.top.total)
        if tree.top.done == 4:
            suite.stop()

    tree, _ = followed(watch)
    assert totals == {40}
    assert totals_text(tree.top) == "4 passed, 36 never ran"
    assert shown(tree)[:2] == ["✓ 0", "· 1"]


def test_a_loop_whose_length_the_file_does_not_say_is_counted_as_it_turns():
    collection("vars: {items: [1, 2, 3]}\nsteps: [{name: each, tool: echo, loop: '{{items}}'}, {tool: echo}]")
    tree, _ = followed()
    assert shown(tree) == ["✓ test", "  ✓ each", "  ✓ echo"]
    assert named(tree, "each").total == 3
    assert tree.top.total == 4


def test_a_rescued_failure_and_a_retried_test_are_no_failures():
    collection("""
        tests:
          - {name: flaky, steps: [{tool: count, args: {fail_below: 2}}]}
          - {name: rescued, steps: [{block: [{tool: echo, expect: {is_error: true}}], rescue: [{tool: echo}]}]}
    """)
    tree, _ = followed(retries=1)
    assert list(tree.failures()) == []
    assert totals_text(tree.top) == "2 passed"
    assert [row.label for row in named(tree, "flaky").children] == ["attempt 1", "count"]


def test_a_file_that_cannot_run_is_one_error_and_warnings_are_counted():
    write("a.yaml", "steps: [{tool: echo, timeout: soon}]")
    collection("steps: [{name: warned, tool: echo, answers: {sampling: hi}}]", name="b.yaml")
    tree, _ = followed()
    assert totals_text(tree.top) == "1 passed, 1 error"
    assert "the server asked nothing" in words(row_lines(named(tree, "b"), Masker()))
    assert tree.following(None, tree.warned()) is named(tree, "warned")
    assert named(tree, "warned") in tree.rows()


def test_a_running_step_shows_its_arguments_clock_attempts_and_logs_without_secrets():
    collection("""
        vars: {who: Ada, key: hunter2hunter2}
        steps:
          - tool: count
            args: {name: "{{who}}", log: "hello {{key}}"}
            timeout: 7s
            retry: {until: output.n == 2, delay: 10ms}
    """)
    masker, seen = Masker(), []
    masker.add("hunter2hunter2")

    def watch(event, tree, suite):
        if isinstance(event, events.FrameSeen) and event.frame.method == "notifications/message":
            seen.append(words(row_lines(next(iter(tree.running)), masker)))

    tree, _ = followed(watch)
    for expected in ('"name": "Ada"', "attempt 2", "of 7s", "is still false · wait 10ms", "info hello"):
        assert expected in seen[-1]
    assert "hunter2" not in seen[-1]
    assert "hunter2" not in words(frame_lines(named(tree, "count"), masker))


def test_a_server_has_a_row_while_it_starts_and_keeps_why_it_did_not():
    collection("steps: [{tool: echo}]", name="a.yaml")
    collection("steps: [{tool: echo}]", scripted("--no-such-flag"), name="b.yaml")
    marks = []

    def watch(event, tree, suite):
        if isinstance(event, events.ServerStarting):
            marks.extend(mark_of(row).text for row in tree.rows() if row.kind is Kind.SERVER)

    tree, _ = followed(watch)
    good, bad = (row for row in tree.top.flattened() if row.kind is Kind.SERVER)
    assert marks == ["◌", "◌"]
    assert "ready after" in words(row_lines(good, Masker()))
    assert "did not come up" in words(row_lines(bad, Masker()))


def test_streams_on_one_connection_get_their_own_frames_and_overlapping_bars():
    collection("""
        steps:
          - {name: first, tool: wait, args: {seconds: 0.02}}
          - parallel:
              - {id: a, steps: [{name: one, tool: barrier, args: {parties: 2, who: one}}]}
              - {id: b, steps: [{name: two, tool: barrier, args: {parties: 2, who: two}}]}
    """)
    tree, _ = followed()
    for name in ("one", "two"):
        sent, received = named(tree, name).live.frames
        assert sent.message["params"]["arguments"]["who"] == name
        assert received.message["id"] == sent.message["id"]
    first, one, two = (waterfall(named(tree, name), ()) for name in ("first", "one", "two"))
    assert first[0] == 0
    assert one[0] > 0
    assert max(one[0], two[0]) < min(one[1], two[1])


def test_a_loop_that_ends_its_stream_folds_while_other_streams_go_on():
    collection("""
        steps:
          - parallel:
              - {id: a, steps: [{name: many, tool: echo, loop: [1, 2]}]}
              - {id: b, steps: [{name: long, tool: wait, args: {seconds: 60}}]}
    """)
    seen, bars = [], []

    def watch(event, tree, suite):
        if not seen and isinstance(event, events.StepFinished) and named(tree, "many").done == 2:
            seen.extend(shown(tree))
            bars.append(waterfall(named(tree, "b"), tree.running))
            suite.stop()

    followed(watch)
    assert seen[2:] == ["    ✓ a", "      ✓ many", "    ◌ b", "      ◌ long"]
    assert bars[0] is not None, "a stream's bar grows while its step runs"


def test_isolated_tests_side_by_side_get_their_own_frames():
    collection("""
        isolation: test
        tests: [{name: "t{{item}}", loop: [1, 2], steps: [{tool: wait, args: {seconds: 0.05, log: "of t{{item}}"}}]}]
    """)
    tree, _ = followed(jobs=2)
    for name in ("t1", "t2"):
        server, step = named(tree, name).children
        logs = [frame for frame in step.live.frames if frame.method == "notifications/message"]
        assert [frame.message["params"]["data"] for frame in logs] == [f"of {name}"]
        assert server.kind is Kind.SERVER


def test_coverage_says_what_was_used_succeeded_and_was_checked():
    collection("""
        steps:
          - {tool: echo, args: {n: 1}, expect: {path: $.n, equals: 1}}
          - {tool: count}
          - {tool: reply, args: {error: {code: -32602, message: refused}}, expect: {is_error: true}}
    """)
    tree, _ = followed(coverage=True)
    assert named(tree, "Coverage").remark == "3/17 tools used, 2 succeeded, 1 checked"
