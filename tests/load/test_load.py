"""Load tests against real servers, whose own logs say what they got."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support import (
    WORKBENCH,
    calls,
    collection,
    logged,
    run,
    run_options,
    scripted,
    survivors,
    workbench,
    write,
)

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.secrets import Masker
from mcp_workbench.load.plan import Schedule, read_script
from mcp_workbench.load.runner import LoadTest

pytestmark = pytest.mark.slow

LOGGING = scripted("--log", "log.jsonl")
HANGING = "steps:\n  - block: [{tool: wait, args: {seconds: 100}}]\n    always: [{tool: echo}]"


def load(text, server=LOGGING, data=None, allow_remote=False, **schedule):
    script = read_script(collection(text, server), run_options(data=data), Masker(), allow_remote=allow_remote)
    return asyncio.run(LoadTest(script, Schedule(**schedule)).execute())


def figures(*arguments, **keywords):
    return load(*arguments, **keywords).as_json()


def test_the_command_counts_what_the_servers_count_over_two_processes():
    file = collection(
        """
        vars: {mine: "{{$uuid}}"}
        steps:
          - {id: add, tool: echo, args: {id: "{{mine}}"}, capture: {got: $.id}}
          - {tool: echo, args: {id: "{{got}}"}, expect: {path: $.id, equals: "{{mine}}"}}
        """,
        LOGGING,
    )
    flags = ["--vus", 3, "--processes", 2, "--iterations", 40, "-R", "out", "-o", "json"]
    result = workbench("load", file, *flags, "--threshold", "error_rate<1%", "--threshold", "add.calls>40")
    report = json.loads(result.stdout)
    assert result.returncode == 1
    assert [(item["actual"], item["passed"]) for item in report["thresholds"]] == [(0, True), (40, False)]
    assert (report["iterations"], report["calls"], report["failures"], report["connections"]) == (40, 80, 0, 3)
    assert list(Counter(call["arguments"]["id"] for call in calls()).values()) == [2] * 40
    assert sum(point["calls"] for point in report["timeline"]) == 80
    assert 0 < report["latency_ms"]["p50"] <= report["latency_ms"]["p95"] <= report["latency_ms"]["max"]
    assert report["calls_per_s"] == pytest.approx(80_000 / report["duration_ms"], rel=0.1)
    assert json.loads(Path("out", f"{report['run_id']}.json").read_text()) == report
    assert Path("out/report.html").read_text().count("<svg") == 4
    assert sum("pid" in entry for entry in logged()) == 3 and survivors() == []


def test_failures_are_told_apart_by_cause():
    report = figures(
        """
        steps:
          - {tool: echo, expect: {contains: absent}}
          - {tool: reply, args: {error: {code: -32603, message: broken}}}
          - {tool: reply, args: {result: {content: [], isError: true}}}
          - {tool: promised, args: {text: plain}}
          - {tool: typed, args: {count: many}}
          - {tool: raw, args: {line: ""}, timeout: 10ms}
          - {tool: raw, args: {line: '{"jsonrpc": "2.0", "id": $ID, "result": 1}'}}
          - {id: fine, tool: echo}
          - {from: fine, expect: {contains: absent}}
          - {tool: crash}
        """,
        iterations=2,
    )
    causes = ["check", "error -32603", "tool error", "bad result", "precheck", "timeout", "no answer", None, "check"]
    assert [step["failures_by_cause"] for step in report["steps"]] == [
        {cause: 2} if cause else {} for cause in [*causes, "connection"]
    ]
    assert (report["calls"], report["failures"], report["error_rate"]) == (len(calls()), 18, 1)
    assert (report["connections"], report["failed_iterations"]) == (2, 2)
    assert "broken" in report["steps"][1]["examples"]["error -32603"]


def test_retries_are_calls_and_handled_failures_are_not_failures():
    report = figures(
        """
        steps:
          - {tool: count, args: {fail_below: 3}, retry: {retries: 5, delay: 1ms}}
          - {tool: echo, expect: {contains: absent}, ignore_errors: true}
          - block: [{tool: echo, expect: {contains: absent}}]
            rescue: [{tool: echo}]
        """,
        iterations=2,
    )
    assert [report[key] for key in ("calls", "retries", "handled", "failures")] == [10, 2, 4, 0]
    assert len(calls()) == 10


def test_it_fails_when_no_call_passes_and_warns_when_only_some_fail():
    assert load("steps: [{tool: echo, expect: {contains: absent}}]", iterations=3).exit_code == 1
    some = load("steps: [{tool: count, args: {fail_below: 3}}]", iterations=3)
    assert some.exit_code == 0
    assert "2 failures did not fail the test" in some.warnings()[-1].message


def test_http_statuses_are_causes(http_server):
    report = figures("steps: [{tool: status, args: {code: 429}}]", http_server(), vus=2, iterations=4)
    assert (report["failures_by_cause"], report["status"]) == ({"HTTP 429": 4}, "failed")


def test_a_server_that_cannot_start_ends_the_test_at_once():
    outcome = load("steps: [{tool: echo}]", {"command": "no-such-program"}, vus=2, processes=2, duration=1000)
    assert outcome.totals.elapsed == 0
    assert (outcome.exit_code, outcome.error.message) == (3, "command not found: no-such-program")


def test_a_fixed_rate_counts_the_wait_behind_a_slow_server():
    """Five are due within 4 ms, so the last cannot end sooner than 246 ms after its planned start."""
    report = figures("steps: [{tool: wait, args: {seconds: 0.05}}]", rate=1000, iterations=5)
    assert report["latency_ms"]["max"] >= 245 and report["late_ms"]["max"] >= 195
    assert report["calls"] == len(calls()) == 5


def test_a_stalled_server_cannot_hide_what_was_never_sent():
    outcome = load(HANGING, rate=100, duration=0.1, grace=0.9)
    assert outcome.as_json()["failures_by_cause"] == {"not started": 9, "unfinished": 1}
    assert [call["name"] for call in calls()] == ["wait", "echo"]


def test_users_join_during_the_ramp_and_run_side_by_side(http_server):
    report = figures("steps: [{tool: barrier, args: {parties: 2}}]", http_server(), vus=2, ramp_up=0.4, iterations=2)
    assert (report["connections"], report["timeline"][-1]["vus"]) == (2, 2)
    assert report["duration_ms"] >= 200 and report["failures"] == 0


def test_a_duration_lets_the_last_iteration_finish():
    report = figures("steps: [{tool: wait, args: {seconds: 0.4}}, {tool: echo}]", duration=0.3)
    assert (report["iterations"], report["calls"], report["failures"], len(calls())) == (1, 2, 0, 2)


def test_each_iteration_takes_the_next_row():
    load('steps: [{tool: echo, args: {n: "{{n}}"}}]', data=write("rows.csv", "n\na\nb\nc\n"), vus=2, iterations=7)
    assert Counter(call["arguments"]["n"] for call in calls()) == {"a": 3, "b": 2, "c": 2}


def test_a_row_that_a_connection_is_made_from_stays_with_its_user(http_server):
    server = {"url": http_server("--log", "log.jsonl"), "headers": {"X-User": "{{who}}"}}
    text = 'steps: [{tool: barrier, args: {parties: 2, who: "{{who}}"}}]'
    load(text, server, write("rows.csv", "who\nann\nbob\ncy\n"), vus=2, iterations=6)
    sent = [entry for entry in logged() if entry.get("method") == "tools/call"]
    pairs = Counter((entry["headers"]["x-user"], entry["params"]["arguments"]["who"]) for entry in sent)
    assert pairs == {("ann", "ann"): 3, ("bob", "bob"): 3}


def test_every_iteration_is_held_against_the_same_snapshot():
    text = "steps: [{tool: echo, args: {a: 1}, snapshot: true}, {tool: count, snapshot: true}]"
    run(text, update_snapshots=True)
    assert [step["failures"] for step in figures(text, iterations=3)["steps"]] == [0, 2]


def test_captured_secrets_are_masked_and_do_not_pile_up():
    outcome = load(
        """
        secrets: [token]
        vars: {fresh: "hunter-{{$uuid}}"}
        steps:
          - {tool: reply, args: {error: {code: 1, message: "early {{fresh}}"}}}
          - {tool: echo, args: {value: "{{fresh}}"}, capture: {token: $.value}}
        """,
        iterations=5,
    )
    assert "early ***" in json.dumps(outcome.as_json()) and "hunter" not in json.dumps(outcome.as_json())
    assert outcome.script.masker.text(calls()[1]["arguments"]["value"]).startswith("hunter")


def test_a_host_that_is_not_spelt_as_loopback_needs_the_flag(http_server):
    url = http_server("--log", "log.jsonl").replace("127.0.0.1", "127.1")  # Still our own server.
    with pytest.raises(WorkbenchError) as raised:
        load("steps: [{tool: echo, when: 'true'}]", url, iterations=1)
    assert "--allow-remote" in raised.value.hint
    servers = json.dumps({"near": scripted(), "far": {"url": "{{url}}"}})
    late = f"servers: {servers}\nsteps: [{{tool: echo, args: {{u: '{url}'}}, capture: {{url: $.u}}}}, {{tool: echo, server: far}}]"
    assert "is not this machine" in figures(late, False, iterations=1)["steps"][1]["examples"]["not sent"]
    assert [entry for entry in logged() if "pid" not in entry] == []
    assert figures("steps: [{tool: echo}]", url, allow_remote=True, iterations=2)["calls"] == len(calls()) == 2


@pytest.mark.parametrize(
    "text, flags, message",
    [
        ("steps: [{tool: echo}]", ["--vus", 1, "--processes", 2], "--processes 2 is more than --vus 1"),
        ("steps: [{tool: echo}]", ["--duration", "1s", "--ramp-up", "2s"], "--ramp-up is longer"),
        ("steps: [{sleep: 1ms}]", [], "no step that calls a server"),
        ("steps: [{tool: echo}]", ["-k", "other"], "no step is selected"),
    ],
)
def test_nothing_starts_after_a_slip(text, flags, message):
    result = workbench("load", collection(text, LOGGING), *flags)
    assert (result.returncode, logged()) == (2, []) and message in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_ctrl_c_in_the_live_view_cleans_up_and_reports():
    screen, terminal = os.openpty()
    environ = {**os.environ, "CI": "", "TERM": "xterm"}
    command = [WORKBENCH, "load", collection(HANGING, LOGGING), "--vus", "2", "--duration", "90s", "-R", "out"]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environ) as process:
        os.close(terminal)
        shown = b""
        while b"p95 latency" not in shown or len(calls()) < 2:
            shown += os.read(screen, 65536)
        process.send_signal(signal.SIGINT)
        while b"Report:" not in shown:
            shown += os.read(screen, 65536)
    os.close(screen)
    report = json.loads(next(Path("out").glob("*.json")).read_text())
    assert (process.returncode, report["status"], report["failures"]) == (130, "interrupted", 0)
    assert b"Interrupted" in shown and report["calls"] == len(calls()) == 4
    assert survivors() == []


def test_locust_plays_a_collection_with_a_master_and_two_workers():
    collection(
        """
        steps:
          - {id: good, tool: wait, args: {seconds: 0.02, n: "{{n}}"}}
          - {id: bad, tool: echo, expect: {contains: absent}}
        """,
        LOGGING,
    )
    write("rows.csv", "n\neven\nodd\n")
    write(
        "locustfile.py",
        """
        import gevent
        from locust import events, runners
        from locust.exception import StopUser
        from locust.runners import MasterRunner

        from mcp_workbench.load.locust import CollectionUser

        runners.HEARTBEAT_LIVENESS = 60  # On a busy machine, three seconds of silence mean nothing.

        class Tester(CollectionUser):
            collection = "test.yaml"
            data = "rows.csv"
            workers = 2
            plays = 0

            def wait_time(self):
                self.plays += 1
                if self.plays == 3:
                    raise StopUser
                return 0

        @events.init.add_listener
        def quit_when_all_is_told(environment, **_):
            def watch():
                while environment.stats.total.num_requests < 14 or environment.runner.user_count:
                    gevent.sleep(0.1)
                environment.runner.quit()

            if isinstance(environment.runner, MasterRunner):
                gevent.spawn(watch)
        """,
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    locust = [sys.executable, "-m", "locust"]
    lead = ["--master", "--master-bind-host", "127.0.0.1", "--master-bind-port", port, "--expect-workers", "2"]
    lead += ["--headless", "-u", "2", "-r", "2", "-t", "90s", "--json-file", "stats"]
    follow = ["--worker", "--master-host", "127.0.0.1", "--master-port", port]
    with open("output", "w") as output:
        processes = [
            subprocess.Popen([*locust, *flags], stdout=output, stderr=output) for flags in (lead, follow, follow)
        ]
    try:
        codes = [process.wait(100) for process in processes]
    finally:
        for process in processes:
            process.kill()
    stats = {
        row["name"]: (row["num_requests"], row["num_failures"]) for row in json.loads(Path("stats.json").read_text())
    }
    assert stats == {"connect": (2, 0), "good": (6, 0), "bad": (6, 6)}
    assert Counter(call["arguments"].get("n") for call in calls()) == {"even": 3, "odd": 3, None: 6}
    assert codes[0] == 1 and "check in bad: expected" in Path("output").read_text()
    assert survivors() == []


def test_a_missing_locust_says_how_to_get_it():
    code = "import sys; sys.modules['gevent'] = None; import mcp_workbench.load.locust"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert re.search(r"-m pip install 'gevent>=[\d.]+' 'locust>=[\d.]+'$", said)


def test_a_server_that_is_gone_fails_the_steps_after_one_that_ignores_errors():
    text = f"""
        servers: {{here: {json.dumps(scripted())}, gone: {{command: ./missing}}}}
        steps: [{{tool: echo}}, {{tool: echo, server: gone, ignore_errors: true}}, {{id: real, tool: echo, server: gone}}]
    """
    report = figures(text, False, iterations=2)
    assert (report["failed_iterations"], report["failures_by_cause"]) == (2, {"connection": 2})
    assert [step.name for step in run(text, False).failures] == ["real"]


def test_a_streams_deadline_counts_as_a_timeout():
    text = "steps: [{parallel: [{id: a, deadline: 50ms, steps: [{tool: wait, args: {seconds: 5}}]}]}]"
    assert figures(text, iterations=1)["failures_by_cause"] == {"timeout": 1}
