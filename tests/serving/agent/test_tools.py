"""What the tools of `workbench mcp` give."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp_types import CreateMessageResult, ErrorData, TextContent
from support import calls, run_file, survivors, workbench, write
from support.clients import ERAS, listening, ts_client

from mcp_workbench.serving.agent.sizes import shortened, size_of
from mcp_workbench.serving.demo.server import build_demo

READS = {"readOnlyHint": True}


def tool(name, required=None, gives=None, **keys):
    schema = {"type": "object", "properties": required or {}, "required": list(required or {})}
    output = {"outputSchema": {"type": "object", "properties": gives}} if gives else {}
    return {"name": name, "inputSchema": schema, **output, **keys}


def contract(name, *tools):
    return str(
        write(name, json.dumps({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "tools": tools}))
    )


def test_inspecting_is_brief_unless_asked(agent):
    brief = agent("inspect_target", target="s")
    assert (brief["server"]["name"], brief["counts"]["prompts"]) == ("scripted", 3)
    typed = next(item for item in brief["items"] if item["name"] == "typed")
    assert (typed["read_only"], typed["arguments"][:2]) == (True, ["zip?: string", "count: integer"])
    (full,) = agent("inspect_target", target="s", names=["typed"])["items"]
    assert full["definition"]["inputSchema"]["required"] == ["count"]
    assert "typed" in agent.error("inspect_target", target="s", names=["typd"])["hint"]
    assert survivors() == []


def test_long_lists_come_in_pages_that_lose_nothing(agent):
    names = [f"tool_{number}" for number in range(250)]
    path = contract("big.json", *(tool(name, description="word " * 100) for name in names))
    seen, offset = [], 0
    while offset is not None:
        result = agent("inspect_target", target=path, offset=offset)
        seen.append([item["name"] for item in result["items"]])
        offset = result.get("next_offset")
    assert (len(seen) > 1, [name for part in seen for name in part]) == (True, names)


def test_checks_cost_and_diff(agent):
    old = contract("old.json", tool("get", {"id": {"type": "integer"}}, description="Reads one thing by its id."))
    new = contract("new.json", tool("get", {"id": {"$ref": "#/gone"}, "more": {"type": "string"}}), tool("put"))
    checks = agent("run_static_checks", target=new)
    first = checks["findings"][0]
    assert (checks["status"], first["severity"], "#/gone" in first["message"]) == ("failed", "error", True)
    assert agent("run_static_checks", target=new, ignore=[first["rule"]])["status"] == "passed"
    cost = agent("measure_context_cost", target=new, max_tokens=10)
    assert ([size["name"] for size in cost["tools"]], cost["within_budget"]) == (["get", "put"], False)
    assert cost["tokens"] == sum(size["tokens"] for size in cost["tools"])
    diff = agent("diff_contract", old=old, new=new)
    assert diff["breaking"]
    assert any("more" in change["where"] and change["severity"] == "breaking" for change in diff["changes"])
    assert agent("diff_contract", old=old, new=old)["changes"] == []


def test_a_target_keeps_its_state_until_it_is_restarted(agent):
    def count(**more):
        return agent("run_target_tool", target="s", tool="count", approve_side_effects=True, **more)["output"]["n"]

    assert [count(), count(), count(restart=True), count()] == [1, 2, 1, 2]
    crashed = agent(
        "run_target_tool", target="s", tool="crash", arguments={"stderr": "last words"}, approve_side_effects=True
    )
    assert (crashed["status"], crashed["stderr"], count()) == ("error", ["last words"], 1)
    agent.register()
    assert survivors() == []


def test_outcomes_of_a_single_call(agent):
    def call(name, arguments, **more):
        return agent("run_target_tool", target="s", tool=name, arguments=arguments, approve_side_effects=True, **more)

    assert call("reply", {"error": {"code": -32000, "message": "no"}})["error"]["code"] == -32000
    assert "outputSchema" in call("promised", {"text": "words"})["message"]
    assert call("typed", {"count": "x"}, precheck=False)["output"] == {"count": "x"}
    question = {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}}
    assert (
        call("ask", {"questions": [question]}, answers={"sampling": "yes"})["output"]["answers"][0]["content"]["text"]
        == "yes"
    )
    big = call("big", {"rows": 5000})
    assert (big["truncated"], big["output"]["rows"][0]["id"]) == (True, 0)
    error = agent.error("run_target_tool", target="s", tool="typed", arguments={"count": "x"})
    assert (error["code"], "precheck: false" in error["hint"]) == ("INVALID_INPUT", True)


def test_errors_say_what_to_do(agent):
    agent("register_target", name="dead", command=sys.executable, args=["-S", "-c", "raise SystemExit('need KEY')"])
    for name, more in (("inspect_target", {}), ("run_target_tool", {"tool": "x"})):
        error = agent.error(name, target="dead", **more)
        assert (error["code"], error["stderr"]) == ("TARGET_UNREACHABLE", ["need KEY"])
    assert "'target'" in agent.error("inspect_target", targt="s")["message"]
    assert "needs 'command' or 'url'" in agent.error("register_target", name="x")["message"]
    assert agent.error("run_collection", yaml="steps:\n  - tol: x")["message"].startswith("inline.yaml:2:")
    assert "no step is selected" in agent.error("run_collection", yaml="steps: [{sleep: 1ms}]", only=["x"])["message"]
    assert agent.refusal("build_report", run_ids=["x"]) == ("RUN_NOT_FOUND", 404)


def test_a_run_says_what_failed_and_can_be_reported(agent):
    write("rows.csv", "n\n1\n2")
    write(
        "a.yaml",
        "server: nothing\nsteps:\n  - {tool: typed, args: {count: '{{n}}'}, expect: {path: $.count, equals: 1}}",
    )
    result = agent("run_collection", path="a.yaml", target="s", data="rows.csv")
    (failure,) = result["failures"]
    assert (result["status"], result["totals"]["passed"], failure["at"]) == ("failed", 1, "a.yaml:3")
    assert ("2" in failure["row"], failure["checks"][0]["expected"], failure["checks"][0]["actual"]) == (True, 1, 2)
    report = agent("build_report", target="s", run_ids=[result["run_id"]])["markdown"]
    assert all(part in report for part in ("# Audit of scripted", "Context cost", "a.yaml:3"))


def test_a_run_of_tests_is_told_by_its_tests(agent):
    text = "tests: [{name: 'n {{item}}', loop: [1, 2, 3], steps: [{tool: echo, args: {n: '{{item}}'}, expect: {equals: {n: 1}}}]}]"
    result = agent("run_collection", yaml=text, target="s", only=["n 1", "n 2"])
    assert [(test["test"], test["status"]) for test in result["tests"]] == [("n 1", "passed"), ("n 2", "failed")]
    assert [failure["test"] for failure in result["failures"]] == ["n 2"]


def test_an_extended_file_must_be_inside_the_allowed_folder(agent):
    write("../outside.yaml", "vars: {n: 1}")
    text = "extends: ../outside.yaml\ntests: [{name: t, steps: [{sleep: 0}]}]"
    assert agent.refusal("run_collection", yaml=text) == ("PATH_NOT_ALLOWED", 403)


def test_a_run_is_bounded_in_time_and_size(agent):
    result = agent(
        "run_collection", yaml="steps: [{block: [{sleep: 1h}], always: [{sleep: 1ms}]}]", timeout_seconds=0.05
    )
    assert (result["status"], result["steps"][1]["status"]) == ("error", "passed")
    assert "stopped after 50ms" in result["problems"][0]
    steps = [{"tool": "echo", "loop": list(range(100)), "args": {"x": "y" * 900}, "expect": {"equals": 1}}]
    result = agent("run_collection", yaml=json.dumps({"steps": steps}), target="s")
    assert len(result["failures"]) + result["left_out"]["failures"] == result["totals"]["failed"] == 100


def test_what_one_run_calls_a_secret_does_not_spoil_the_next(agent):
    agent("run_collection", yaml="vars: {x: scripted}\nsecrets: x\nsteps: [{sleep: 1ms}]")
    assert agent("inspect_target", target="s")["server"]["name"] == "scripted"


@given(st.integers(0, 4), st.integers(1, 12), st.sampled_from(["x", "\x00" * 400, "é" * 400]), st.booleans())
def test_anything_can_be_shortened(depth, width, leaf, as_object):
    value = leaf
    for _ in range(depth):
        value = {f"{leaf}{key}": value for key in range(min(width, 4))} if as_object else [value] * min(width, 4)
    cut, was_cut = shortened(value, 3000)
    assert (size_of(cut) <= 3000, type(cut), was_cut) == (True, type(value), cut != value)


class TestScenarios:
    GOOD = {  # noqa: RUF012
        "name": "A count comes back",
        "steps": [
            {"tool": "typed", "args": {"count": 2}, "capture": {"n": "$.count"}},
            {"tool": "echo", "args": {"n": "{{n}}"}, "expect": [{"path": "$.n", "equals": 2}]},
        ],
    }

    def model(self, start_agent, answer, era=ERAS[0]):
        self.asked = []

        async def sample(context, params):
            self.asked.append(params.messages[0].content.text)
            if isinstance(answer, ErrorData):
                return answer
            return CreateMessageResult(
                role="assistant", model="scripted", content=TextContent(type="text", text=answer)
            )

        agent = start_agent(client={"sampling_callback": sample, "mode": "legacy" if era == ERAS[0] else "auto"})
        agent.register()
        return agent

    @pytest.mark.parametrize("era", ERAS)
    def test_the_model_writes_them_and_the_contract_judges(self, start_agent, era):
        bad = {
            "there is no tool 'ecoh'": [{"tool": "ecoh", "expect": {"is_error": True}}],
            "must be of type integer": [{"tool": "typed", "args": {"count": "two"}}],
            "'n'": [{"tool": "echo", "args": {"x": "{{n}}"}}],
            "must call a tool": [{"exec": "true"}],
            "cannot have 'precheck'": [{"tool": "typed", "precheck": False}],
            "cannot use the environment": [{"tool": "echo", "args": {"x": "{{env.HOME?}}"}}],
            "nothing at $.m": [{"tool": "promised", "capture": {"m": "$.m"}}],
            "equalz": [{"tool": "echo", "expect": {"equalz": 1}}],
            "no list of steps": None,
        }
        scenarios = [self.GOOD, *({"name": fault, "steps": steps} for fault, steps in bad.items())]
        agent = self.model(
            start_agent, f"Here you are:\n```json\n{json.dumps({'scenarios': scenarios})}\n```\nEnjoy {{it}}", era
        )
        result = agent("generate_scenarios", target="s", goal="counting")
        assert (result["source"], result["scenarios"], calls()) == ("model", ["A count comes back"], [])
        assert [item["name"] for item in result["rejected"] if item["name"] in item["reasons"][0]] == list(bad)
        (question,) = self.asked
        assert ("counting" in question, '"name":"typed"' in question) == (True, True)
        assert agent("run_collection", yaml=result["yaml"])["totals"]["passed"] == 2
        assert run_file(write("scenarios.yaml", result["yaml"])).status == "passed"

    @pytest.mark.parametrize(
        ("answer", "note"),
        [("I would rather not.", "held no scenarios"), (ErrorData(code=-1, message="User said no"), "User said no")],
    )
    def test_a_model_that_fails_is_owned_up_to(self, start_agent, answer, note):
        result = self.model(start_agent, answer)("generate_scenarios", target="s")
        assert (result["source"], note in result["note"]) == ("schemas", True)

    def test_without_sampling_they_come_from_the_schemas_and_pass(self, agent):
        listed = [item.model_dump(by_alias=True, exclude_none=True) for item in asyncio.run(build_demo().list_tools())]
        result = agent("generate_scenarios", target=contract("demo.json", *listed), count=3)
        assert (result["source"], result["note"].startswith("No model was asked")) == ("schemas", True)
        assert result["scenarios"][0] == "get_note finds what add_note made, until delete_note"
        outcome = agent("run_collection", yaml=result["yaml"], target="demo", approve_side_effects=True)
        assert (outcome["status"], outcome["totals"]["passed"]) == ("passed", 7)

    def test_nothing_is_deleted_that_the_journey_did_not_make(self, agent):
        key = {"id": {"type": "string"}}
        tools = [tool("create_user", gives=key), tool("get_user", key, annotations=READS), tool("delete_project", key)]
        yaml = agent("generate_scenarios", target=contract("c.json", *tools))["yaml"]
        assert ("create_user" in yaml, "delete_project" in yaml) == (True, False)


@pytest.mark.slow
def test_the_typescript_client_lists_and_calls_and_the_audit_finds_nothing():
    Path("root").mkdir()
    scenario = {"name": "The notes are listed", "steps": [{"tool": "list_notes"}]}
    contract("root/c.json", tool("list_notes", annotations=READS))
    order = [
        ("generate_scenarios", {"target": "c.json"}),
        ("plan_init", {"task": "Wait"}),
        ("plan_execute", {"plan_id": "$plan"}),
        ("plan_add_stream", {"plan_id": "$plan", "id": "a", "verify": [{"command": "pwd"}]}),
        ("plan_execute", {"plan_id": "$plan"}),
        ("plan_status", {"plan_id": "$plan", "wait_seconds": 50}),
        ("run_collection", {"yaml": "steps: [{exec: pwd}]", "show_output": True}),
    ]
    with listening("mcp", "--allow-root", "root", "--allow-exec", "--http", "0") as server:
        seen = ts_client(server.url, order, sampling=json.dumps([scenario]))
        audit = json.loads(workbench("audit", server.url, "-o", "json").stdout)
    assert (audit["findings"], len(audit["cost"]["tools"])) == ([], 18)
    scenarios, _, early, _, _, status, ran = seen["results"]
    assert len(seen["tools"]) == 18
    assert scenarios["structuredContent"]["scenarios"] == ["The notes are listed"]
    assert (early["isError"], json.loads(early["content"][0]["text"])["error"]["code"]) == (True, "NO_STREAMS")
    assert status["structuredContent"]["state"] == "passed"
    assert ran["structuredContent"]["steps"][0]["output"].strip() == str(Path("root").resolve())
