"""Many runs in one command: jobs, shards, revisions, and what a folder holds."""

import asyncio
import io
import json
from pathlib import Path

import pytest
from support import calls, collection, logged, run_options, scripted, survivors, workbench, write

from mcp_workbench.core.drawing.terminal import Terminal
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine import events
from mcp_workbench.engine.selection import Selection
from mcp_workbench.engine.suite import Suite
from mcp_workbench.reports.console import ConsoleReporter, Verbosity

LOGGING = scripted("--log", "log.jsonl")


def execute(paths=(".",), listener=lambda event: None, **options):
    return asyncio.run(Suite(list(map(Path, paths)), run_options(**options), listener, Masker()).execute())


def files(report):
    return [run.file for run in report.runs]


def test_jobs_run_files_together_and_each_is_printed_whole_and_in_order(http_server):
    server = {"url": http_server()}
    for name, wait in (("a", "200ms"), ("b", "0s"), ("c", "0s")):
        steps = f"[{{id: {name}1, tool: barrier, args: {{parties: 3}}}}, {{id: {name}2, sleep: {wait}}}]"
        collection(f"steps: {steps}", server, f"{name}.yaml")
    result = workbench("run", ".", "-j", 3, "-R", "out")
    assert result.returncode == 0, result.all
    lines = [line.split() for line in result.stdout.splitlines() if "✓" in line or ".yaml" in line]
    assert " ".join(words[1] for words in lines) == "a.yaml a1 a2 b.yaml b1 b2 c.yaml c1 c2"
    (report,) = Path("out").glob("*.json")
    assert [run["file"] for run in json.loads(report.read_text())["runs"]] == ["a.yaml", "b.yaml", "c.yaml"]


def test_no_more_runs_overlap_than_jobs_allows():
    for name in "abcde":
        collection("steps: [{sleep: 5ms}]", name=f"{name}.yaml")
    seen = []
    execute(listener=seen.append, jobs=2)
    changes = [isinstance(event, events.RunStarted) - isinstance(event, events.RunFinished) for event in seen]
    assert max(sum(changes[:end]) for end in range(len(changes))) == 2


def test_a_secret_is_held_back_until_it_is_known_when_runs_overlap():
    collection("steps: [{sleep: 0s}]", name="a.yaml")
    collection(
        "secrets: [t]\nsteps: [{tool: echo, args: {t: abcdef}}, {tool: echo, args: {t: abcdef}, capture: {t: $.t}}]",
        name="b.yaml",
    )
    shown, masker = io.StringIO(), Masker()
    console = ConsoleReporter(Terminal(shown), Terminal(shown), masker, Verbosity(responses=True))
    asyncio.run(Suite([Path()], run_options(jobs=2), console, masker).execute())
    assert (shown.getvalue().count('{"t": "***"}'), "abcdef" in shown.getvalue()) == (2, False)


def test_fail_fast_lets_started_runs_finish_and_a_rescued_failure_stops_nothing():
    collection("steps: [{block: [{set: {n: 1 / 0}}], rescue: [{sleep: 300ms}]}]", name="a.yaml")
    collection("steps: [{sleep: 1ms}]", name="b.yaml")
    collection("steps: [{set: {n: 1 / 0}}]", name="c.yaml")
    collection("steps: [{sleep: 0s}]", name="d.yaml")
    report = execute(jobs=2, fail_fast=True)
    assert [(run.file, run.status) for run in report.runs] == [
        ("a.yaml", "passed"),
        ("b.yaml", "passed"),
        ("c.yaml", "error"),
    ]


def test_stopping_cleans_up_every_run_in_flight_and_starts_no_other():
    for name in "abc":
        text = (
            "steps: "
            f"[{{block: [{{tool: wait, args: {{seconds: 100}}}}], always: [{{tool: echo, args: {{n: {name}}}}}]}}]"
        )
        collection(text, LOGGING, f"{name}.yaml")

    async def stop_when_busy():
        suite = Suite([Path()], run_options(jobs=2), lambda event: None, Masker())
        running = asyncio.create_task(suite.execute())
        while len(calls()) < 2:
            await asyncio.sleep(0.02)
        suite.stop()
        return await running

    report = asyncio.run(stop_when_busy())
    assert (report.exit_code, files(report), survivors()) == (130, ["a.yaml", "b.yaml"], [])
    assert sorted(call["arguments"]["n"] for call in calls()[2:]) == ["a", "b"]


