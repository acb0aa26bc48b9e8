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
        try m; try inspect mi; try run x --server d; try run --head; try servers remove m
    """
    path = f"{Path(WORKBENCH).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert result.stdout.splitlines() == ["mock mcp mine mirror", "mine mirror", "demo", "--headless --header", "mine"]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_completes_its_targets(name):
    context = click.Context(group)
    command = group.get_command(context, name)
    assert command.help
    for parameter in command.params:
        assert isinstance(parameter, click.Argument) or parameter.help or parameter.hidden, parameter.name
        if "TARGET" in parameter.make_metavar(context):
            assert parameter.shell_complete(context, "de")[0].value == complete_target(context, None, "de")[0].value
