"""Each default of `workbench mcp` refuses, by whichever tool and however deep in a file it is met."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from support import calls, logged, scripted, scripted_argv, workbench, write

from mcp_workbench.client.connection import Connection
from mcp_workbench.servers.saved import own_entry, save_server

OUTSIDE = ("PATH_NOT_ALLOWED", 403)
REMOTE = ("REMOTE_NOT_ALLOWED", 403)
NO_EXEC = ("EXEC_NOT_ALLOWED", 403)
ELSEWHERE = "https://example.invalid/mcp"
TOUCH = [sys.executable, "-S", "-c", "open('touched', 'w')"]
ECHO = [{"tool": "echo"}]
VALUE = "value-of-the-variable"


def text(**collection):
    return json.dumps({"steps": ECHO, **collection})


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path / "outside"
    write(folder / "steps.yaml", "steps: [{sleep: 1ms, name: private words}]")
    write(folder / "rows.csv", "x\nprivate words")
    write(folder / ".env", "X=private words")
    write(folder / "contract.json", '{"format": 1, "tools": [{"name": "private words"}]}')
    Path("link").symlink_to(folder)
    return folder


@pytest.fixture
def nothing_connects(monkeypatch):
    async def open(connection):
        raise AssertionError(f"{connection.settings.address} was not refused")

    monkeypatch.setattr(Connection, "open", open)


@pytest.mark.usefixtures("nothing_connects")
class TestRemoteHosts:
    @pytest.mark.parametrize(
        "url", [ELSEWHERE, "http://localhost.example.invalid/", "http://127.0.0.1.example.invalid/"]
    )
    def test_registration(self, agent, url):
        error = agent.error("register_target", name="far", url=url)
        assert (error["code"], "--allow-remote" in error["hint"]) == ("REMOTE_NOT_ALLOWED", True)
        assert agent.refusal("inspect_target", target="far") == ("TARGET_NOT_FOUND", 404)

    def test_a_url_from_the_environment(self, start_agent, monkeypatch):
        monkeypatch.setenv("WHERE", ELSEWHERE)
        assert start_agent().refusal("register_target", name="far", url="{{env.WHERE}}", env=["WHERE"]) == REMOTE

    def test_a_refusal_shows_no_value(self, start_agent, monkeypatch):
        monkeypatch.setenv("PLACE", VALUE)
        error = start_agent().error("register_target", name="far", url="http://{{env.PLACE}}.invalid/", env=["PLACE"])
        assert "***.invalid is not this machine" in error["message"]

    def test_a_url_whose_registration_could_not_be_judged(self, agent):
        agent("register_target", name="far", url=ELSEWHERE + "{{env.UNSET?}}", env=["UNSET"])
        plan_id = agent.plan({"id": "a", "steps": ECHO}, targets=["far"])
        for tool in (
            "inspect_target",
            "run_static_checks",
            "measure_context_cost",
            "generate_scenarios",
            "build_report",
        ):
            assert agent.refusal(tool, target="far") == REMOTE
        assert agent.refusal("diff_contract", old="far", new="far") == REMOTE
        assert agent.refusal("run_target_tool", target="far", tool="echo") == REMOTE
        assert agent.refusal("run_collection", target="far", yaml=text()) == REMOTE
        assert agent.refusal("plan_execute", plan_id=plan_id) == REMOTE

    @pytest.mark.parametrize(
        "keys",
        [
            {"server": ELSEWHERE},
            {"server": {"url": ELSEWHERE}},
            {"server": "{{where}}", "vars": {"where": ELSEWHERE}},
            {"server": "https://{{host}}/", "vars": {"host": "example.invalid"}},
            {"server": {"url": "http://127.0.0.1:1/", "auth": {"type": "oauth", "issuer": ELSEWHERE}}},
        ],
    )
    def test_a_collections_own_server(self, agent, keys):
        assert agent.refusal("run_collection", yaml=text(**keys)) == REMOTE

    def test_a_url_from_a_data_row_or_an_env_file(self, agent):
        write("rows.csv", f"where\n{ELSEWHERE}")
        write(".env", f"WHERE={ELSEWHERE}")
        assert agent.refusal("run_collection", yaml=text(server="{{where}}"), data="rows.csv") == REMOTE
        assert agent.refusal("run_collection", yaml=text(server="{{env.WHERE}}"), env_files=[".env"]) == REMOTE

    def test_a_url_that_a_step_works_out(self, agent):
        steps = [{"set": {"where": f"'{ELSEWHERE}'"}}, *ECHO]
        result = agent("run_collection", yaml=text(server={"url": "{{where}}"}, steps=steps))
        assert "example.invalid is not this machine" in result["failures"][0]["message"]

    def test_the_flag_allows_it(self, start_agent):
        assert (
            start_agent(allow_remote=True)("register_target", name="far", url=ELSEWHERE)["target"]["url"] == ELSEWHERE
        )


@pytest.mark.parametrize("way", ["{outside}", "../outside", "link"])
def test_files_and_folders_stay_inside_the_root(agent, outside, way):
    there = way.format(outside=outside)
    write("nested.yaml", json.dumps({"steps": [{"block": [{"include": f"{there}/steps.yaml"}]}]}))
    plan_id = agent.plan({"id": "a", "steps": [{"sleep": "1ms"}]})
    agent.finish(plan_id)
    contract = f"{there}/contract.json"
    attempts = [
        ("register_target", {"name": "t", "command": "true", "cwd": there}),
        ("run_collection", {"path": f"{there}/steps.yaml"}),
        ("run_collection", {"path": f"{there}/missing.yaml"}),
        ("run_collection", {"path": "nested.yaml"}),
        ("run_collection", {"yaml": "steps: [{include: nested.yaml}]"}),
        ("run_collection", {"yaml": f"rondo: [{{motif: {there}/steps.yaml}}]"}),
        ("run_collection", {"yaml": text(server="s"), "data": f"{there}/rows.csv"}),
        ("run_collection", {"yaml": text(server="s"), "env_files": [f"{there}/.env"]}),
        ("run_collection", {"yaml": text(server=scripted(cwd=there))}),
        ("run_collection", {"yaml": text(server=scripted(cwd="{{at}}")), "variables": {"at": there}}),
        ("run_collection", {"yaml": text(server=scripted(roots=[there]))}),
        ("run_collection", {"yaml": text(server={"url": "https://127.0.0.1:1/", "ca_file": f"{there}/.env"})}),
        ("diff_contract", {"old": contract, "new": "s"}),
        ("diff_contract", {"old": f"{contract}#default", "new": "s"}),
        *((tool, {"target": contract}) for tool in ("inspect_target", "run_static_checks", "measure_context_cost")),
        *((tool, {"target": contract}) for tool in ("build_report", "generate_scenarios")),
        ("plan_add_stream", {"plan_id": agent.plan(), "id": "a", "steps": [{"include": "nested.yaml"}]}),
        ("plan_complete", {"plan_id": plan_id, "save_as": f"{there}/saved.yaml"}),
    ]
    for tool, arguments in attempts:
        error = agent.error(tool, **arguments)
        assert (error["code"], error["status"]) == OUTSIDE, (tool, arguments, error)
        assert "private words" not in json.dumps(error)
    assert not (outside / "saved.yaml").exists()
    assert logged() == []


@pytest.mark.parametrize("update", [False, True])
def test_a_snapshot_file_cannot_lead_outside(agent, outside, update):
    write("a.yaml", text(server="s", steps=[{"tool": "echo", "snapshot": True}]))
    Path("a.snap.json").symlink_to(outside / "contract.json")
    before = (outside / "contract.json").read_text()
    assert agent.refusal("run_collection", path="a.yaml", update_snapshots=update, approve_side_effects=True) == OUTSIDE
    assert (outside / "contract.json").read_text() == before


def test_a_link_from_outside_does_not_move_the_working_folder_there(agent, outside):
    (outside / "back.yaml").symlink_to(write("a.yaml", "steps: [{sleep: 1ms}]").resolve())
    assert agent.refusal("run_collection", path="link/back.yaml") == OUTSIDE


def test_a_folder_that_becomes_a_link_after_registration(agent, outside):
    Path("sub").mkdir()
    agent.register(cwd="sub")
    Path("sub").rmdir()
    Path("sub").symlink_to(outside)
    assert agent.refusal("inspect_target", target="s") == OUTSIDE
    assert agent.refusal("run_collection", yaml=text(server="s")) == OUTSIDE


def test_other_roots_and_the_runs_own_folder_are_allowed(start_agent, outside):
    agent = start_agent(roots=[".", outside])
    assert agent("run_collection", path="link/steps.yaml")["status"] == "passed"
    assert agent("run_collection", yaml=text(server=scripted(cwd="{{$tmp}}")))["status"] == "passed"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_read(agent):
    os.mkfifo("pipe.yaml")
    assert "is not a file" in agent.error("run_collection", path="pipe.yaml")["message"]


def test_the_top_of_the_file_system_is_no_default_root():
    result = workbench("mcp", cwd=Path.cwd().anchor)
    assert (result.returncode, "--allow-root" in result.stderr) == (2, True)


def test_exec_needs_its_flag(agent):
    step = {"exec": TOUCH, "allow_destructive": True}
    write("inner.yaml", json.dumps({"steps": [{"block": ECHO, "always": [step]}]}))
    for steps in ([step], [{"include": "inner.yaml"}], [{"parallel": [{"id": "a", "steps": [step]}]}]):
        assert agent.refusal("run_collection", yaml=text(server="s", steps=steps), approve_side_effects=True) == NO_EXEC
        assert agent.refusal("plan_add_stream", plan_id=agent.plan(targets=["s"]), id="a", steps=steps) == NO_EXEC
    assert (
        agent.refusal("plan_add_stream", plan_id=agent.plan(), id="a", verify=[{"command": shlex.join(TOUCH)}])
        == NO_EXEC
    )
    assert not Path("touched").exists()


def test_writing_a_lasting_file_needs_the_same_flag(agent):
    steps = [{"write": "touched", "allow_destructive": True}]
    assert agent.refusal("run_collection", yaml=text(server="s", steps=steps), approve_side_effects=True) == NO_EXEC
    assert not Path("touched").exists()


def test_exec_added_to_an_include_after_the_stream_was(agent):
    write("inner.yaml", "steps: [{sleep: 1ms}]")
    plan_id = agent.plan({"id": "a", "steps": [{"include": "inner.yaml"}]})
    write("inner.yaml", json.dumps({"steps": [{"exec": TOUCH}]}))
    assert agent.refusal("plan_execute", plan_id=plan_id) == NO_EXEC


def test_the_flag_allows_exec_but_no_side_effects_of_tools(start_agent):
    agent = start_agent(allow_exec=True)
    agent.register()
    result = agent("run_collection", yaml=text(server="s", steps=[{"exec": TOUCH}, {"tool": "count"}]))
    assert [step["status"] for step in result["steps"]] == ["passed", "error"]
    assert (Path("touched").exists(), calls()) == (True, [])


def test_a_tool_that_may_write_needs_approval(agent):
    assert agent.refusal("run_target_tool", target="s", tool="count") == ("APPROVAL_REQUIRED", 403)
    assert agent.refusal("run_target_tool", target="s", tool="unlisted", precheck=False) == ("APPROVAL_REQUIRED", 403)
    write("inner.yaml", "steps: [{tool: count, allow_destructive: true}]")
    steps = [
        {"tool": "count", "allow_destructive": True},
        {"block": [{"tool": "count"}], "allow_destructive": True},
        {"include": "inner.yaml", "allow_destructive": True},
        {"request": "tools/call", "params": {"name": "count"}, "allow_destructive": True},
        {"tool": "count", "expect": {"is_error": True}},
    ]
    result = agent("run_collection", yaml=text(server="s", steps=steps))
    assert result["totals"]["error"] == len(steps)
    assert all("approve_side_effects: true" in failure["hint"] for failure in result["failures"])
    status = agent.finish(agent.plan({"id": "a", "steps": steps}, targets=["s"]))
    assert status["failure"]["message"].startswith("refused without approval")
    assert calls() == []

    assert agent("run_target_tool", target="s", tool="count", approve_side_effects=True)["output"] == {"n": 1}
    assert (
        agent("run_collection", yaml=text(server="s", steps=steps[:4]), approve_side_effects=True)["status"] == "passed"
    )
    assert (
        agent.finish(agent.plan({"id": "a", "steps": steps[:1]}, targets=["s"]), approve_side_effects=True)["state"]
        == "passed"
    )


def test_updating_snapshots_needs_approval(agent):
    write("a.yaml", text(server="s", steps=[{"tool": "echo", "snapshot": True}]))
    assert agent.refusal("run_collection", path="a.yaml", update_snapshots=True) == ("APPROVAL_REQUIRED", 403)
    assert "update_snapshots: true" in agent("run_collection", path="a.yaml")["failures"][0]["checks"][0]["hint"]
    agent("run_collection", path="a.yaml", update_snapshots=True, approve_side_effects=True)
    assert agent("run_collection", path="a.yaml")["status"] == "passed"


def test_looking_calls_no_tool(agent):
    for tool in ("inspect_target", "run_static_checks", "measure_context_cost", "generate_scenarios", "build_report"):
        agent(tool, target="s")
    agent("diff_contract", old="s", new="s")
    methods = {entry.get("method") for entry in logged()}
    assert "tools/list" in methods
    assert not methods & {"tools/call", "resources/read", "prompts/get"}


class TestEnvironment:
    @pytest.fixture
    def agent(self, start_agent, monkeypatch):
        monkeypatch.setenv("GRANTED", VALUE)
        monkeypatch.setenv("WITHHELD", "value-that-is-withheld")
        agent = start_agent(allow_exec=True)
        agent.register(env=["GRANTED"])
        agent.register(name="plain")
        return agent

    def seen_by(self, agent, **collection):
        steps = [
            {"tool": "env", "capture": {"found": "$.env"}},
            {"set": {"names": "found.filter(n, n in ['GRANTED', 'WITHHELD'])"}},
        ]
        result = agent(
            "run_collection", yaml=text(steps=steps, **collection), approve_side_effects=True, show_output=True
        )
        return result["steps"][1]["output"]["names"]

    def test_a_target_gets_only_what_it_names_and_the_agent_never_sees_it(self, agent):
        env = agent("run_target_tool", target="s", tool="env", approve_side_effects=True)["output"]["env"]
        assert (env["GRANTED"], "WITHHELD" in env, "PATH" in env) == ("***", False, True)
        assert [target["env"] for target in agent("list_targets")["targets"]] == [[], ["GRANTED"], []]
        assert VALUE not in json.dumps(agent("list_targets"))
        assert self.seen_by(agent, server="s") == ["GRANTED"]
        assert self.seen_by(agent, servers={"a": "plain", "b": "s"}) == []

    @pytest.mark.parametrize("inherit", [True, ["GRANTED", "WITHHELD"]])
    def test_a_collections_own_server_inherits_nothing(self, agent, inherit):
        assert self.seen_by(agent, servers={"a": scripted(inherit_env=inherit), "b": "s"}) == []

    def test_templates_rules_and_programs_see_no_more(self, agent):
        def using(name, **keys):
            return text(steps=[{"tool": "echo", "args": {"x": f"{{{{env.{name}}}}}"}}], **keys)

        for yaml in (using("WITHHELD", server="s"), using("GRANTED", servers={"a": "plain", "b": "s"})):
            error = agent.error("run_collection", yaml=yaml)
            assert ("is not set" in error["message"], "registered target" in error["hint"]) == (True, True)
        plan_id = agent.plan({"id": "a", "steps": json.loads(using("WITHHELD"))["steps"]}, targets=["s"])
        assert "WITHHELD is not set" in agent.error("plan_execute", plan_id=plan_id)["problems"][0]
        assert calls() == []
        steps = [{"set": {"all": "env"}}, {"exec": [sys.executable, "-S", "-c", "import os; print(list(os.environ))"]}]
        shown = json.dumps(agent("run_collection", yaml=text(server="s", steps=steps), show_output=True))
        assert ("PATH" in shown, "WITHHELD" in shown, VALUE in shown) == (True, False, False)

    def test_a_granted_value_is_sent_and_masked_everywhere(self, agent):
        steps = [
            {"tool": "echo", "args": {"x": "{{env.GRANTED}}", "stderr": "{{env.GRANTED}}"}, "expect": {"equals": 1}}
        ]
        result = agent("run_collection", yaml=text(server="s", steps=steps))
        plan_id = agent.plan({"id": "a", "steps": steps}, targets=["s"])
        shown = [result, agent.finish(plan_id), agent("plan_complete", plan_id=plan_id, save_as="plan.yaml")]
        shown += [agent("build_report", target="s", run_ids=[result["run_id"], shown[2]["run_id"]])]
        stored = [path.read_text() for path in (*Path(os.environ["WORKBENCH_HOME"]).rglob("*.json"), Path("plan.yaml"))]
        assert (calls()[0]["arguments"]["x"], result["failures"][0]["args"]["x"], len(stored)) == (VALUE, "***", 3)
        assert VALUE not in json.dumps([shown, stored])

    def test_arguments_of_a_single_call_are_not_templates(self, agent):
        arguments = {"x": "{{env.GRANTED}}"}
        assert agent("run_target_tool", target="s", tool="echo", arguments=arguments)["output"] == arguments

    def test_a_registration_takes_no_values(self, agent):
        for arguments in (
            {"command": "server", "args": ["--api-key", "abcd1234"]},
            {"url": "http://user:abcd1234@127.0.0.1:1/"},
            {"url": "http://127.0.0.1:1/", "headers": {"Authorization": "Bearer abcd1234"}},
        ):
            error = agent.error("register_target", name="t", **arguments)
            assert (error["code"], "abcd1234" in json.dumps(error)) == ("SECRET_NOT_ALLOWED", False)
        for env in (["KEY=abcd1234"], {"KEY": "abcd1234"}):
            assert agent.refusal("register_target", name="t", command="server", env=env) == ("INVALID_INPUT", 400)
        error = agent.error("register_target", name="t", command="server", args=["{{env.WITHHELD}}"])
        assert error["hint"] == "Add it to 'env'."

    def test_a_header_comes_from_a_named_variable(self, agent, http_server):
        headers = {"Authorization": "Bearer {{env.GRANTED}}"}
        agent("register_target", name="web", url=http_server("--log", "log.jsonl"), headers=headers, env=["GRANTED"])
        assert VALUE not in json.dumps(
            agent("run_target_tool", target="web", tool="env", approve_side_effects=True)["output"]["headers"]
        )
        assert f"Bearer {VALUE}" in logged()[-1]["headers"].values()

    def test_saved_and_configured_servers_are_not_reached_by_name(self, agent):
        save_server("mine", own_entry(scripted(), Path.cwd()))
        write(".mcp.json", json.dumps({"mcpServers": {"ours": {"command": scripted_argv()[0], "envFile": "../.env"}}}))
        for name in ("mine", "ours"):
            assert agent.refusal("run_collection", yaml=text(server=name)) == ("TARGET_NOT_FOUND", 404)
            assert agent.refusal("inspect_target", target=name) == ("TARGET_NOT_FOUND", 404)


def test_a_whole_command_line_is_split_and_may_hold_no_value(agent):
    write("my server", "")
    split = agent("register_target", name="s", command="python 'my server' -v")["target"]
    assert (split["command"], split["args"]) == ("python", ["my server", "-v"])
    assert agent("register_target", name="s", command="./my server")["target"]["command"] == "./my server"
    for line in (f"PLACE={VALUE} python server.py", f"python server.py --token {VALUE}"):
        assert agent.refusal("register_target", name="s", command=line) == ("SECRET_NOT_ALLOWED", 403)
