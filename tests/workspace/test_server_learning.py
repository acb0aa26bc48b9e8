"""Learning a connected server, and what becomes of the tests."""

from pathlib import Path

import pytest
from support import assert_passed, write
from support.driving import asynchronous
from support.sittings import sitting, tools_called, tracker

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.engine.run import Run
from mcp_workbench.workspace.server_learning import ServerLearning

pytestmark = pytest.mark.slow

FILE = Path("tests.mcp.yaml")


async def learned(user, *more):
    learning = ServerLearning(user.server, user.workspace)
    learning.chosen |= set(more)
    learning.prepare(FILE)
    await learning.execute()
    return learning


def names(document):
    return [test["name"] for test in document.data["tests"]]


@asynchronous
async def test_only_ticked_tools_are_called_and_only_kept_tests_are_written():
    async with sitting(tracker("--log", "log", "--api-key", "key-XYZZY-123")) as user:
        learning = await learned(user, "create_issue")
        assert set(tools_called()) == set(learning.reached) == {"create_issue", "get_issue", "list_issues"}
        assert not FILE.exists()
        first, *others = (test.name for test in learning.report.tests)
        learning.struck.add(first)
        document = learning.apply()
        assert names(document) == others
        assert "XYZZY" not in document.text
        assert_passed(await Run(document.loaded.valid(), user.workspace.options).execute())


@asynchronous
async def test_a_file_that_exists_gets_the_tools_that_it_lacks_and_keeps_what_was_written_meanwhile():
    async with sitting(tracker()) as user:
        await user.call("list_issues")
        await user.save(file=FILE, name="mine")
        learning = await learned(user)
        assert {test.tool for test in learning.report.tests} == {"get_issue"}
        write(FILE, "# Edited meanwhile.\n" + FILE.read_text())
        document = learning.apply()
        assert document.text.startswith("# Edited meanwhile.")
        assert names(document) == ["mine", *(test.name for test in learning.kept)]


@asynchronous
async def test_what_cannot_work_is_refused_before_any_call():
    async with sitting(tracker("--log", "log")) as user:
        learning = ServerLearning(user.server, user.workspace)
        write(FILE, "server: demo\ntests: [{name: a, steps: [{tool: list_notes}]}]")
        assert not learning.default_file().exists()
        for path, reason in ((FILE, "about another server"), (Path("no/t.yaml"), "does not exist")):
            with pytest.raises(WorkbenchError, match=reason):
                learning.prepare(path)
        learning.toggle_all()
        user.workspace.options = user.workspace.options.with_policy(safe=True)
        with pytest.raises(WorkbenchError, match="--safe refuses this: create_project"):
            learning.prepare(Path("t.yaml"))
        learning.chosen.clear()
        with pytest.raises(WorkbenchError, match="no tool is ticked"):
            learning.prepare(Path("t.yaml"))
    assert tools_called() == []
