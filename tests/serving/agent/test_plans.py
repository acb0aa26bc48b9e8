"""The plans of `workbench mcp`."""

import shlex
import sys
import time
from pathlib import Path

import pytest
from support import calls, run_file, statuses, survivors, wait_until, write

from mcp_workbench.reports.history import history_files, recall

NAP = [{"sleep": "1ms"}]
LOCKED = ("PLAN_LOCKED", 409)


def exiting(code, **keys):
    return {"command": shlex.join([sys.executable, "-S", "-c", f"raise SystemExit({code})"]), **keys}


def states(status):
    return {stream["id"]: stream["state"] for stream in status["streams"]}


def test_a_plan_from_start_to_finish(start_agent):
    agent = start_agent(allow_exec=True)
    agent.register()
    use = {"tool": "echo", "args": {"n": "{{n}}"}, "expect": {"path": "$.n", "equals": 7}}
    plan_id = agent.plan(
        {"id": "use", "needs": ["make"], "steps": [use], "verify": [exiting(3, critical=False), exiting(0)]},
        {
            "id": "make",
            "description": "Makes it",
            "steps": [{"tool": "echo", "args": {"n": 7}, "capture": {"n": "$.n"}}],
        },
        targets=["s"],
    )
    assert agent("plan_status", plan_id=plan_id)["percent"] == 0
    assert agent("plan_execute", plan_id=plan_id)["order"] == [["make"], ["use"]]
    status = agent("plan_status", plan_id=plan_id, wait_seconds=100)
    assert (status["state"], status["percent"], states(status)) == ("passed", 100, {"use": "passed", "make": "passed"})

    kept = write("kept.yaml", "mine")
    assert agent.refusal("plan_complete", plan_id=plan_id, save_as="kept.yaml") == ("FILE_EXISTS", 409)
    done = agent("plan_complete", plan_id=plan_id, save_as="tests/plan.yaml")
    assert "2 of 2 streams passed" in done["summary"]
    assert done["summary"].endswith("Commands: 1 passed, 1 failed.")
    assert [(item["critical"], "3" in item["message"]) for item in done["commands"]["failed"]] == [(False, True)]
    assert (recall(history_files()[0])[0].runs[0].run_id, kept.read_text()) == (done["run_id"], "mine")
    assert statuses(run_file("tests/plan.yaml")) == ["passed", "failed", "passed", "passed"]
    assert agent("run_collection", path="tests/plan.yaml")["status"] == "passed"
    assert agent.refusal("plan_status", plan_id=plan_id) == ("PLAN_NOT_FOUND", 404)
    assert survivors() == []


def test_a_failure_names_its_stream_and_step(start_agent):
    agent = start_agent(allow_exec=True)
    plan_id = agent.plan(
        {"id": "build", "verify": [exiting(1), exiting(0)]},
        {"id": "ship", "needs": ["build"], "steps": NAP},
        {"id": "other", "steps": NAP},
    )
    status = agent.finish(plan_id)
    assert states(status) == {"build": "failed", "ship": "skipped", "other": "passed"}
    assert (status["state"], status["error"]["code"], status["error"]["status"]) == ("failed", "EXECUTION_FAILED", 500)
    assert (status["failure"]["stream"], "SystemExit(1)" in status["failure"]["step"]) == ("build", True)
    commands = agent("plan_complete", plan_id=plan_id)["commands"]
    assert {key: len(entries) for key, entries in commands.items()} == {"passed": 0, "failed": 1, "not_run": 1}


def test_streams_run_together_or_in_order(agent):
    meet = [{"tool": "barrier", "args": {"parties": 2}}]
    together = agent.plan({"id": "a", "steps": meet}, {"id": "b", "steps": meet}, targets=["s"])
    assert agent.finish(together, approve_side_effects=True)["state"] == "passed"
    streams = [
        {"id": name, "steps": [{"sleep": pause}, {"tool": "echo", "args": {"by": name}}]}
        for name, pause in (("a", "200ms"), ("b", "1ms"))
    ]
    agent.finish(agent.plan(*streams, targets=["s"]), parallel=False)
    assert [call["arguments"]["by"] for call in calls()[2:]] == ["a", "b"]


