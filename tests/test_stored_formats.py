"""Every release opens the samples in `stored/`, and leaves alone what a later release wrote."""

import asyncio
import os
import re
import shutil
from pathlib import Path

import pytest
from support import ROOT, statuses, write
from support.driving import asynchronous, opened

from mcp_workbench.client.auth.oauth import OAuthClient
from mcp_workbench.client.auth.token_file import TokenFile
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import Param, Retry
from mcp_workbench.collection.side_files import Baseline, write_baselines
from mcp_workbench.contract.files import read_contracts
from mcp_workbench.contract.lock import lock_text
from mcp_workbench.core.errors import WorkbenchError, has_errors
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.execution.against_mock import against_mock
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.validation import static_problems
from mcp_workbench.recording.recording_file import read_recording
from mcp_workbench.reports.history import history_files, recall
from mcp_workbench.servers.saved import remove_server, saved_servers
from mcp_workbench.servers.settings import ServerSettings
from mcp_workbench.tui.themes import read_theme
from mcp_workbench.workspace.preferences import drafts, preferences

SAMPLES = ROOT / "tests" / "stored" / "format-1"
SIGNED_IN_AT = "http://127.0.0.1:38237/mcp"  # Only a key here: nothing connects to it.


@pytest.fixture(autouse=True)
def home(isolated):
    shutil.copytree(SAMPLES / "project", ".", dirs_exist_ok=True)
    return Path(shutil.copytree(SAMPLES / "home", os.environ["WORKBENCH_HOME"]))


def stored_tokens():
    settings = ServerSettings.from_mapping({"url": SIGNED_IN_AT, "auth": {"type": "oauth"}}, Path.cwd(), {})
    return asyncio.run(OAuthClient(settings, Tap(Masker())).user.get_tokens())


def test_the_collection():
    loaded = load(Path("collection.yaml"))
    assert not has_errors(static_problems(loaded, RunOptions(), Masker()))
    file = loaded.valid()
    assert (file.name, list(file.tags), list(file.secrets), file.returns) == ("Notes", ["stored"], ["word"], "note")
    assert (file.vars["tag"], file.environments) == ("home", {"office": {"tag": "work"}})
    assert list(file.params) == [Param("title", "string", "The note's heading.", False, "Groceries")]
    assert (file.defaults.timeout, file.defaults.deadline) == (60, 120)
    notes, local, remote = (file.servers[key].settings for key in ("notes", "local", "remote"))
    assert (notes, local["args"], remote["auth"]) == ("demo", ["server.py"], {"type": "bearer", "token": "{{word}}"})
    steps = {step.id or step.action.kind: step for _, step in file.walk()}
    assert " ".join(f"{name}:{step.action.kind}" for name, step in steps.items()) == (
        "add:tool again:from read:resource review:prompt tools:list raw:request sum:set each:tool ask:tool "
        "parallel:parallel pause:sleep count:tool block:block missing:tool refused:tool delete:tool"
    )
    add = steps["add"]
    assert (add.action.args["tags"], add.capture, add.snapshot) == (
        ["{{tag}}"],
        {"note": "$.id"},
        {"ignore": ["$.created_at"]},
    )
    assert [(check.path, check.operators) for check in add.expect] == [
        ("$.title", {"equals": "Groceries"}),
        ("$.id", {"type": "integer"}),
        (None, {"rule": "output.tags == [tag]"}),
    ]
    assert (steps["each"].loop, steps["each"].when) == ([1, 99], "item < next")
    assert steps["ask"].retry == Retry(retries=1, delay=0.01, backoff=2, until="output.id == 1")


def test_the_recording_plays_back_and_matches_its_snapshots():
    recording = read_recording(Path("recorded.yaml"))
    added, refused, asked, unread = recording.calls
    assert (added.name, added.arguments, added.result["structuredContent"]["id"]) == ("add_note", {"title": "Milk"}, 3)
    assert (refused.is_error, asked.questions[0]["answer"]["content"]) == (True, {"confirm": True})
    assert (unread.name, unread.error["code"], len(recording.catalog.items["tools"])) == ("notes://note/7", -32602, 9)

    def replayed():
        file = load(Path("recorded.yaml")).valid()
        return statuses(asyncio.run(Run(file, against_mock(file, RunOptions())).execute()))

    assert replayed() == ["passed"] * 4
    write("recorded.snap.json", Path("recorded.snap.json").read_text().replace("Milk", "Eggs"))
    assert replayed() == ["failed", "passed", "passed", "passed"]


