"""What code may rely on in a result: its cause, and that all of it is masked."""

import asyncio
import json
from dataclasses import dataclass, field

import pytest
from support import collection, run, run_options, stdio, step
from support.driving import asynchronous

from mcp_workbench.collection.loader import load
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.events import StepStarted
from mcp_workbench.engine.results import Cause, RunResult, StepResult
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.selection import Selection

QUESTION = {"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": {"message": "Sure?"}}
ASKS_AND_FALLS_SILENT = json.dumps({"tool": "raw", "args": {"line": json.dumps(QUESTION) + "\n"}, "timeout": "1s"})
STEPS = {
    Cause.CHECK: ("{tool: echo, expect: [{contains: absent}]}", {}),
    Cause.UNTIL: ("{tool: echo, retry: {until: 'false', retries: 0}}", {}),
    Cause.ERROR_ANSWER: ("{tool: count, args: {fail_below: 9}}", {}),
    Cause.BAD_ANSWER: ("{tool: promised, args: {text: plain}}", {}),
    Cause.WARNING: ("{tool: echo, answers: {sampling: unasked}}", {"strict": True}),
    Cause.UNKNOWN_TOOL: ("{tool: absent}", {}),
    Cause.ARGUMENTS: ("{tool: typed, args: {count: many}}", {}),
    Cause.MISSPELT_ARGUMENTS: ("{tool: typed, args: {cuont: 1}}", {}),
    Cause.REFUSED: ("{tool: crash}", {"safe": True}),
    Cause.QUESTION: (ASKS_AND_FALLS_SILENT, {}),
    Cause.TIMEOUT: ("{tool: wait, args: {seconds: 60}, timeout: 200ms}", {}),
    Cause.NO_ANSWER: ('{tool: raw, args: {line: \'{"jsonrpc": "2.0", "id": $ID, "result": 1}\n\n\'}}', {}),
    Cause.INVALID: ("{set: {x: 1 / 0}}", {}),
    Cause.SKIPPED: ("{tool: echo, when: 'false'}", {}),
}


@pytest.mark.parametrize("cause", STEPS)
def test_causes(cause):
    text, options = STEPS[cause]
    assert step(text, **options).cause is cause


def test_a_step_that_passes_has_no_cause():
    assert step("{set: {x: '1'}}", False).cause is None


def test_http_status(http_server):
    assert step("{tool: status, args: {code: 503}}", {"url": http_server()}).cause is Cause.HTTP_STATUS


def test_connection():
    assert step("{tool: echo}", stdio(["./absent"])).cause is Cause.CONNECTION


def test_not_selected():
    result = run("steps: [{sleep: 0s}, {sleep: 0s, tags: [a]}]", False, selection=Selection(frozenset("a")))
    assert result.steps[0].cause is Cause.NOT_SELECTED


@asynchronous
async def test_interrupted():
    loaded = load(collection("steps: [{sleep: 1m}, {sleep: 1m}]", False)).valid()
    loop = asyncio.get_running_loop()
    running = Run(loaded, run_options(), lambda event: isinstance(event, StepStarted) and loop.call_soon(running.stop))
    assert [result.cause for result in (await running.execute()).steps] == [Cause.INTERRUPTED] * 2


def test_a_new_field_is_masked_without_being_listed():
    @dataclass
    class Part:
        notes: list[str]

    @dataclass
    class Extended(StepResult):
        remark: str = ""
        part: Part | None = None
        by_name: dict[str, object] = field(default_factory=dict)

    secret, masker = "hunter2-hunter2", Masker()
    masker.add(secret)
    extended = Extended("a", "tool", remark=f"was {secret}", part=Part([secret]), by_name={"k": [secret]})
    RunResult("run", "file", steps=[extended]).mask(masker)
    assert extended.remark == "was ***"
    assert extended.part == Part(["***"])
    assert extended.by_name == {"k": ["***"]}
