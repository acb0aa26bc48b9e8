"""Calls made by hand become tests that pass again."""

import json
from pathlib import Path

import pytest
from support import assert_passed, scripted, write
from support.driving import asynchronous
from support.sittings import sitting, tools_called, tracker

from mcp_workbench.collection.loader import load
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.run import Run
from mcp_workbench.workspace.proposed_test import proposed_test
from mcp_workbench.workspace.saving_calls import replay

pytestmark = pytest.mark.slow

ISSUE = {"project": "OLD", "title": "Milk", "kind": "bug"}


async def passes(file="t.yaml"):
    assert_passed(await Run(load(Path(file)).valid(), RunOptions()).execute())


def tick(proposal, words):
    proposal.toggle(next(offer for offer in proposal.offers() if words in offer.words))


@pytest.mark.parametrize("file", ["workbench: 1\n", "steps: []\n"])
@asynchronous
async def test_an_id_comes_from_the_call_that_made_it_and_not_from_a_list(file):
    write("t.yaml", file + "isolation: test\n" * ("steps" not in file))
    async with sitting(tracker()) as user:
        for name, arguments in (("create_issue", ISSUE), ("list_issues", {}), ("get_issue", {"id": 2})):
            await user.call(name, **arguments)
            data = await user.save()
    steps = data["steps"] if "steps" in file else data["tests"][2]["steps"]
    assert [(step["tool"], step["capture"]) for step in steps if "capture" in step] == [
        ("create_issue", {"issue_id": "$.id"})
    ]
    assert steps[-1]["args"] == {"id": "{{issue_id}}"}
    assert len(steps) == (3 if "steps" in file else 2)
    await passes()


@asynchronous
async def test_a_new_file_gets_a_named_test_which_later_calls_can_join():
    async with sitting(tracker()) as user:
        await user.call("create_issue", **ISSUE)
        await user.save(name="an issue takes comments")
        await user.call("add_comment", issue_id=2, text="Soon")
        data = await user.save(name="an issue takes comments")
        assert await user.save() == data
    (test,) = data["tests"]
    assert (test["name"], test["tags"], data["isolation"]) == ("an issue takes comments", ["writes"], "test")
    assert [step["tool"] for step in test["steps"]] == ["create_issue", "add_comment"]
    assert {"path": "$.issue_id", "equals": "{{issue_id}}"} in test["steps"][1]["expect"]
    await passes()


@asynchronous
async def test_a_write_to_the_same_thing_is_taken_along_and_can_be_struck_out():
    async with sitting(tracker()) as user:
        await user.call("create_project", key="WEB")
        await user.call("create_issue", **ISSUE)
        await user.call("update_issue", id=2, status="closed")
        await user.call("get_issue", id=2)
        proposal = await user.propose()
        assert [call.name for call in proposal.calls] == ["create_issue", "update_issue", "get_issue"]
        assert proposal.left_out_writes == ["create_project"]
        await user.save(proposal)
        await passes()
        tick(proposal, "update_issue {")
        assert proposal.left_out_writes == ["create_project", "update_issue"]


@asynchronous
async def test_a_typed_word_that_an_earlier_answer_held_stays_a_literal():
    async with sitting(scripted()) as user:
        await user.call("reply", text=json.dumps({"priority": "high", "status": "pending"}))
        await user.call("echo", priority="high", note="pending")
        assert (await user.save())["tests"][0]["steps"][-1]["args"] == {"priority": "high", "note": "pending"}


@asynchronous
async def test_a_list_in_any_order_is_checked_unordered():
    async with sitting(tracker()) as user:
        await user.call("create_issue", **ISSUE, labels=["bug", "ui", "auth"])
        await user.call("get_issue", id=2)
        checks = (await user.save())["tests"][0]["steps"][1]["expect"]
    (labels,) = [check for check in checks if check["path"] == "$.labels"]
    assert (sorted(labels["equals"]), labels["unordered"]) == (["auth", "bug", "ui"], True)
    await passes()


@asynchronous
async def test_only_a_read_is_made_again_unasked():
    async with sitting(tracker("--log", "log")) as user:
        read = await user.call("list_issues")
        await user.propose()
        assert tools_called() == ["list_issues"] * 4
        await user.call("create_issue", **ISSUE)
        await user.propose()
        await proposed_test(read, user.workspace)
        assert tools_called()[4:] == ["create_issue"]


@asynchronous
async def test_a_replay_loosens_what_only_a_fresh_server_shows_or_says_why_it_failed():
    async with sitting(tracker("--prose")) as user:
        await user.call("create_project", key="WEB")
        await user.call("create_issue", **ISSUE | {"project": "WEB"})
        proposal = await user.propose()
        failure = await replay(proposal, Path.cwd(), user.workspace.options)
        assert failure == "create_issue failed: Error: project WEB does not exist"
        tick(proposal, "create_project")
        await user.call("create_issue", **ISSUE | {"title": "Eggs"})
        assert await replay(proposal, Path.cwd(), user.workspace.options) is None
        await user.call("list_issues")
        proposal = await user.propose()
        tick(proposal, "Milk, kind")
        assert await replay(proposal, Path.cwd(), user.workspace.options) is None
        await user.save(proposal)
    await passes()


@asynchronous
async def test_an_id_in_prose_is_captured_and_what_was_sent_is_checked():
    async with sitting(tracker("--prose")) as user:
        await user.call("create_issue", **ISSUE)
        await user.call("get_issue", id=2)
        made, read = (await user.save())["tests"][0]["steps"]
    assert (list(made["capture"]), read["args"]) == (["issue_id"], {"id": "{{issue_id}}"})
    assert read["expect"] == [{"equals": "Issue {{issue_id}}: Milk\nStatus: open\nComments: "}]
    await passes()


@pytest.mark.parametrize(("file", "written"), [("t.yaml", "{{$dir}}/a/b.txt"), ("sub/t.yaml", "{{$dir}}/../a/b.txt")])
@asynchronous
async def test_a_path_inside_the_project_starts_at_the_files_folder(file, written):
    async with sitting(scripted()) as user:
        await user.call("echo", path=str(Path.cwd() / "a" / "b.txt"), other="{{$uuid}}", cursor=None)
        (step,) = (await user.save(file=file))["tests"][0]["steps"]
    assert step["args"] == {"path": written, "other": "{{$uuid}}", "cursor": None}
    assert {"path": "$.cursor", "equals": None} in step["expect"]
    assert str(Path.cwd()) not in Path(file).read_text()
    await passes(file)


@asynchronous
async def test_a_token_that_the_server_issued_is_captured_and_not_written():
    async with sitting(scripted()) as user:
        issued = await user.call("env")
        issued.values["output"] = {"access_token": "issued-Zq81hh"}
        await user.call("echo", header="Bearer issued-Zq81hh")
        data = await user.save()
    assert data["tests"][0]["steps"][1]["args"] == {"header": "Bearer {{access_token}}"}
    assert data["secrets"] == ["access_token"]
    assert "Zq81hh" not in Path("t.yaml").read_text()
