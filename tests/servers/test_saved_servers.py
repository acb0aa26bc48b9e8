"""Saved servers, and the configs of other hosts."""

import json
import os
from pathlib import Path

import pytest
from support import APP_SETTINGS, scripted, scripted_argv, workbench, write

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.servers.host_configs import read_config
from mcp_workbench.servers.saved import servers_file
from mcp_workbench.servers.targets import resolve_target
from mcp_workbench.workspace.server_entry import guess_name

URL = "http://127.0.0.1:8123/mcp"


def translated(entry, environ=None):
    (server,) = read_config(write(".vscode/mcp.json", json.dumps({"servers": {"s": entry}})), environ or {})
    return server


def test_add_use_from_anywhere_and_remove(tmp_path):
    assert workbench("servers", "add", "mine", "--server-env", "A=1", "--", *scripted_argv()).returncode == 0
    assert "already saved" in workbench("servers", "add", "mine", URL).stderr
    seen = json.loads(workbench("call", "mine", "env", cwd=tmp_path).stdout)
    assert (seen["env"]["A"], seen["cwd"]) == ("1", os.getcwd())
    if os.name == "posix":  # On Windows, the profile's access list keeps it private.
        assert servers_file().stat().st_mode & 0o077 == 0
    assert workbench("servers", "remove", "mine").returncode == 0
    assert [server["name"] for server in json.loads(workbench("servers", "list", "-o", "json").stdout)["servers"]] == [
        "demo"
    ]


def test_import_copies_no_secret_says_what_it_skipped_and_still_works():
    config = {
        "good": scripted("--api-key", "s3cret-arg", env={"API_TOKEN": "s3cret-env"}),
        "off": {"command": "x", "disabled": True},
        "odd": {},
    }
    path = write(Path.home() / APP_SETTINGS / "Claude/claude_desktop_config.json", json.dumps({"mcpServers": config}))
    result = workbench("servers", "import")
    assert "off  skipped: it is disabled" in result.stdout
    assert "odd  skipped: it has neither a command nor a url" in result.stdout
    assert "s3cret" not in result.all + servers_file().read_text() + workbench("servers", "list").all
    assert json.loads(workbench("call", "good", "env").stdout)["env"]["API_TOKEN"] == "***"
    path.unlink()
    assert "where it no longer is" in workbench("inspect", "good").stderr


def test_names_in_mcp_json_work_without_importing(monkeypatch):
    monkeypatch.setenv("WHO", "me")
    write(".mcp.json", json.dumps({"mcpServers": {"local": scripted(env={"A": "${WHO}", "B": "${UNSET:-fallback}"})}}))
    write("tests/t.yaml", "server: local\nsteps: [{tool: env, expect: {path: $.env, contains: {A: me, B: fallback}}}]")
    assert workbench("run", "t.yaml", cwd="tests").returncode == 0


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": {"s": %s}}',
        '{"servers": {"s": %s}, "inputs": []}',
        '{"editor.tabSize": 2, "mcp": {"servers": {"s": %s}}}',
        '{"projects": {"/work": {"mcpServers": {"s": %s}}}}',
        '{"s": %s}',
        '\ufeff// a "comment"\r\n{"mcpServers": {/* , */ "s": %s,},}',
    ],
)
def test_every_root_with_comments_and_trailing_commas(text):
    (server,) = read_config(write("c.json", text % json.dumps({"url": URL + "//,}"})))
    assert (server.name, server.settings) == ("s", {"url": URL + "//,}"})


@pytest.mark.parametrize(
    ("entry", "settings"),
    [
        ({"url": URL, "type": "streamable-http"}, {"url": URL}),
        ({"serverUrl": URL, "type": "http", "headers": {"A": "b"}}, {"url": URL, "headers": {"A": "b"}}),
        ({"url": URL, "type": "sse"}, {"url": URL, "transport": "sse"}),
        ({"command": "npx -y pkg", "env": None}, {"command": "npx", "args": ["-y", "pkg"]}),
        (
            {"command": "x", "args": [80, "{{a}}"], "env": {"K": "${env:K}"}},
            {"command": "x", "args": ["80", "\\{{a}}"], "env": {"K": "{{env.K}}"}},
        ),
    ],
)
def test_entries(entry, settings):
    assert translated(entry).settings == settings


def test_vs_code_placeholders_and_unknown_keys():
    write(".env", "FROM_FILE=1")
    server = translated(
        {
            "command": "x",
            "args": ["${workspaceFolder}/a"],
            "env": {"K": "${input:api-key}"},
            "envFile": "${workspaceFolder}/.env",
            "colour": 1,
        }
    )
    assert server.settings == {
        "command": "x",
        "args": [os.getcwd() + "/a"],
        "env": {"FROM_FILE": "1", "K": "{{env.API_KEY}}"},
    }
    assert server.notes == [
        "the key 'colour' is ignored",
        "${input:api-key} is read from the environment variable API_KEY",
    ]
    assert "not supported" in translated({"url": URL, "type": "ws"}).notes[0]


def test_a_password_input_is_read_from_a_name_that_is_masked():
    config = {
        "inputs": [{"id": "conn", "password": True}],
        "servers": {"s": {"command": "x", "env": {"C": "${input:conn}"}}},
    }
    assert read_config(write("c.json", json.dumps(config)))[0].settings["env"] == {"C": "{{env.CONN_SECRET}}"}


def test_a_broken_config_names_its_line():
    with pytest.raises(WorkbenchError) as raised:
        read_config(write("c.json", '// c\n{"mcpServers": {\n  "a": {} "b": {}}}'))
    assert str(raised.value.position) == "c.json:3:11"


@pytest.mark.parametrize("target", ["notes.yaml#search", "mcp.lock"])
def test_a_file_is_not_saved_as_a_command(target):
    refused = workbench("servers", "add", "x", target)
    assert (refused.returncode, "names a file" in refused.stderr, servers_file().exists()) == (2, True, False)


@pytest.mark.parametrize("content", ["{broken", '{"format": 2}'])
def test_a_store_that_cannot_be_read_is_not_replaced(content):
    write(servers_file(), content)
    assert workbench("servers", "add", "x", URL).returncode == 2
    assert servers_file().read_text() == content


@pytest.mark.parametrize(
    ("host", "name"),
    [("mcp.example.invalid", "example"), ("127.0.0.1", "local"), ("192.0.2.7", "server"), ("[2001:db8::1]", "server")],
)
def test_a_server_is_named_after_its_host_but_not_after_a_part_of_its_address(host, name):
    assert guess_name({"url": f"http://{host}/mcp"}) == name


@pytest.mark.parametrize("line", ["todo mcp", "todo mcp serve", "todo --transport stdio", "uv run todo start"])
def test_a_server_is_not_named_after_a_subcommand(line):
    command, *args = line.split()
    assert guess_name({"command": command, "args": args}) == "todo"


@pytest.mark.parametrize("target", ["suites", "suites/", "./suites"])
def test_a_folder_is_not_taken_for_a_program(target):
    Path("suites").mkdir()
    with pytest.raises(WorkbenchError, match="is a folder") as refusal:
        resolve_target(target, Path.cwd())
    assert refusal.value.exit_code == 3
