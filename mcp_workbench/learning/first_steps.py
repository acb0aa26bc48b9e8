"""Learned tests as the steps of a first collection, for `new`."""

import re
from collections.abc import Sequence

from mcp_workbench.authoring.naming import unique_name
from mcp_workbench.authoring.scaffold import WRITES, Verified
from mcp_workbench.core.jsonvalue import Json, JsonObject, parse_json, to_json
from mcp_workbench.learning.learner import Learner
from mcp_workbench.learning.model import LearnedTest, Reach, Shows
from mcp_workbench.yamlio.editor import data_of


def first_steps(learner: Learner) -> tuple[JsonObject, Verified]:
    """What the steps need above them, and the steps. Those that only read come first, one for each tool."""
    report = learner.report
    tests = [test for test in report.tests if test.shows is not Shows.REFUSAL]
    unreached = [tool for tool in report.tools if tool.reach is Reach.UNREACHED]
    verified = Verified(
        tools={tool.name for tool in report.tools if tool.reach is Reach.TESTED},
        failures={tool.name: tool.reason or "" for tool in unreached if tool.calls},
    )
    if not tests:
        return {}, verified
    head = {key: value for key, value in data_of(learner.text(tests)).items() if key not in ("tests", "name")}
    variables: JsonObject = dict(head.get("vars", {}))
    writers = [test for test in tests if WRITES in test.data.get("tags", ())]
    readers = sorted((test for test in tests if test not in writers), key=lambda test: len(test.data["steps"]))
    for test in readers:
        variables |= test.data.get("vars", {})
        _add_reads(verified.steps, test.data["steps"])
    verified.steps += [_block(test, variables) for test in writers]
    return head | ({"vars": variables} if variables else {}), verified


def _add_reads(steps: list[JsonObject], own: Sequence[JsonObject]) -> None:
    """A read that is there only for its captures gives them to the same read further up."""
    if any("tool" not in step or '"rule"' in to_json(step) for step in own):  # Its names may stand in expressions.
        same_reads: Sequence[JsonObject] = ()
    else:
        same_reads, own = list(steps), _with_own_names(own, steps)
    for step in own:
        first = next((other for other in same_reads if _call(other) == _call(step)), None)
        if first is not None and "expect" not in step:
            first |= {"capture": {**first.get("capture", {}), **step["capture"]}} if "capture" in step else {}
            first |= {"expect": first.pop("expect")} if "expect" in first else {}
        else:
            taken = {other.get("id", "") for other in steps}
            steps.append({"id": unique_name(step["tool"], taken), **step} if "tool" in step else step)


def _call(step: JsonObject) -> list[Json]:
    return [step.get(key) for key in ("tool", "args", "gjson")]


def _with_own_names(own: Sequence[JsonObject], earlier: Sequence[JsonObject]) -> list[JsonObject]:
    """A capture gets another name if an earlier step has that one for something else."""
    meanings = {name: (_call(step), path) for step in earlier for name, path in step.get("capture", {}).items()}
    renamed: dict[str, str] = {}
    steps = []
    for step in own:
        step = parse_json(re.sub(r"\{\{(\w+)\}\}", lambda use: f"{{{{{renamed.get(use[1], use[1])}}}}}", to_json(step)))
        for name, path in step.get("capture", {}).items():
            if meanings.get(name) not in (None, (_call(step), path)):
                renamed[name] = unique_name(name, {*meanings, *renamed.values(), *step["capture"]})
        captures = {renamed.get(name, name): path for name, path in step.get("capture", {}).items()}
        steps.append(step | {"capture": captures} if captures else step)
    return steps


def _block(test: LearnedTest, variables: JsonObject) -> JsonObject:
    """Only a file can draw `{{$unique}}`, so it gets a variable for each that the test had."""
    own = {}
    for name, value in test.data.get("vars", {}).items():
        own[name] = unique_name(name, {name, *variables})
        variables[own[name]] = value
    return {"name": test.name, "tags": [WRITES], "block": [*[{"set": own}] * bool(own), *test.data["steps"]]}