def test_snapshots_are_kept_whole_when_one_is_written():
    path = Path("collection.snap.json")
    before = path.read_text()
    write_baselines(path, {"read": Baseline("# Milk", None)})
    assert path.read_text() == before.replace("# Groceries", "# Milk") != before


def test_the_lock_opens_and_is_written_again_as_it_was():
    catalogs = read_contracts(Path("mcp.lock"))
    catalog = catalogs["default"]
    assert {kind: len(items) for kind, items in catalog.items.items()} == {
        "tools": 9,
        "prompts": 1,
        "resources": 1,
        "templates": 1,
    }
    assert (catalog.identity.info["name"], catalog.identity.protocol) == ("workbench-demo", "2026-07-28")
    assert dict(catalog.named("tools"))["add_note"]["inputSchema"]["required"] == ["title"]
    assert lock_text(catalogs) == Path("mcp.lock").read_text()


def test_the_saved_servers():
    local, remote, imported = (saved_servers()[name] for name in ("local", "remote", "imported"))
    assert local.spec().settings == {"command": "python", "args": ["server.py"], "env": {"MODE": "test"}}
    assert local.spec().folder == Path("/srv/project")
    assert remote.spec().settings == {
        "url": "https://example.com/mcp",
        "headers": {"Authorization": "Bearer {{env.NOTES_TOKEN}}"},
        "protocol": "2025-11-25",
    }
    assert imported.imported_from == Path("/srv/project/.cursor/mcp.json")


def test_the_history():
    report, folder = recall(*history_files())
    (run,) = report.runs
    assert (folder, run.collection_name, report.status, run.servers[0].name) == (
        Path("/srv/project"),
        "Notes",
        "passed",
        "workbench-demo",
    )
    add, missing = (next(step for step in run.steps if step.id == name) for name in ("add", "missing"))
    assert (add.line, add.request.args, add.reply.output["id"]) == (18, {"title": "Groceries", "tags": ["home"]}, 3)
    assert [(check.operator, check.passed) for check in add.checks] == [
        (name, True) for name in ("equals", "type", "rule", "snapshot")
    ]
    assert (missing.status, missing.handled, "no note 99" in missing.message) == ("failed", True, True)
    assert (len(run.steps), report.coverage.servers[0].name) == (15, "workbench-demo")


def test_the_tokens():
    tokens = stored_tokens()
    assert (tokens.access_token, tokens.refresh_token) == ("HfS27muaNPtKEFD2xGjfBA", "C8FEOElu0lY5FdH8wxGUVg")
    assert (list(tokens.scopes), tokens.client.client_id) == (["read"], "79560ff8-a48b-43bc-9109-aef6aeb8574a")


def test_the_theme(home):
    theme = read_theme(home / "config/themes/own.yaml")
    assert (theme.name, theme.dark, theme.primary, theme.background, theme.error) == (
        "own",
        True,
        "#7ea6ff",
        "#12151c",
        "#ff7b86",
    )


@asynchronous
async def test_the_settings_and_the_drafts():
    async with opened("demo") as user:
        await user.connected()
        await user.open("add_note")
        assert (user.app.theme, user.explore.request.form.value()) == ("fjord", {"title": "Half written"})


def change(remembered):
    remembered.put("key", "value")
    remembered.flush()


USES = {
    "collection.yaml": lambda path: load(path).valid(),
    "collection.snap.json": lambda path: write_baselines(path, {"read": Baseline("new", {})}),
    "mcp.lock": read_contracts,
    "recorded.recording.json": read_recording,
    "servers.json": lambda path: remove_server("local"),
    "history/*.json": recall,
    "settings.json": lambda path: change(preferences()),
    "drafts.json": lambda path: change(drafts()),
    "tokens/*.json": lambda path: TokenFile(SIGNED_IN_AT).signed_in_clients(),
    "own.yaml": read_theme,
}


@pytest.mark.parametrize("name", USES)
def test_a_newer_format_is_refused_and_left_alone(name, tmp_path):
    (path,) = tmp_path.rglob(name)
    newer = re.sub(r'((?:format|workbench|lock)"?: ?)1\b', r"\g<1>2", path.read_text(), count=1)
    path.write_text(newer)
    with pytest.raises(WorkbenchError) as refusal:
        USES[name](path)
    assert "Upgrade" in refusal.value.problems[0].hint
    assert path.read_text() == newer
