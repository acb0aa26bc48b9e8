"""Every release opens the samples in `stored/`, and leaves alone what a later release wrote."""

import asyncio
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support import ROOT, statuses, write
from support.driving import asynchronous, opened

import mcp_workbench
from mcp_workbench.client.auth.oauth import OAuthClient
from mcp_workbench.client.auth.token_file import TokenFile
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import Param, Retry
from mcp_workbench.collection.side_files import Baseline, read_baselines, write_baselines
from mcp_workbench.contract.files import read_contracts
from mcp_workbench.contract.lock import lock_text
from mcp_workbench.core.errors import WorkbenchError, has_errors
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.execution.against_mock import against_mock
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.planning.last_failed import recall_failures
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.validation import static_problems
from mcp_workbench.hosts.loading import choose_hosts, known_hosts
from mcp_workbench.learning.hints import Hints, read_hints
from mcp_workbench.recording.recording_file import read_recording
from mcp_workbench.reports.history import history_files, recall
from mcp_workbench.reports.json_report import report_json
from mcp_workbench.servers.saved import remove_server, saved_servers
from mcp_workbench.servers.settings import ServerSettings
from mcp_workbench.tui.themes import read_theme
from mcp_workbench.workspace.preferences import drafts, preferences

SAMPLES = ROOT / "tests" / "stored" / "format-1"
SIGNED_IN_AT = "http://127.0.0.1:38237/mcp"  # Only a key here: nothing connects to it.


@pytest.fixture
def samples():
    return SAMPLES


@pytest.fixture(autouse=True)
def home(isolated, samples):
    shutil.copytree(samples / "project", ".", dirs_exist_ok=True)
    return Path(shutil.copytree(samples / "home", os.environ["WORKBENCH_HOME"]))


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
    assert_refused_when_newer(path, USES[name])


def assert_refused_when_newer(path, use):
    newer = re.sub(r'((?:format|workbench|lock)"?: ?)1\b', r"\g<1>2", path.read_text(), count=1)
    path.write_text(newer)
    with pytest.raises(WorkbenchError) as refusal:
        use(path)
    assert "Upgrade" in refusal.value.problems[0].hint
    assert path.read_text() == newer


VERDICTS = {
    "a note reads back": "passed",
    "there is no note 998": "passed",
    "there is no note 999": "passed",
    "only at the office": "skipped",
    "archiving": "skipped",
    "titles are capitalised": "skipped",
    "a note is urgent": "failed",
}
USES_OF_SUITES = {
    "project/base.yaml": lambda path: load(Path("suite.yaml")).valid(),
    "project/hosts.yaml": lambda path: choose_hosts([str(path)]),
    "home/config/hosts.yaml": lambda path: known_hosts(),
    "home/data/last-failed.json": lambda path: recall_failures(),
}


