"""An agent has a suite written and scored, under the same limits as any run."""

import json
import sys
from pathlib import Path

import pytest
from support import SERVERS, workbench, write
from support.sittings import tools_called

pytestmark = pytest.mark.slow

APPROVED = {"approve_side_effects": True}
NEEDS_APPROVAL = ("APPROVAL_REQUIRED", 403)


def register(agent, *flags, **keys):
    args = ["-S", str(SERVERS / "tracker.py"), "--log", str(Path("log").resolve()), *flags]
    agent("register_target", name="t", command=sys.executable, args=args, **keys)


def suite(*steps):
    return str(write("t.yaml", json.dumps({"server": "t", "steps": steps}, indent=1)))


def test_without_approval_only_reads_are_learned(agent):
    register(agent)
    Path("sub").mkdir()
    learned = agent("learn_target", target="t", save_as="sub/reads")
    assert set(tools_called()) == {"get_issue", "list_issues"}
    assert (learned["saved_as"], learned["totals"]["tested"]) == (str(Path("sub/reads.yaml")), 2)
    assert "approve_side_effects: true" in learned["untested_tools"][0]["hint"]
    assert agent("run_collection", path="sub/reads.yaml")["status"] == "passed"
    assert workbench("run", "sub/reads.yaml").returncode == 0
    assert agent.refusal("learn_target", target="t", save_as="sub/reads.yaml") == ("FILE_EXISTS", 409)
    assert agent.refusal("learn_target", target="t", save_as="b.yaml", allow=["delete_issue"]) == NEEDS_APPROVAL
    assert agent.refusal("learn_target", target="t", save_as="../b.yaml") == ("PATH_NOT_ALLOWED", 403)
    assert "no key 'value'" in agent.error("learn_target", target="t", save_as="b", hints={"value": {}})["message"]


def test_with_approval_writes_are_learned_and_the_suite_is_scored(start_agent, monkeypatch):
    monkeypatch.setenv("TRACKER_API_KEY", "key-of-the-server")
    agent = start_agent()
    register(agent, "--odd", env=["TRACKER_API_KEY"])
    hints, deny = {"values": {"password": "correct-horse-9"}}, ["get_weather", "fetch_page", "check_in", "delete_*"]
    learned = agent("learn_target", target="t", save_as="t.yaml", hints=hints, deny=deny, **APPROVED)
    assert any(name.startswith("what create_issue makes shows in") for name in learned["tests"])
    assert "get_vault" in tools_called()
    assert "delete_issue" not in tools_called()
    for secret in ("key-of-the-server", "correct-horse-9"):
        assert secret not in Path("t.yaml").read_text() + json.dumps(learned)
    files = [str(write(".env", "PASSWORD=correct-horse-9"))]
    scored = agent("mutate_collection", path="t.yaml", env_files=files, **APPROVED)
    by_command = json.loads(workbench("mutate", "t.yaml", "--env-file", *files, "-o", "json").stdout)
    assert 0 < scored["totals"]["caught"] <= scored["totals"]["changes"]
    assert {(one["line"], one.get("path")) for one in scored["survivors"] if one["kind"] == "field-dropped"} == {
        (one["line"], one["path"]) for one in by_command["survivors"] if one["kind"] == "field-dropped"
    }


def test_survivors_come_with_their_checks_and_fixing_needs_approval(agent):
    register(agent)
    path = suite({"tool": "get_issue", "args": {"id": 1}, "expect": {"path": "$.id", "equals": 1}})
    before, scored = Path(path).read_text(), agent("mutate_collection", path=path)
    assert {"path": "$.title", "equals": "Precious"} in [survivor["check"] for survivor in scored["survivors"]]
    assert agent.refusal("mutate_collection", path=path, fix=True) == NEEDS_APPROVAL
    assert Path(path).read_text() == before
    assert agent("mutate_collection", path=path, fix=True, **APPROVED)["score"] == 100 > scored["score"]
    assert "Precious" in Path(path).read_text()


def test_scoring_obeys_the_limits_of_a_run(agent):
    register(agent)
    error = agent.error("mutate_collection", path=suite({"tool": "delete_everything", "allow_destructive": True}))
    assert "refused without approval" in error["message"]
    assert tools_called() == []
    program = suite({"exec": [sys.executable, "-c", "pass"]})
    assert agent.refusal("mutate_collection", path=program, **APPROVED) == ("EXEC_NOT_ALLOWED", 403)
    assert agent.refusal("mutate_collection", path="../t.yaml") == ("PATH_NOT_ALLOWED", 403)
    slow = suite({"sleep": "60s"}, {"tool": "list_issues"})
    assert "no score" in agent.error("mutate_collection", path=slow, timeout_seconds=0.2)["message"]
