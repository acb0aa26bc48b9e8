"""A snapshot covers all of an answer, earlier baselines keep their meaning, and none outlives its step unnoticed."""

import base64
import copy
import hashlib
import json
import random
from pathlib import Path

import pytest
from support import assert_passed, collection, run, statuses, workbench, write

from mcp_workbench.core.jsonvalue import format_path, leaves
from mcp_workbench.engine.selection import Selection

FILE = Path("test.snap.json")
IMAGE = {"type": "image", "data": base64.b64encode(b"one").decode(), "mimeType": "image/avif"}
EMBEDDED = {"type": "resource", "resource": {"uri": "notes://1", "text": "milk"}}


def text(words):
    return {"type": "text", "text": words}


def stored():
    return json.loads(FILE.read_text())["snapshots"]


def replies(results, snapshots=None, **options):
    """A step for each result, which the server gives as it is."""
    steps = [
        {
            "id": f"s{at}",
            "tool": "raw",
            "args": {"line": f"{{{{r{at}}}}}"},
            "allow_error": "tool",
            "precheck": False,
            "snapshot": snapshot,
        }
        for at, snapshot in enumerate(snapshots or [True] * len(results))
    ]
    lines = {
        f"r{at}": f'{{"jsonrpc": "2.0", "id": $ID, "result": {json.dumps(one)}}}' for at, one in enumerate(results)
    }
    return run(f"steps: {json.dumps(steps)}", variables=lines, **options)


def structured(value):
    return {"content": [text(json.dumps(value))], "structuredContent": value}


def codes(warnings):
    return [str(warning.code) for warning in warnings]


CHANGES = [
    (structured({"id": 1, "a": 1}), structured({"a": 1}), {"ignore": "$.id"}, "$.id"),
    (structured({"ids": ["1", "2"]}), structured({"ids": []}), {"ignore_text": r"\d+"}, "$.ids[0]"),
    (structured({"a": "x"}), structured({"a": "x", "code": "500"}), {"ignore_text": r"\d+"}, "$.code"),
    ({"content": [IMAGE]}, {"content": [IMAGE | {"data": "dHdv"}]}, {"ignore_text": r"\w{9,}"}, "content[0].data"),
    ({"content": [IMAGE]}, {"content": [IMAGE | {"mimeType": "image/gif"}]}, True, "content[0].mimeType"),
    (
        {"content": [EMBEDDED]},
        {"content": [EMBEDDED | {"resource": {"uri": "notes://1", "text": "tea"}}]},
        True,
        "text",
    ),
    ({"content": [text("a")]}, {"content": [text("a"), IMAGE]}, True, "result.content"),
    ({"content": [text("a")]}, {"content": [text("a")], "isError": True}, True, "result.isError"),
    ({"content": [text("a"), text("b")]}, {"content": [text("a\nb")]}, True, "result.content"),
    (structured({"a": 1}), {"content": [text('{"a": 1}')]}, True, "result.structuredContent"),
    (structured({"a": 1}), {"content": [], "structuredContent": {"a": 1}}, True, "result.content"),
    (
        structured({"a": 1}) | {"content": [text("Done")]},
        structured({"a": 1}) | {"content": [text("No")]},
        True,
        "text",
    ),
]


def test_a_change_anywhere_in_an_answer_fails_and_is_named():
    before, after, snapshots, places = zip(*CHANGES, strict=True)
    assert_passed(replies(before, snapshots, update_snapshots=True))
    assert_passed(replies(before, snapshots))
    result = replies(after, snapshots)
    assert statuses(result) == ["failed"] * len(CHANGES)
    assert [place for place, step in zip(places, result.steps, strict=True) if place not in step.message] == []


def test_bytes_are_kept_as_their_digest():
    replies([{"content": [IMAGE]}], update_snapshots=True)
    assert stored()["s0 <rest>"]["result"]["content"][0]["data"] == f"sha256:{hashlib.sha256(b'one').hexdigest()}"


def test_a_text_that_only_repeats_the_structured_content_is_not_kept_twice():
    wrapped = {"content": [text("a"), text('{"b": 1}')], "structuredContent": {"result": ["a", {"b": 1}]}, "_meta": {}}
    replies([wrapped], update_snapshots=True)
    assert list(stored()) == ["s0"]


def some_data(chance, depth):
    kind = chance.randrange(5 if depth else 3)
    if kind < 3:
        return [chance.randrange(100), f"took {chance.randrange(100)} ms", chance.choice([True, None, "", [], {}])][
            kind
        ]
    items = [some_data(chance, depth - 1) for _ in range(chance.randint(1, 3))]
    return items if kind == 3 else dict(zip("abc", items, strict=False))