class TestSuites:
    """What has been stored since collections have tests."""

    @pytest.fixture
    def samples(self):
        return SAMPLES.with_name("format-1-suites")

    def test_the_collection_and_what_it_inherits(self):
        loaded = load(Path("suite.yaml"))
        assert not static_problems(loaded, RunOptions(), Masker())
        file = loaded.valid()
        assert file.servers["default"].settings == "demo"
        assert file.vars == {"title": "Groceries"}
        assert file.environments == {"office": {"title": "Agenda"}}
        assert list(file.tags) == ["stored"]
        assert {key: [step.target for step in steps] for key, steps in file.fixtures.items()} == {
            "before_all": ["list_notes"],
            "before_each": ["add_note"],
            "after_each": ["delete_note"],
            "after_all": ["count_words"],
        }
        reads, looped, office, skipped, known, _ = file.tests
        assert (list(reads.tags), reads.vars, reads.deadline) == (["reads"], {"title": "Milk"}, 60)
        assert looped.loop == [998, 999]
        assert office.when == 'title == "Agenda"'
        assert skipped.skip == "not built yet"
        assert known.expected_failure == "they are kept as typed"

    @pytest.mark.slow
    def test_the_suite_gives_its_verdicts_and_matches_its_snapshots(self):
        report = mcp_workbench.run("suite.yaml")
        assert {test.name: test.status for test in report.tests} == VERDICTS
        assert report.warnings == ()

    @pytest.mark.slow
    @pytest.mark.parametrize(("file", "steps"), [("learned.mcp.yaml", 10), ("upgraded.yaml", 2), ("recorded.yaml", 1)])
    def test_the_others_pass(self, file, steps):
        report = mcp_workbench.run(file, strict=True)
        assert report.passed, report.text
        assert [step.status for step in report.steps] == ["passed"] * steps

    def test_the_learned_suite(self):
        loaded = load(Path("learned.mcp.yaml"))
        assert not static_problems(loaded, RunOptions(), Masker())
        assert [[step.target for step in test.steps] for test in loaded.valid().tests] == [
            ["add_note", "get_note"],
            ["get_note"],
            ["add_note", "list_notes"],
            ["add_note", "delete_note", "list_notes", "get_note"],
            ["count_words"],
        ]

    def test_snapshots_cover_whole_answers_but_for_those_of_an_earlier_release(self):
        refusal = read_baselines(Path("suite.snap.json"))["there is no note {{item}} / refused [there is no note 999]"]
        assert refusal == Baseline("Error executing <ignored>: There is no note 999.", {"result": {"isError": True}})
        upgraded = read_baselines(Path("upgraded.snap.json"))
        assert upgraded["add"].rest == {}
        assert upgraded["read"] == Baseline("# Groceries", None)

    @pytest.mark.parametrize("name", ["suite.snap.json", "upgraded.snap.json", "recorded.snap.json"])
    def test_snapshots_are_written_again_as_they_were(self, name):
        before = read_baselines(Path(name))
        write_baselines(Path(name), {})
        assert read_baselines(Path(name)) == before

    def test_the_recording_follows_its_folder(self):
        (call,) = read_recording(Path("recorded.yaml")).calls
        assert Path(call.arguments["body"]) == Path.cwd() / "list.txt"
        assert call.result["structuredContent"]["body"] == call.arguments["body"]

    def test_the_collections_lock(self):
        path = Path("suite.yaml.lock")
        assert len(read_contracts(path)["default"].items["tools"]) == 9
        assert lock_text(read_contracts(path)) == path.read_text()

    def test_the_hints(self):
        assert read_hints(Path("hints.yaml")) == Hints(
            {"title": "Shopping {{$unique}}"},
            {"add_note": {"priority": "high"}},
            ["clear_*", "*_export", "summarize_note"],
        )

    def test_the_hosts(self):
        (gateway,) = choose_hosts(["hosts.yaml"])
        assert (gateway.name, gateway.title) == ("gateway", "Our gateway")
        own, inherited = gateway.rules
        assert (own.check, own.settings, own.effect) == ("tool-count", {"max": 4}, "refused")
        assert (own.sees, own.conflict) == ("it answers HTTP 413", "Offer fewer tools.")
        assert (own.evidence, own.source, own.date) == ("reports", "https://example.com/gateway", "2026-08")
        assert (inherited.check, inherited.settings) == ("result-size", {"max": 150, "of": "characters"})
        assert "office" in [host.name for host in choose_hosts(["all"])]

    def test_what_failed_last(self):
        assert recall_failures() == {"/srv/project/suite.yaml": {"a note is urgent"}}

    def test_the_history(self):
        (path,) = history_files()
        report, folder = recall(path)
        assert folder == Path("/srv/project")
        assert {test.name: test.status for test in report.tests} == VERDICTS
        assert [test.name for test in report.tests if test.failed_as_expected] == ["titles are capitalised"]
        assert "host-limit" in [warning.code for warning in report.all_warnings()]
        assert_kept(json.loads(path.read_text()), report_json(report) | {"folder": "/srv/project"})

    def test_the_unsaved_edits(self, home):
        (path,) = (home / "data/unsaved").iterdir()
        assert [step.id for step in load(path).valid().steps] == ["add", "add_2", "read"]

    @pytest.mark.slow
    @asynchronous
    async def test_a_draft_that_is_not_json_yet(self):
        async with opened("demo") as user:
            await user.connected()
            await user.open("add_note")
            assert user.explore.request.form.raw.text == '\n  "title": ""\n}'

    @pytest.mark.parametrize("name", USES_OF_SUITES)
    def test_a_newer_format_is_refused_and_left_alone(self, name, home):
        place, _, inside = name.partition("/")
        assert_refused_when_newer((home if place == "home" else Path()) / inside, USES_OF_SUITES[name])


def assert_kept(stored, again, place="$"):
    """A later release may add fields."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in again, f"{place}.{key}"
            assert_kept(value, again[key], f"{place}.{key}")
    elif isinstance(stored, list):
        for index, pair in enumerate(zip(stored, again, strict=True)):
            assert_kept(*pair, f"{place}[{index}]")
    else:
        assert again == stored, place
