"""`--server FILE` brings the variables that its server is made from."""

import json

import pytest
from support import collection, scripted, write

import mcp_workbench


@pytest.mark.parametrize(
    ("options", "mode"), [({}, "plain"), ({"environment": "ci"}, "quiet"), ({"variables": {"mode": "loud"}}, "loud")]
)
def test_the_server_uses_its_own_files_variables(options, mode):
    server = json.dumps(scripted(env={"MODE": "{{mode}}", "WORD": "{{word}}"}))
    head = "vars: {mode: plain, word: hunter2-hunter2}\nsecrets: [word]\nenvironments: {ci: {mode: quiet}}"
    write("base.yaml", f"{head}\nserver: {server}")
    report = mcp_workbench.run(collection("steps: [{tool: env}]", False), server="base.yaml", **options)
    assert report.passed, report.text
    assert report.steps[0].output["env"]["MODE"] == mode
    assert report.steps[0].output["env"]["WORD"] == "***"