def test_shards_cover_every_file_once_in_whatever_order_they_are_named():
    names = [collection("steps: [{sleep: 0s}]", name=f"{name}.yaml").name for name in "abcd"]
    names.append(write("e.yaml", "workbench: 1\nsteps: [").name)
    assert files(execute(names, shard=(1, 2))) == ["a.yaml", "c.yaml", "e.yaml"]
    assert files(execute(names[::-1], shard=(2, 2))) == ["d.yaml", "b.yaml"]


def test_a_shard_without_files_passes_but_a_selection_that_matches_nothing_fails_in_all():
    collection("steps: [{sleep: 0s}]", name="a.yaml")
    collection("steps: [{sleep: 0s, tags: fast}]", name="b.yaml")
    assert files(execute(shard=(1, 2), selection=Selection({"fast"}))) == ["b.yaml"]
    assert execute(shard=(2, 2), selection=Selection({"fsat"})).exit_code == 2
    empty = workbench("run", ".", "--shard", "2/2", "--tags", "fast", "-R", "out")
    assert (empty.returncode, "warning: shard 2 of 2 gets none of 1 file" in empty.stderr) == (0, True)


@pytest.mark.parametrize("flags", [("--shard", "0/2"), ("--shard", "3/2"), ("--shard", "2"), ("-j", "0")])
def test_impossible_shards_and_jobs_are_refused(flags):
    result = workbench("run", collection("steps: [{sleep: 0s}]"), *flags)
    assert (result.returncode, flags[0] in result.stderr, result.stdout) == (2, True, "")


def test_each_row_runs_once_for_each_revision():
    collection("steps: [{tool: echo, args: {n: '{{n}}'}, expect: {contains: ''}}]", LOGGING)
    write("rows.csv", "n\n1\n2\n")
    revisions = ["--protocol", "2024-11-05", "--protocol", "2025-11-25", "--protocol", "2024-11-05"]
    result = workbench("run", "test.yaml", "--data", "rows.csv", "-o", "json", *revisions)
    assert [(run["variant"], run["servers"][0]["protocol"]) for run in json.loads(result.stdout)["runs"]] == [
        (f"row {n}: n={n} · {revision}", revision) for n in (1, 2) for revision in ("2024-11-05", "2025-11-25")
    ]
    assert result.stderr.count("everything contains this") == 1


def test_a_revision_that_the_server_lacks_fails_alone():
    report = execute([collection("steps: [{tool: echo}]")], protocols=["2026-07-28", "2025-06-18"])
    assert [(run.variant, run.exit_code) for run in report.runs] == [("2026-07-28", 3), ("2025-06-18", 0)]


def test_one_revision_is_a_pin_and_no_label():
    result = workbench("run", collection("steps: [{tool: echo}]", LOGGING), "--protocol", "2025-03-26", "-o", "json")
    assert json.loads(result.stdout)["runs"][0]["variant"] is None
    assert logged()[1]["params"]["protocolVersion"] == "2025-03-26"


def test_in_a_folder_only_collections_run_and_a_broken_one_is_an_error():
    collection("steps: [{include: parts/outer.yaml}]", name="suite/real.yaml")
    write("suite/parts/outer.yaml", "steps: [{include: inner.yaml}]")
    write("suite/parts/inner.yaml", "steps: [{sleep: 0s}]")
    write("suite/broken.yaml", "server: demo\nsteps: [{tool: ")
    write("suite/rows.yaml", "- {tool: echo, title: a}")
    write("suite/real.snap.json", '{"format": 1, "snapshots": {}}')
    write("suite/server.lock.yaml", "serverInfo: {name: s}\nprotocolVersion: '2025-11-25'\ntools: [{name: list}]")
    write("suite/compose.yaml", "services: {db: {image: postgres}}")
    write("suite/ci.yml", "on: push\njobs: {test: {steps: [{run: make}]}}")
    report = execute(["suite"])
    assert [(run.file, run.exit_code) for run in report.runs] == [("suite/broken.yaml", 2), ("suite/real.yaml", 0)]