def test_a_running_plan_is_locked_and_can_be_cancelled(agent):
    slow = [*NAP, {"block": [{"sleep": "1h", "name": "long"}], "always": [{"tool": "echo"}]}]
    plan_id = agent.plan({"id": "a", "steps": slow}, {"id": "b", "needs": ["a"], "steps": NAP}, targets=["s"])
    assert agent("plan_execute", plan_id=plan_id)["state"] == "running"
    wait_until(lambda: agent("plan_status", plan_id=plan_id)["streams"][0].get("current_step") == "long")
    status = agent("plan_status", plan_id=plan_id, wait_seconds=0.01)
    assert (status["state"], status["percent"], states(status)) == ("running", 25, {"a": "running", "b": "pending"})
    assert agent.refusal("plan_add_stream", plan_id=plan_id, id="c", steps=NAP) == LOCKED
    assert agent.refusal("plan_execute", plan_id=plan_id) == agent.refusal("plan_complete", plan_id=plan_id) == LOCKED
    agent("plan_cancel", plan_id=plan_id)
    status = agent("plan_status", plan_id=plan_id, wait_seconds=100)
    assert (status["state"], states(status), "failure" in status) == (
        "cancelled",
        {"a": "cancelled", "b": "skipped"},
        False,
    )
    assert (len(calls()), survivors()) == (1, [])
    assert agent("plan_complete", plan_id=plan_id)["state"] == "cancelled"


def test_a_stream_has_a_timeout(agent):
    status = agent.finish(agent.plan({"id": "a", "steps": [{"sleep": "1h"}], "timeout_seconds": 0.05}))
    assert status["failure"]["message"] == "stream 'a' did not finish within 50ms"


def test_a_dry_run_starts_nothing(agent):
    plan_id = agent.plan({"id": "a", "steps": [{"tool": "echo"}]}, targets=["s"], dry_run=True)
    assert states(agent.finish(plan_id)) == {"a": "checked"}
    assert "Nothing was run" in agent("plan_complete", plan_id=plan_id, save_as="plan.yaml")["summary"]
    assert (Path("log.jsonl").exists(), Path("plan.yaml").exists(), history_files()) == (False, True, [])


def test_mistakes_are_refused_and_can_be_mended(agent):
    plan_id = agent.plan(max_steps=2)
    assert agent.refusal("plan_init", task="x", targets=["nobody"]) == ("TARGET_NOT_FOUND", 404)
    assert agent.refusal("plan_execute", plan_id=plan_id) == ("NO_STREAMS", 400)
    assert agent.refusal("plan_add_stream", plan_id=plan_id, id="a", steps=NAP * 3) == ("TOO_MANY_STEPS", 400)
    assert "slep" in agent.error("plan_add_stream", plan_id=plan_id, id="a", steps=[{"slep": "1s"}])["message"]
    agent("plan_add_stream", plan_id=plan_id, id="a", needs=["b"], steps=NAP)
    agent("plan_add_stream", plan_id=plan_id, id="b", needs=["a"], steps=NAP)
    error = agent.error("plan_execute", plan_id=plan_id)
    assert (error["code"], error["status"], "a → b → a" in error["problems"][0]) == ("EXECUTION_FAILED", 500, True)
    assert agent.refusal("plan_complete", plan_id=plan_id) == ("PLAN_NOT_EXECUTED", 409)
    agent("plan_add_stream", plan_id=plan_id, id="b", steps=NAP)
    assert agent.finish(plan_id)["state"] == "passed"


@pytest.mark.parametrize("tool", ["plan_execute", "plan_status", "plan_cancel", "plan_complete"])
def test_an_unknown_plan(agent, tool):
    assert agent.refusal(tool, plan_id="plan-0") == ("PLAN_NOT_FOUND", 404)


def test_idle_plans_expire_and_running_ones_do_not(start_agent, monkeypatch):
    agent = start_agent(plan_ttl=600)
    idle, busy = agent.plan(), agent.plan({"id": "a", "steps": [{"sleep": "1h"}]})
    agent("plan_execute", plan_id=busy)
    later = time.monotonic() + 601
    monkeypatch.setattr("mcp_workbench.serving.agent.plans.monotonic", lambda: later)
    assert "idle for 10m" in agent.error("plan_status", plan_id=idle)["hint"]
    assert agent("plan_status", plan_id=busy)["state"] == "running"


def test_a_verifying_command_that_needs_a_shell_is_refused(start_agent):
    agent = start_agent(allow_exec=True)
    error = agent.error("plan_add_stream", plan_id=agent.plan(), id="a", verify=[{"command": "true && false"}])
    assert (error["code"], "sh -c" in error["hint"]) == ("INVALID_INPUT", True)