def some_change(chance):
    """An answer, the same with one change, what is ignored, and whether that covers the change."""
    data = {"x": some_data(chance, 2), "y": some_data(chance, 2)}
    blocks = chance.sample([IMAGE, EMBEDDED, text("took 3 ms"), {"type": "resource_link", "uri": "a://b"}], 2)
    before = copy.deepcopy({"structuredContent": data, "content": blocks})
    found = [(path, leaf) for path, leaf in leaves(before) if path[-1] != "type"]
    (path, leaf), after = chance.choice(found), copy.deepcopy(before)
    ignored = chance.choice([path, chance.choice(found)[0]])
    ignored = ignored[: chance.randint(2, len(ignored))]
    parent = after
    for key in path[:-1]:
        parent = parent[key]
    how = chance.choice(["change", "digits", "remove", "add"])
    if how == "remove" and isinstance(parent, dict) and path[-1] != "text":
        del parent[path[-1]]
        is_covered = path[: len(ignored)] == ignored != path
    elif how == "add" and isinstance(parent, dict):
        parent["new"] = "5 ms"
        is_covered = path[: len(ignored)] == ignored != path
    elif how == "digits" and str(leaf).startswith("took"):
        parent[path[-1]], is_covered = "took 1234 ms", True
    else:
        parent[path[-1]], is_covered = "b3RoZXI=", path[: len(ignored)] == ignored
    written = format_path(ignored, "result") if ignored[0] == "content" else format_path(ignored[1:])
    return before, after, {"ignore": written, "ignore_text": r"\d+ ms"}, is_covered


def test_any_change_outside_what_is_ignored_fails_and_any_inside_it_passes():
    chance = random.Random(13)
    before, after, snapshots, covered = zip(*(some_change(chance) for _ in range(300)), strict=True)
    assert 60 < sum(covered) < 240
    assert_passed(replies(before, snapshots, update_snapshots=True))
    assert statuses(replies(after, snapshots)) == ["passed" if is_covered else "failed" for is_covered in covered]


def test_an_earlier_releases_baseline_covers_the_output_until_it_is_written_again():
    write(FILE, json.dumps({"format": 1, "snapshots": {"s0": "", "s1": "a"}}))
    answers = [{"content": [IMAGE]}, {"content": [text("a"), IMAGE]}]
    result = replies(answers)
    assert_passed(result)
    assert [codes(step.warnings) for step in result.steps] == [["empty-baseline"], []]
    replies(answers, update_snapshots=True, selection=Selection(patterns=["s0"]))
    assert statuses(replies([{"content": [EMBEDDED]}, {"content": [text("a"), EMBEDDED]}])) == ["failed", "passed"]


POSTGRES = """
    steps:
      - {id: value, tool: echo, args: {db: "{{db}}"}, snapshot: true}
      - {name: in postgres, tool: echo, args: {postgres: "{{item}}"}, loop: [postgres], snapshot: true}
"""


def test_a_word_that_became_a_secret_still_matches_its_baseline():
    run(POSTGRES, variables={"db": "postgres"}, update_snapshots=True)
    result = run(POSTGRES, variables={"db": "postgres"}, environ={"POSTGRES_PASSWORD": "postgres"})
    assert_passed(result)
    assert result.problems == []


def test_another_secret_in_its_place_does_not():
    run(POSTGRES, variables={"db": "postgres"}, update_snapshots=True)
    environ = {"POSTGRES_PASSWORD": "postgres", "API_TOKEN": "other-one"}
    assert statuses(run(POSTGRES, variables={"db": "other-one"}, environ=environ)) == ["failed", "passed"]


def test_loop_items_that_hold_a_later_secret_keep_their_baselines_apart():
    steps = """
        secrets: [a, b]
        steps:
          - {id: each, tool: count, loop: ["{{one}}", "{{two}}"], snapshot: true}
          - {set: {a: one, b: two}}
    """
    run(steps, variables={"one": "first-token", "two": "second-token"}, update_snapshots=True)
    assert "token" not in FILE.read_text()
    assert_passed(run(steps, variables={"one": "third-token", "two": "fourth-token"}))


OWNERS = """
    steps:
      - {id: each, tool: echo, loop: "{{items}}", snapshot: true}
      - {id: sometimes, tool: echo, when: "size(items) > 1", snapshot: true}
      - block:
          - {id: first, tool: echo, args: {n: "{{items}}"}, snapshot: true}
          - {id: by_flag, tool: echo}
"""


