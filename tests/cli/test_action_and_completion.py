"""The GitHub Action's script and shell completion, each in a real bash."""

import json
import os
import subprocess
from pathlib import Path

import click
import pytest
from support import ROOT, WORKBENCH, action_step, collection, workbench, write

from mcp_workbench.cli.main import COMMANDS
from mcp_workbench.cli.main import workbench as group
from mcp_workbench.cli.options import complete_target


def test_the_actions_inputs_stay_data_and_its_exit_code_is_the_runs():
    hostile = "$(touch pwned) `touch pwned` '\"; touch pwned *"
    collection(
        "steps: [{tool: echo, args: {v: '{{v}}', n: '{{n}}'}, expect: {path: $.n, equals: 1}}]", name="-a b.yaml"
    )
    inputs = {"paths": "-a b.yaml\n", "variables": f"v={hostile}\nn:=2", "args": "-o\njson"}
    result = action_step(1, inputs, workbench=WORKBENCH)
    assert result.returncode == 1, result.stderr
    assert json.loads(result.stdout)["runs"][0]["steps"][0]["args"] == {"v": hostile, "n": 2}
    assert (Path("workbench-reports/junit.xml").exists(), Path("pwned").exists()) == (True, False)
    assert "${{" not in "".join(
        step.partition("run: |")[2] for step in (ROOT / "action.yml").read_text().split("\n    - ")
    )


def test_bash_completes_commands_flags_and_saved_servers():
    workbench("servers", "add", "mine", "http://127.0.0.1:1/mcp")
    write(".mcp.json", '{"mcpServers": {"mirror": {"command": "x"}}}')
    script = """
        eval "$(workbench completion bash)"
        try() { COMP_WORDS=(workbench "$@") COMP_CWORD=$# COMPREPLY=(); _workbench_completion workbench; echo "${COMPREPLY[*]}"; }
        try m; try inspect mi; try run x --server d; try run --head; try servers remove m; try call mi
    """
    path = f"{Path(WORKBENCH).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert result.stdout.splitlines() == [
        "mutate mock mcp mine mirror",
        "mine mirror",
        "demo",
        "--headless --header",
        "mine",
        "mine mirror",
    ]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_completes_its_targets(name):
    context = click.Context(group)
    command = group.get_command(context, name)
    assert command.help
    for parameter in command.params:
        assert isinstance(parameter, click.Argument) or parameter.help or parameter.hidden, parameter.name
        if "TARGET" in parameter.make_metavar(context):
            assert parameter.shell_complete(context, "de")[0].value == complete_target(context, None, "de")[0].value


def test_a_flag_looks_the_same_in_every_command():
    context = click.Context(group)
    commands = [group.get_command(context, name) for name in COMMANDS]
    commands += [inner for command in commands for inner in getattr(command, "commands", {}).values()]
    looks, long_names = {}, {}
    for command in commands:
        assert any("--debug" in parameter.opts for parameter in command.params), command.name
        for flag in (parameter for parameter in command.params if isinstance(parameter, click.Option)):
            where = f"{command.name} {flag.opts[-1]}"
            value = None if flag.is_flag or isinstance(flag.type, click.Choice) else flag.make_metavar(context)
            assert value not in ("TEXT", "INTEGER", "INTEGER RANGE", "FLOAT", "PATH", "DIRECTORY"), where
            assert looks.setdefault(flag.opts[-1], (flag.opts, value)) == (flag.opts, value), where
            assert long_names.setdefault(flag.opts[0], flag.opts[-1]) == flag.opts[-1], where
            assert flag.hidden or (flag.help.endswith("."), "repeated" in flag.help) == (True, flag.multiple), where


def test_debug_after_the_two_dashes_is_the_servers_own():
    assert "Traceback" not in workbench("inspect", "--", "no-such-program", "--debug").stderr
    assert "Traceback" in workbench("convert", "missing.yaml", "--debug").stderr


def test_every_verdict_in_json_starts_alike():
    write("old.json", '{"tools": [{"name": "gone", "inputSchema": {"type": "object"}}]}')
    write("new.json", '{"tools": []}')
    for arguments, status, code in [
        ("lock old.json", "passed", 0),
        ("lock new.json --check", "failed", 1),
        ("diff old.json new.json", "failed", 1),
        ("audit new.json", "passed", 0),
        ("validate missing.yaml", "error", 2),
    ]:
        result = workbench(*arguments.split(), "-o", "json")
        head = list(json.loads(result.stdout).items())[:3]
        assert (head, result.returncode) == ([("format", 1), ("status", status), ("exit_code", code)], code), arguments
    assert json.loads(workbench("inspect", "new.json", "-o", "json", "--out", "-").stdout)["tools"] == []
    assert not Path("-").exists()
