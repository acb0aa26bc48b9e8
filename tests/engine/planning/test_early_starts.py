"""Servers that were started early, through the real command: their use, their failures and their end."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import SERVERS, WORKBENCH, collection, scripted, survivors, wait_until, workbench, write
from support.keeping import LOG, keeper, pids

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs flock and signals")

MEETS_THE_NEXT = "{tool: look, args: {after_starts: 2}}"
LOOK = "{tool: look}"


def files(server, *steps):
    for number, step in enumerate(steps):
        collection(f"steps: [{step}]", server, f"{number}.yaml")


def assert_all_left_by_themselves():
    assert survivors(LOG) == []
    assert sorted(pids("ended")) == sorted(pids("started"))


def test_the_server_that_was_started_early_is_the_one_that_is_used():
    files(keeper(start_early=True), MEETS_THE_NEXT, LOOK, LOOK)
    assert workbench("run", ".").returncode == 0
    assert sorted(pids("used")) == sorted(pids("started"))
    assert_all_left_by_themselves()


def test_each_test_gets_the_folder_that_its_server_was_given():
    own = "{tool: look, args: {after_starts: 2}, expect: {path: $.arguments, equals: ['{{$tmp}}']}, capture: {a: $}}"
    tests = ", ".join(f"{{name: {name}, steps: [{own}]}}" for name in "abc")
    collection(f"isolation: test\ntests: [{tests}]", keeper("{{$tmp}}"))
    done = workbench("run", ".", "-o", "json")
    assert done.returncode == 0
    folders = {step["captures"]["a"]["arguments"][0] for step in json.loads(done.stdout)["runs"][0]["steps"]}
    assert len(folders) == len(pids("started")) == 3
    assert not any(Path(folder).exists() for folder in folders)


def test_fail_fast_ends_the_servers_that_wait():
    files(keeper(start_early=True), "{tool: look, args: {after_starts: 2}, expect: {equals: other}}", LOOK, LOOK)
    assert workbench("run", ".", "--fail-fast").returncode == 1
    assert len(pids("used")) == 1
    assert_all_left_by_themselves()


@pytest.mark.slow
def test_what_it_printed_while_it_waited_counts_against_it():
    files(keeper(start_early=True, env={"BANNER": "Welcome"}), MEETS_THE_NEXT, LOOK)
    runs = json.loads(workbench("run", ".", "-o", "json").stdout)["runs"]
    first, second = (run["steps"][0]["warnings"] for run in runs)
    assert "Welcome" in first[0]
    assert second == first


@posix
def test_a_server_that_bears_no_other_copy_passes_all_the_same():
    tests = ", ".join(f"{{name: {name}, steps: [{MEETS_THE_NEXT}]}}" for name in "abcd")
    collection(f"isolation: test\ntests: [{tests}]", keeper("{{$tmp}}", env={"LOCK": "lock"}))
    done = workbench("run", ".", "--strict")
    assert done.returncode == 0, done.all
    assert survivors(LOG) == []


@pytest.mark.slow
@posix
@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGTERM], [signal.SIGINT, signal.SIGTERM]])
def test_a_signal_ends_the_servers_that_wait(signals):
    files(keeper(start_early=True), f"{LOOK}, {{sleep: 1m}}", LOOK)
    with subprocess.Popen([WORKBENCH, "run", "."], stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: len(pids("started")) == 2)
        for number in signals:
            process.send_signal(number)
    assert process.returncode == 130
    wait_until(lambda: not survivors(LOG))
    if len(signals) == 1:
        assert_all_left_by_themselves()


@pytest.mark.slow
def test_so_does_being_killed():
    files(keeper(start_early=True), f"{LOOK}, {{sleep: 1m}}", LOOK)
    with subprocess.Popen([WORKBENCH, "run", "."], stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: len(pids("started")) == 2)
        process.kill()
    wait_until(lambda: not survivors(LOG))


@pytest.mark.slow
def test_a_fault_of_ours_ends_the_servers_that_wait():
    files(keeper(start_early=True), MEETS_THE_NEXT, LOOK)
    faulty = """
        from mcp_workbench.cli.main import main
        from mcp_workbench.engine.run import Run

        Run._report_late_warnings = lambda self: 1 / 0
        main()
    """
    done = subprocess.run([sys.executable, write("faulty.py", faulty), "run", "."], capture_output=True, text=True)
    assert "ZeroDivisionError" in done.stderr
    assert_all_left_by_themselves()


@pytest.mark.slow
def test_a_program_that_is_missing_is_reported_as_without_an_early_start():
    def second_step(start_early):
        collection(f"steps: [{LOOK}]", keeper(), "a.yaml")
        collection(f"steps: [{LOOK}]", {"command": "no-such-program", "start_early": start_early}, "b.yaml")
        done = workbench("run", ".", "-o", "json")
        step = json.loads(done.stdout)["runs"][1]["steps"][0]
        return done.returncode, step["status"], step["message"]

    assert second_step(True) == second_step(False)


@pytest.mark.slow
@pytest.mark.parametrize("probe", ["die", "wedge"])
def test_a_server_that_must_be_started_twice_still_is(probe):
    files(scripted("--probe", probe, "--log", "log.jsonl", start_early=True), "{tool: echo}", "{tool: echo}")
    assert workbench("run", ".", "--strict").returncode == 0
    assert survivors() == []


@pytest.mark.slow
def test_a_retry_gets_a_new_server_and_the_tests_after_it_theirs():
    failing = "{tool: look, args: {after_starts: 2}, expect: {equals: other}}"
    tests = f"[{{name: a, steps: [{failing}]}}, {{name: b, steps: [{LOOK}]}}]"
    collection(f"isolation: test\ntests: {tests}", keeper("{{$tmp}}"))
    done = workbench("run", ".", "--retries", "1", "-o", "json")
    assert [test["status"] for test in json.loads(done.stdout)["runs"][0]["tests"]] == ["failed", "passed"]
    assert len(set(pids("used"))) == 3
    assert_all_left_by_themselves()


@pytest.mark.slow
@pytest.mark.parametrize("last", ["{tool: bump, expect: {path: $.count, equals: 1}}", "{tool: bump, server: nobody}"])
def test_servers_behind_a_url_are_started_early_and_once(last):
    noting = "import os, runpy; print('{\"pid\": %d}' % os.getpid(), file=open('log.jsonl', 'a'), flush=True); "
    admin = {
        "command": sys.executable,
        "args": ["-S", "-c", f"{noting}runpy.run_path({str(SERVERS / 'roles.py')!r}, None, '__main__')", "{{$port}}"],
        "url": "http://127.0.0.1:{{$port}}/mcp",
        "auth": {"type": "bearer", "token": "admin-token"},
        "start_early": True,
    }
    servers = f"servers: {json.dumps({'admin': admin, 'nobody': {'process': 'admin'}})}"
    write("a.yaml", f"{servers}\nsteps: [{{tool: bump}}, {{sleep: 300ms}}]")
    write("b.yaml", f"{servers}\nsteps: [{last.replace('nobody', 'nobody, expect: {http_status: 401}')}]")
    done = workbench("run", ".", "--trace")
    assert done.returncode == 0, done.all
    assert done.all.count("started the server, and waiting") == 1
    assert len(Path("log.jsonl").read_text().splitlines()) == 2
    assert survivors() == []


@pytest.mark.slow
def test_a_run_of_one_file_loads_nothing_of_this():
    collection(f"steps: [{LOOK}]", keeper(start_early=True))
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "mcp_workbench", "run", "."], capture_output=True)
    assert done.returncode == 0
    assert b"engine.execution.pool" in done.stderr
    assert [name for name in (b"early_", b"head_start", b"foresight") if name in done.stderr] == []
