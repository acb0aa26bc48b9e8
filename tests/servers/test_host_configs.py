"""Each host's config, in its own syntax and place, and how servers are published."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import APP_SETTINGS, scripted, scripted_argv, workbench, write

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.servers.host_configs import found_servers, read_config
from mcp_workbench.servers.targets import resolve_target

URL = "http://127.0.0.1:8123/mcp"
LOCAL = {"command": "srv", "args": ["-v"], "env": {"K": "{{env.KEY}}"}}


def as_json(root, entry):
    return json.dumps({root: {"s": entry}})


def braced(variable):
    return {"command": "srv", "args": ["-v"], "env": {"K": variable}}


OPENCODE = {"type": "local", "command": ["srv", "-v"], "environment": {"K": "{env:KEY}"}, "enabled": True}
GOOSE = "extensions:\n  s: {enabled: true, type: stdio, cmd: srv, args: [-v], envs: {K: $KEY}, timeout: 300}\n"
CLINE = f"{APP_SETTINGS}/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"
MSIX = "AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json"
CODEX = 'model = "x"\n[mcp_servers.s]\ncommand = "srv"\nargs = ["-v"]\nstartup_timeout_sec = 20\nenv_vars = ["KEY"]\n'


@pytest.mark.parametrize(
    ("place", "text", "settings"),
    [
        (".claude.json", as_json("mcpServers", braced("${KEY}")), LOCAL),
        (MSIX, as_json("mcpServers", braced("${KEY}")), LOCAL),
        (".gemini/settings.json", as_json("mcpServers", braced("$KEY")), LOCAL),
        (".copilot/mcp-config.json", as_json("mcpServers", braced("$KEY") | {"type": "local", "tools": ["*"]}), LOCAL),
        (".codeium/windsurf/mcp_config.json", as_json("mcpServers", braced("${env:KEY}")), LOCAL),
        (CLINE, as_json("mcpServers", braced("${env:KEY}") | {"autoApprove": []}), LOCAL),
        (".config/opencode/opencode.jsonc", "// mine\n" + as_json("mcp", OPENCODE), LOCAL),
        (".config/goose/config.yaml", GOOSE, LOCAL),
        (".config/zed/settings.json", as_json("context_servers", {"command": {"path": "srv"}}), {"command": "srv"}),
        (".config/zed/settings.json", as_json("context_servers", {"source": "custom", "url": URL}), {"url": URL}),
        (".gemini/settings.json", as_json("mcpServers", {"httpUrl": URL}), {"url": URL}),
        (
            ".codex/config.toml",
            CODEX,
            {"command": "srv", "args": ["-v"], "inherit_env": ["KEY"], "connect_timeout": "20s"},
        ),
        (
            ".codex/config.toml",
            f'[mcp_servers.s]\nurl = "{URL}"\nbearer_token_env_var = "KEY"\n',
            {"url": URL, "auth": {"type": "bearer", "token": "{{env.KEY}}"}},
        ),
        (
            ".claude.json",
            as_json("mcpServers", {"type": "http", "url": URL, "oauth": {"clientId": "c", "callbackPort": 8080}}),
            {"url": URL, "auth": {"type": "oauth", "client_id": "c", "redirect_uri": "http://localhost:8080/callback"}},
        ),
    ],
)
def test_a_users_config_is_found_and_read(place, text, settings):
    write(Path.home() / place, text)
    (server,) = found_servers(pytest.fail)
    assert (server.settings, server.folder, server.notes, server.unfilled) == (settings, Path.cwd(), [], [])


@pytest.mark.parametrize(
    ("place", "text"),
    [
        (".mcp.json", as_json("mcpServers", {"command": "srv"})),
        (".codex/config.toml", '[mcp_servers.s]\ncommand = "srv"'),
        (".gemini/settings.json", as_json("mcpServers", {"command": "srv"})),
        (".zed/settings.json", as_json("context_servers", {"command": "srv"})),
        (".cursor/mcp.json", as_json("mcpServers", {"command": "srv"})),
        ("opencode.json", as_json("mcp", {"type": "local", "command": ["srv"]})),
    ],
)
def test_a_project_just_below_home_keeps_its_folder_from_a_subfolder(place, text, monkeypatch):
    project = Path.home() / "proj"
    write(project / place, text)
    monkeypatch.chdir(write(project / "sub" / "file", "").parent)
    assert [(server.settings, server.folder) for server in found_servers(pytest.fail)] == [
        ({"command": "srv"}, project)
    ]


def test_local_comes_before_project_before_user_and_never_another_projects(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)

    def servers(scope, *names):
        return {"mcpServers": {name: {"command": scope} for name in names}}

    projects = {"/elsewhere": servers("other", "a", "b", "c", "d"), os.getcwd(): servers("local", "a")}
    write(Path.home() / ".claude.json", json.dumps({"projects": projects, **servers("user", "a", "b", "c", "python")}))
    write(".mcp.json", json.dumps(servers("project", "a", "b")))

    def meant():
        return [resolve_target(name, Path.cwd()).settings["command"] for name in ("a", "b", "c")]

    assert meant() == ["local", "project", "user"]
    assert resolve_target("python", Path.cwd()).settings == {"command": "python"}
    assert "Imported 4 servers, skipped 3." in workbench("servers", "import").stdout
    assert meant() == ["local", "project", "user"]
    assert "belongs to the project in /elsewhere" in workbench("servers", "import", Path.home() / ".claude.json").stdout
    with pytest.raises(WorkbenchError, match="no server has this name"):
        resolve_target("d", Path.cwd())


def test_a_plugins_folders_and_an_inputs_default():
    write("plugin/.claude-plugin/plugin.json", '{"name": "p", "mcpServers": "./.mcp.json"}')
    write(
        "plugin/.mcp.json", json.dumps({"s": {"command": "${CLAUDE_PLUGIN_ROOT}/x", "args": ["${CLAUDE_PROJECT_DIR}"]}})
    )
    for file in ("plugin/.mcp.json", "plugin/.claude-plugin/plugin.json"):
        assert resolve_target(file, Path.cwd()).settings == {
            "command": f"{Path.cwd() / 'plugin'}/x",
            "args": [os.getcwd()],
        }
    config = {
        "inputs": [{"id": "zone", "default": "eu"}],
        "servers": {"s": {"command": "x", "args": ["${input:zone}"]}},
    }
    path = write(".vscode/mcp.json", json.dumps(config))
    assert read_config(path, {})[0].settings["args"] == ["eu"]
    assert read_config(path, {"ZONE": "us"})[0].settings["args"] == ["{{env.ZONE}}"]


@pytest.mark.parametrize(
    ("value", "unfilled"),
    [("$TOKEN", ["$TOKEN"]), ("{env:X}", ["{env:X}"]), ("%APPDATA%/x", ["%APPDATA%"]), ("pa$$word", []), ("^a$", [])],
)
def test_what_the_host_would_not_fill_is_noted(value, unfilled):
    (server,) = read_config(write(".mcp.json", as_json("mcpServers", braced(value))))
    assert (server.settings["env"]["K"], server.unfilled) == (value, unfilled)


def test_no_variable_is_sent_unfilled_in_silence():
    command, *args = scripted_argv()
    toml = f"[mcp_servers.s]\ncommand = {json.dumps(command)}\nargs = {json.dumps(args)}\nenv = {{A = '${{WHO}}'}}"
    write("config.toml", toml)
    called = workbench("call", "config.toml", "env")
    assert json.loads(called.stdout)["env"]["A"] == "${WHO}"
    assert "in config.toml, ${WHO} is sent as it is written" in called.stderr
    write("t.yaml", "server: config.toml#s\nsteps: [{tool: env}]")
    assert "unfilled-variable" in workbench("validate", "t.yaml").all
    assert [workbench("run", "t.yaml", *flag).returncode for flag in ([], ["--strict"])] == [0, 1]
    write("c.json", as_json("mcpServers", scripted(env={"A": "${NOT_SET_ANYWHERE}"})))
    refused = workbench("call", "c.json", "env")
    assert refused.returncode == 2
    assert "NOT_SET_ANYWHERE" in refused.stderr


def test_a_bundles_manifest_is_a_target(monkeypatch):
    entry = scripted(env={"HERE": "${__dirname}", "ZONE": "${user_config.zone}", "A": "${user_config.level}"})
    asked = {"zone": {"type": "string", "required": True}, "level": {"type": "number", "default": 3}}
    manifest = {"name": "b", "server": {"type": "python", "mcp_config": entry}, "user_config": asked, "tools": []}
    write("bundle/manifest.json", json.dumps(manifest))
    assert "ZONE" in workbench("inspect", "bundle/manifest.json").stderr
    monkeypatch.setenv("ZONE", "eu")
    env = json.loads(workbench("call", "bundle/manifest.json", "env").stdout)["env"]
    assert (env["HERE"], env["ZONE"], env["A"]) == (str(Path.cwd() / "bundle"), "eu", "3")


def test_a_registrys_entry_is_a_target():
    token = {"name": "API_KEY", "isRequired": True, "isSecret": True}
    arguments = [{"type": "named", "name": "--zone", "default": "eu"}, {"type": "positional", "value": "go"}]
    package = {"identifier": "notes", "version": "1.2.0", "transport": {"type": "stdio"}}
    optional = {"name": "DEBUG_LEVEL"}
    header = {"name": "Authorization", "value": "Bearer {token}", "variables": {"token": {"isSecret": True}}}
    entry = {
        "name": "io.example/notes",
        "packages": [
            {"registryType": "mcpb", **package},
            {
                "registryType": "npm",
                **package,
                "packageArguments": arguments,
                "environmentVariables": [token, optional],
            },
            {"registry_type": "oci", **package, "environment_variables": [token]},
        ],
        "remotes": [{"type": "streamable-http", "url": URL, "headers": [header]}],
    }
    write("server.json", json.dumps(entry))
    env = {"API_KEY": "{{env.API_KEY}}"}
    assert [
        resolve_target(f"server.json{name}", Path.cwd(), {}).settings for name in ("", "#oci", "#streamable-http")
    ] == [
        {"command": "npx", "args": ["-y", "notes@1.2.0", "--zone", "eu", "go"], "env": env},
        {"command": "docker", "args": ["run", "-i", "--rm", "-e", "API_KEY", "notes:1.2.0"], "env": env},
        {"url": URL, "headers": {"Authorization": "Bearer {{env.TOKEN}}"}},
    ]


def test_gooses_yaml_is_a_target_though_it_is_no_collection():
    command, *args = scripted_argv()
    write("config.yaml", json.dumps({"extensions": {"s": {"enabled": True, "cmd": command, "args": args}}}))
    assert json.loads(workbench("call", "config.yaml#s", "env").stdout)["cwd"] == os.getcwd()


@pytest.mark.parametrize(
    ("target", "text", "message"),
    [
        ("c.toml", '[mcp_servers.s]\ncommand = "C:\\Users\\x"', "not valid TOML"),
        ("c.json", '{"mcpServers": {"s": {"command": "x"} "t": {}}}', "invalid JSON"),
        ("c.json", json.dumps({"mcpServers": {"a": {"command": "x"}, "b": {"url": URL}}}), "holds several servers"),
        ("c.json#t", as_json("mcpServers", {"command": "x"}), "has no server 't'"),
        ("c.json", as_json("mcpServers", {"command": "x", "disabled": True}), "it is disabled"),
        ("c.json", as_json("servers", {"command": "${config:python}"}), "only its host can fill"),
        ("c.json", as_json("servers", {"command": "x", "args": "-v"}), "args"),
        ("c.toml", "", "holds no server"),
        ("b.mcpb", "PK", "packed bundle"),
    ],
)
def test_a_config_that_cannot_be_used_says_why(target, text, message):
    write(target.partition("#")[0], text)
    with pytest.raises(WorkbenchError, match=message):
        resolve_target(target, Path.cwd())
