"""Baselines: writing them, comparing with them, and what must not disturb or enter them."""

import json
from pathlib import Path

from support import assert_passed, collection, run, scripted, statuses, workbench, write

BASELINES = Path("test.snap.json")


def baselines():
    return json.loads(BASELINES.read_text())["snapshots"]


def steps(*lines):
    return "steps:\n" + "".join(f"  - {line}\n" for line in lines)


def test_a_baseline_is_missing_then_written_then_held_against_the_output():
    collection("steps: [{id: a, tool: echo, args: {list: [1, '{{n}}'], same: x}, snapshot: true}]")
    missing = workbench("run", "test.yaml", "-e", "n:=2")
    assert (missing.returncode, "--update-snapshots" in missing.stdout, BASELINES.exists()) == (1, True, False)
    assert "the snapshot was written" in workbench("run", "test.yaml", "-e", "n:=2", "-u").stdout
    changed = workbench("run", "test.yaml", "-e", "n:=3")
    assert changed.returncode == 1
    assert [line.strip() for line in changed.stdout.splitlines() if "$.list[1]:" in line] == [
        "- $.list[1]: 2",
        "+ $.list[1]: 3",
    ]
    assert baselines() == {"a": {"list": [1, 2], "same": "x"}}


def test_optional_paths_may_vary_come_and_go():
    text = "steps: [{id: a, tool: echo, args: '{{args}}', snapshot: {optional: $.at, ignore: '$.rows[*].id'}}]"
    run(text, variables={"args": {"at": 1, "rows": [{"id": 1, "n": 1}]}}, update_snapshots=True)
    written = BASELINES.read_text()
    assert_passed(run(text, variables={"args": {"rows": [{"id": 2, "n": 1}]}}))
    assert statuses(run(text, variables={"args": {"at": 1, "rows": [{"id": 1, "n": 2}]}})) == ["failed"]
    run(text, variables={"args": {"rows": [{"id": 2, "n": 1}]}}, update_snapshots=True)
    assert BASELINES.read_text() == written


def test_an_ignored_path_that_does_not_fit_the_output_hides_nothing():
    text = "steps: [{id: a, tool: echo, args: {rows: [{n: null}, 5]}, snapshot: {ignore: ['$.rows[?(@.n > 1)].id']}}]"
    assert_passed(run(text, update_snapshots=True))
    assert baselines() == {"a": {"rows": [{"n": None}, 5]}}


def test_a_snapshot_without_options_is_still_compared():
    assert statuses(run("steps: [{tool: echo, snapshot: {}}]")) == ["failed"]


def test_snapshot_all_covers_calls_that_do_not_opt_out_and_never_records_a_failure():
    text = steps(
        "{id: kept, tool: echo}",
        "{id: out, tool: echo, snapshot: false}",
        "{id: wrong, tool: echo, expect: {contains: nope}}",
        "{id: local, exec: 'true'}",
        "{id: each, resource: 'test://{{item}}', loop: [1, 2]}",
    )
    run(text, snapshot_all=True, update_snapshots=True)
    assert baselines() == {"kept": {}, "each [1]": "read test://1", "each [2]": "read test://2"}


def test_inserting_and_renaming_steps_disturbs_no_baseline():
    write("part.yaml", "steps: [{id: inner, tool: echo, args: {n: '{{n}}'}, snapshot: true}]")
    old = [
        "{tool: echo, args: {n: 1}, snapshot: true}",
        "{list: prompts, snapshot: true}",
        "{id: named, name: Before, tool: echo, args: {n: 2}, snapshot: true}",
        "{include: part.yaml, with: {n: 3}}",
    ]
    run(steps(*old), update_snapshots=True)
    new = ["{list: prompts}", "{include: part.yaml, with: {n: 4}}", "{tool: echo, args: {n: 5}, snapshot: true}"]
    result = run(steps(*new, *old).replace("Before", "After"))
    assert statuses(result) == ["passed", "failed", "failed", "passed", "passed", "passed", "passed"]
    assert {step.message for step in result.steps[1:3]} == {"there is no snapshot for this step yet"}


def test_a_call_has_a_baseline_for_each_server():
    servers = f"servers: {json.dumps({'a': scripted(), 'b': scripted()})}\n"
    old = ["{tool: count, server: b}", "{tool: count, server: b, snapshot: true}"]
    run(servers + steps(*old), False, update_snapshots=True)
    result = run(servers + steps("{tool: count, server: a, snapshot: true}", *old), False)
    assert statuses(result) == ["failed", "passed", "passed"]


def test_twin_steps_are_told_to_take_ids_when_they_fail():
    twin = "{tool: count, snapshot: true}"
    run(steps(twin, twin), update_snapshots=True)
    assert_passed(run(steps(twin, twin)))
    assert "Give it an 'id'" in run(steps("{tool: count}", twin, twin)).steps[1].checks[0].hint


def test_secrets_never_enter_a_baseline_and_may_change():
    text = """
        secrets: [password, session]
        steps:
          - {id: before, tool: echo, args: {url: "https://h/?s={{issued}}", n: "{{n}}"}, snapshot: true}
          - {id: login, tool: echo, args: {session: "{{issued}}"}, capture: {session: $.session}, snapshot: true}
          - {tool: echo, args: {"{{item}}": "is {{item}}"}, loop: ["{{password}}"], snapshot: true}
    """
    assert_passed(run(text, variables={"password": "hunter-one", "issued": "sess-one", "n": 1}, update_snapshots=True))
    assert "-one" not in BASELINES.read_text()
    assert_passed(run(text, variables={"password": "hunter-two", "issued": "sess-two", "n": 1}))
    assert statuses(run(text, variables={"password": "hunter-two", "issued": "sess-two", "n": 2}))[0] == "failed"


def test_a_damaged_baseline_file_is_named_and_kept():
    write(BASELINES, "<<<<<<< ours")
    (only,) = run("steps: [{tool: echo, snapshot: true}]", update_snapshots=True).steps
    assert (only.status, "is damaged" in only.message, BASELINES.read_text()) == ("error", True, "<<<<<<< ours")


def test_ignored_text_may_vary_while_the_rest_of_it_is_compared():
    text = "steps: [{id: a, tool: echo, args: '{{args}}', snapshot: {ignore_text: ['k\\d', '(?<=job )\\S+']}}]"
    run(text, variables={"args": {"k1": "job 12 done", "k2": 1}}, update_snapshots=True)
    assert baselines() == {"a": {"<ignored>": "job <ignored> done", "<ignored> #2": 1}}
    assert_passed(run(text, variables={"args": {"k7": "job x9 done", "k8": 1}}))
    for changed in ({"k7": "job x9 failed", "k8": 1}, {"k7": "job x9 done", "k8": 2}, {"k7": "job x9 done"}):
        assert statuses(run(text, variables={"args": changed})) == ["failed"]
    broken = run("steps: [{tool: echo, snapshot: {ignore_text: '(a'}}]")
    assert "invalid regular expression" in broken.errors[0].message


def test_a_program_with_a_credential_finds_its_baseline_again():
    text = "steps: [{exec: echo --token hunter2-XYZZY, snapshot: true}]"
    assert_passed(run(text, update_snapshots=True))
    assert_passed(run(text))


def test_a_computed_path_cannot_be_ignored():
    result = run("steps: [{tool: echo, args: {rows: [1]}, snapshot: {ignore: '$.rows.`len`'}}]", update_snapshots=True)
    assert (statuses(result), "cannot be left out" in result.steps[0].message) == (["error"], True)
