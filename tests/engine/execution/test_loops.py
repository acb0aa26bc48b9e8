"""What a loop's turns are called, and what they leave behind."""

import asyncio

import pytest
from support import collection, run, statuses

import mcp_workbench


@pytest.mark.parametrize(
    "loop",
    [
        "{id: each, tool: echo, args: {n: '{{item}}'}, loop: [1, 2, 3], when: item < 3}",
        "{loop: [1, 2, 3], block: [{id: each, tool: echo, args: {n: '{{item}}'}, when: item < 3}]}",
    ],
)
def test_a_later_step_sees_the_last_turn_that_ran(loop):
    result = run(f"steps:\n  - {loop}\n  - {{from: each, expect: [{{path: $.n, equals: 2}}]}}")
    assert statuses(result) == ["passed", "passed", "skipped", "passed"]


def test_a_turn_does_not_see_the_answer_of_the_one_before():
    result = run("steps: [{loop: [1, 2], block: [{id: each, set: {n: item}, when: item < 2}, {from: each}]}]", False)
    assert statuses(result) == ["passed", "passed", "skipped", "skipped"]


def test_a_turn_that_failed_is_not_hidden_by_an_earlier_one():
    loop = "{id: each, set: {n: 1 / item}, loop: [1, 0, 3], when: item < 3}"
    assert statuses(run(f"steps: [{loop}, {{from: each}}]", False)) == ["passed", "error", "skipped", "skipped"]


@pytest.mark.parametrize(
    ("step", "names"),
    [
        ("name: 'rejects {{item.why}}', loop: [{why: a}, {why: b}], when: item.why == 'a'", ["rejects a", "rejects b"]),
        ("name: 'in {{place}}', loop: [1, 2]", ["in Oslo [1]", "in Oslo [2]"]),
        ("name: 'in {{place}}'", ["in Oslo"]),
        ("name: '{{item.why}}', loop: [1]", ["{{item.why}} [1]"]),
        ("name: 'keeps {{$uuid}} and {{'", ["keeps {{$uuid}} and {{"]),
        ("name: 'as {{token}}'", ["as ***"]),
    ],
)
def test_names_are_filled(step, names):
    text = f"vars: {{place: Oslo, token: hunter2-hunter2}}\nsecrets: [token]\nsteps: [{{set: {{x: '1'}}, {step}}}]"
    assert [result.name for result in run(text, False).steps] == names


@pytest.mark.skipif(not hasattr(asyncio, "eager_task_factory"), reason="needs Python 3.12")
def test_a_stream_may_need_a_later_one_when_tasks_are_eager():
    path = collection(
        "steps: [{parallel: [{id: a, needs: [b], steps: [{tool: echo}]}, {id: b, steps: [{tool: echo}]}]}]"
    )

    async def eagerly():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        return await mcp_workbench.run_async(path)

    assert [step.status for step in asyncio.run(eagerly()).steps] == ["passed", "passed"]