@pytest.mark.parametrize("options", [{}, {"selection": Selection(patterns=["each"])}, {"fail_fast": True}])
def test_a_step_that_does_not_run_keeps_its_baselines(options):
    run(OWNERS, variables={"items": [1, 2]}, snapshot_all=True, update_snapshots=True)
    written = FILE.read_text()
    assert run(OWNERS, variables={"items": [3]}, **options).problems == []
    run(OWNERS, variables={"items": [3]}, prune=True, **options)
    assert FILE.read_text() == written


def test_a_baseline_of_no_step_is_named_once_and_dropped_on_request():
    kept = "{id: kept, tool: echo, args: {n: '{{n}}'}, snapshot: true}"
    rows = ["test.yaml", "--data", write("rows.csv", "n\n1\n2\n")]
    collection(f"steps: [{kept}, {{id: gone, tool: echo, snapshot: true}}]")
    workbench("run", *rows, "-u")
    collection(f"steps: [{kept}]")
    warned = workbench("run", *rows, "-q")
    assert warned.returncode == 0
    assert warned.all.count("2 baselines belong to no step: 'gone [n=1]', 'gone [n=2]'") == 1
    assert "unused-baseline" in workbench("validate", *rows).all
    assert "dropped 2 baselines" in workbench("run", *rows, "--prune-snapshots").all
    assert list(stored()) == ["kept [n=1]", "kept [n=2]"]


def prune(steps, *flags):
    collection(steps)
    done = workbench("run", "test.yaml", "--prune-snapshots", *flags)
    assert done.returncode == 0, done.all
    return sorted(stored())


@pytest.mark.slow
def test_the_baselines_of_items_and_rows_that_are_gone_are_pruned():
    steps = "steps: [{id: a, tool: echo, args: {n: '{{n}}'}, loop: %s, snapshot: true}]\nvars: {n: 0}"
    prune(steps % "[x, y]", "-u")
    assert len(prune(steps % "[x, y]", "-u", "--data", write("rows.csv", "n\n1\n2\n"))) == 6
    assert prune(steps % "[x]") == ["a [x]", "a [x] [n=1]", "a [x] [n=2]"]
    assert prune(steps % "[x]", "--data", write("rows.csv", "n\n2\n")) == ["a [x]", "a [x] [n=2]"]


@pytest.mark.slow
def test_a_run_that_cannot_tell_which_items_are_gone_prunes_none():
    step = "[{tool: echo, snapshot: true}]"
    tests = f"before_each: {step}\ntests: [{{name: a, %s, steps: {step}}}]"
    written = prune(tests % "loop: [x, y]", "-u")
    assert len(written) == 4
    assert prune(tests % "loop: [x, y], when: item == 'x'") == written
    assert prune(tests % "loop: [x, y]", "-k", "x") == written
    assert prune(tests % "loop: [x, y]", "--shard", "1/2") == written
    assert prune(tests % "loop: [x]", "-e", "n=1") == written
    assert prune(tests % "loop: [x]") == [key for key in written if "[y]" not in key]


def test_rows_that_ran_before_a_stop_keep_their_new_baselines():
    collection("steps: [{id: a, tool: echo, args: {n: '{{n}}'}, expect: {contains: x}, snapshot: true}]")
    workbench("run", "test.yaml", "--data", write("rows.csv", "n\nx\ny\nxx\n"), "-u", "--fail-fast")
    assert list(stored()) == ["a [n=x]"]


TESTS = """
    before_each: [{id: ready, tool: echo, snapshot: true}]
    tests:
      - {name: one, steps: [{tool: echo, args: {n: 1}, id: a, snapshot: true}]}
      - {name: "with {{item}}", loop: [x, y], steps: [{tool: echo, args: {n: "{{item}}"}, id: a, snapshot: true}]}
"""


def test_each_test_has_baselines_of_its_own_whichever_run():
    run(TESTS, update_snapshots=True)
    assert list(stored()) == [
        *(f"before_each / ready [{name}]" for name in ("one", "with x", "with y")),
        "one / a",
        *(f"with {{{{item}}}} / a [with {item}]" for item in "xy"),
    ]
    result = run(TESTS, selection=Selection(patterns=["with y"]))
    assert_passed(result)
    assert result.problems == []
    assert "'one / a'" in run(TESTS.replace("name: one", "name: renamed")).problems[0].message


def test_a_test_that_is_tried_again_meets_the_same_baseline():
    steps = "tests: [{name: t, steps: [{id: a, tool: echo, snapshot: true}, {tool: count, args: {fail_below: 2}}]}]"
    run(steps, update_snapshots=True, retries=1)
    assert list(stored()) == ["t / a"]
    assert run(steps, retries=1).tests[0].status == "passed"
