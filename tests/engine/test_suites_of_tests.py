"""Several files of tests as one command: sharing, dealing, ordering and repeating."""

import asyncio
from pathlib import Path

import pytest
from support import collection, logged, run_options, scripted, survivors, write

from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.selection import Selection
from mcp_workbench.engine.suite import Suite

LOGGING = scripted("--log", "log.jsonl")


def suite(*paths, **options):
    paths = [Path(path) for path in paths or ["."]]
    return asyncio.run(Suite(paths, run_options(**options), lambda event: None, Masker()).execute())


def names(report):
    assert [problem for run in report.runs for problem in run.errors] == []
    return [test.name for test in report.tests]


def idle_tests(file, count):
    write(f"{file}.yaml", f"tests: [{{name: '{file}{{{{item}}}}', loop: {list(range(count))}, steps: [{{sleep: 0}}]}}]")


@pytest.mark.parametrize(("isolation", "counts"), [("suite", [1, 2]), ("file", [1, 1])])
def test_files_share_a_server_only_if_they_ask(isolation, counts):
    collection(f"isolation: {isolation}", LOGGING, "base.yaml")
    for name in ("a.yaml", "deeper/b.yaml"):
        write(name, f"extends: {'../' * name.count('/')}base.yaml\ntests: [{{name: t, steps: [{{tool: count}}]}}]")
    assert [step.reply.output["n"] for step in suite().steps] == counts
    assert survivors() == []


def test_a_shared_servers_stderr_reaches_the_step():
    collection("isolation: suite\ntests: [{name: t, steps: [{tool: echo, args: {stderr: oops}}, {sleep: 0}]}]")
    collection("tests: [{name: t, steps: [{tool: echo, args: {stderr: oops}}, {sleep: 0}]}]", name="z.yaml")
    shared, own = suite().runs
    assert list(shared.steps[0].activity.stderr) == list(own.steps[0].activity.stderr)


def test_jobs_limit_tests_and_files_together():
    for name in "ab":
        write(f"{name}.yaml", "isolation: test\ntests: [{name: t, loop: [1, 2, 3], steps: [{sleep: 10ms}]}]")
    going, most = set(), []

    def count(event):
        match type(event).__name__:
            case "TestStarted":
                going.add(id(event.test))
                most.append(len(going))
            case "TestFinished":
                going.remove(id(event.test))

    asyncio.run(Suite([Path()], run_options(jobs=3), count, Masker()).execute())
    assert max(most) == 3


def test_shards_deal_every_test_once_however_they_are_shuffled():
    idle_tests("a", 4)
    idle_tests("c", 4)
    write("b.yaml", "steps: [{sleep: 0}]")
    reports = [suite(shard=(number, 3), shuffle=number) for number in (1, 2, 3)]
    assert sorted(name for report in reports for name in names(report)) == sorted(names(suite()))
    assert [len(report.outcomes) for report in reports] == [3, 3, 3]


def test_a_seed_gives_its_order_again_and_each_repeat_has_another():
    idle_tests("a", 8)
    first, second = ([test.name for test in run.tests] for run in suite(shuffle=7, repeat=2).runs)
    assert sorted(first) == sorted(second) == names(suite())
    assert first != second
    assert names(suite(shuffle=7)) == first
    assert names(suite(shuffle=8)) != first


def test_a_broken_file_is_told_once_however_often_it_is_repeated():
    write("a.yaml", "tests: [{name: t, steps: [{set: {n: missing}}]}]")
    assert len(suite(repeat=3).runs) == 1


def test_last_failed_narrows_until_all_is_mended():
    write(
        "a.yaml", "tests: [{name: 't{{item}}', loop: [1, 2, 3], steps: [{set: {n: item}, expect: {rule: n <= good}}]}]"
    )
    write("b.yaml", "steps: [{set: {n: '2'}, expect: {rule: n <= good}}]")
    idle_tests("c", 1)

    def again(good, **options):
        report = suite(variables={"good": good}, remember_failures=True, **options)
        return [outcome.name for outcome in report.outcomes]

    again(1)
    assert again(1, last_failed=True, fail_fast=True) == ["t2", "t3"]
    assert again(9, selection=Selection(patterns=["t1"])) == ["t1"]
    assert again(2, last_failed=True) == ["t2", "t3", "set n"]
    assert again(3, last_failed=True) == ["t3"]
    assert len(again(3, last_failed=True)) == 5


def test_rows_reach_a_tests_name_variables_and_condition():
    write("a.yaml", "tests: [{name: 'as {{who}}', vars: {n: '0'}, when: mode == 'on', steps: [{set: {m: n}}]}]")
    write("rows.csv", "who,n,mode\nann,1,on\nbob,2,off\n")
    report = suite("a.yaml", data=Path("rows.csv"))
    assert [(test.name, test.status) for test in report.tests] == [("as ann", "passed"), ("as bob", "skipped")]
    assert report.steps[0].captures == {"m": "1"}


def test_selecting_no_test_names_those_there_are_and_starts_nothing():
    collection("tests: [{name: reads, steps: [{tool: echo}]}]", LOGGING)
    (problem,) = suite(selection=Selection(patterns=["echo"])).runs[0].errors
    assert problem.message == "no test is selected"
    assert "'reads'" in problem.hint
    assert logged() == []


def test_coverage_gathers_what_isolated_tests_used():
    collection("isolation: test\ntests: [{name: a, steps: [{tool: echo}]}, {name: b, steps: [{tool: count}]}]")
    assert suite(coverage=True).coverage.tally("tools").used == 2
