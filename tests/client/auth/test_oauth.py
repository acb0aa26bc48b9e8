"""Signing in, against the SDK's authorization server."""

import asyncio
import json
import signal
import socket
import stat
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

import pytest
from support import (
    WORKBENCH,
    assert_passed,
    collection,
    problems,
    run,
    statuses,
    step,
    wait_until,
    warned,
    workbench,
    write,
)
from support.oauth import SECRET
from support.proxies import proxying

from mcp_workbench.authoring.secret_extraction import literal_secrets_in
from mcp_workbench.client.auth.oauth import _MaskingStore
from mcp_workbench.client.auth.signing_in import sign_in, sign_out
from mcp_workbench.client.auth.token_file import TokenFile
from mcp_workbench.client.call import Call
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.requests import request
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.servers.settings import ServerSettings
from mcp_workbench.workspace.live_server import LiveServer, State

pytestmark = pytest.mark.slow

WHOAMI = "{tool: whoami}"


def visit(url):
    threading.Thread(target=lambda: urllib.request.urlopen(url).close(), daemon=True).start()


def settings(keys):
    return ServerSettings.from_mapping(keys, Path.cwd(), {})


def signed_in(keys, on_url=visit, **options):
    asyncio.run(sign_in(settings(keys), Tap(Masker()), on_url, browser=False, **options))
    return keys


def test_login_serves_later_commands_and_no_output_shows_a_token(guarded):
    login = workbench("login", guarded.url, "--trace")
    assert (login.returncode, login.stdout) == (
        0,
        f"✓ Signed in at {guarded.issuer}, with read\n✓ Connected, with 3 tools\n",
    )
    assert f"\n  {guarded.issuer}/authorize?" in login.stderr
    assert "code_challenge_method=S256" in login.stderr
    stored = TokenFile(guarded.url).path
    assert (stat.S_IMODE(stored.stat().st_mode), json.loads(stored.read_text())["format"]) == (0o600, 1)

    guarded.control(forget=["access"])
    ran = workbench("run", collection(f"steps: [{WHOAMI}]", guarded.url), "--trace", "-o", "json")
    assert json.loads(ran.stdout)["runs"][0]["steps"][0]["output"]["said"] == "you sent ***"
    history = "".join(path.read_text() for path in stored.parent.parent.rglob("*.json") if path != stored)
    assert "you sent" in history
    assert [token for token in guarded.control()["issued"] if token in login.all + ran.all + history] == []

    assert workbench("logout", guarded.url).stdout == "Signed out; the tokens are revoked.\n"
    assert guarded.events[:5] == ["register", "authorize read", "code", "refresh", "revoke"]
    assert not stored.exists()


def test_ctrl_c_ends_a_login_that_opens_no_browser(guarded):
    with subprocess.Popen(
        [WORKBENCH, "login", guarded.url, "--no-browser"], stderr=subprocess.PIPE, text=True
    ) as login:
        assert any("Waiting" in line for line in login.stderr)
        login.send_signal(signal.SIGINT)
        assert "Traceback" not in login.stderr.read()
    assert (login.returncode, Path("browsed").exists(), guarded.events) == (130, False, ["register"])


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
def test_a_run_says_how_to_sign_in_and_then_uses_the_sign_in(guarded, path):
    guarded.url = guarded.origin + path
    for server, target in ((guarded.url, guarded.url), (guarded.keys(), "test.yaml")):
        result = run(f"steps: [{WHOAMI}]", server)
        assert (result.exit_code, result.steps[0].message) == (3, f"{guarded.url} needs a sign-in (HTTP 401)")
        assert result.steps[0].hint == f"Sign in with: workbench login {target}"
    assert (Path("browsed").exists(), guarded.events) == (False, [])
    signed_in(guarded.keys())
    result = run("steps: [{tool: write, expect: {is_error: true}}, {tool: whoami}]", guarded.keys())
    assert (statuses(result), warned(result.steps[0])) == (["error", "passed"], [])
    assert result.steps[0].hint == "Sign in with: workbench login test.yaml --scope write"


def test_the_hint_names_the_server_among_several(guarded):
    result = run(
        f"servers: {json.dumps({'a': 'demo', 'b': guarded.keys()})}\nsteps: [{{tool: whoami, server: b}}]", False
    )
    assert result.steps[0].hint == "Sign in with: workbench login 'test.yaml#b'"


def test_the_hint_names_the_environment(guarded):
    text = f"environments: {{staging: {{url: '{guarded.url}'}}}}\nsteps: [{WHOAMI}]"
    [result] = run(text, "{{url}}", environment="staging").steps
    assert result.hint == "Sign in with: workbench login test.yaml -E staging"


def test_a_server_that_shakes_hands_with_anyone_still_needs_a_sign_in(guarded):
    guarded.control(open_methods=["server/discover"])

    async def look():
        server = LiveServer("guarded", "test", ServerSpec(guarded.url), Masker())
        await server.connect(RunOptions())
        while server.state is State.CONNECTING:
            await asyncio.sleep(0.01)
        return server.state, server.needs_sign_in, server.error.exit_code

    assert asyncio.run(look()) == (State.FAILED, True, 3)
    assert step(WHOAMI, signed_in(guarded.keys())).status == "passed"


def test_credentials_in_the_settings_win_over_a_sign_in(guarded):
    signed_in({"url": guarded.url})
    keys = {"url": guarded.url, "auth": {"type": "bearer", "token": "not-a-token"}}
    assert "answered HTTP 401" in step(WHOAMI, keys).message
    with pytest.raises(WorkbenchError, match="would go unused"):
        signed_in(keys)


def test_a_call_that_is_cancelled_while_it_waits_for_a_token_is_never_sent(guarded, monkeypatch):
    tap, frames = Tap(Masker()), []
    tap.listeners.append(frames.append)
    connection = Connection(settings(guarded.machine() | {"protocol": "2025-11-25"}), tap)
    is_waiting, may_go_on, get = asyncio.Event(), asyncio.Event(), _MaskingStore.get

    async def slow_get(store, key):
        is_waiting.set()
        await may_go_on.wait()
        return await get(store, key)

    async def use():
        await connection.open()
        await connection.send("ping", {}, Call())
        monkeypatch.setattr(_MaskingStore, "get", slow_get)
        call = asyncio.create_task(connection.send("tools/call", {"name": "whoami"}, Call()))
        await is_waiting.wait()
        call.cancel()
        await asyncio.wait([call])
        may_go_on.set()
        await connection.send("ping", {}, Call())
        await connection.close()

    asyncio.run(use())
    assert "tools/call" not in [frame.method for frame in frames]


def test_a_token_is_refreshed_once_for_calls_that_run_together(guarded):
    guarded.control(lifetime=1)
    keys = signed_in(guarded.keys())
    expired = time.time() + 1
    guarded.control(lifetime=3600)
    wait_until(lambda: time.time() > expired)
    servers = json.dumps(dict.fromkeys("abc", keys))
    calls = ", ".join(f"{{id: {name}, steps: [{{tool: whoami, server: {name}}}]}}" for name in "abc")
    assert_passed(run(f"servers: {servers}\nsteps: [{{parallel: [{calls}]}}]", False))
    assert guarded.events == ["register", "authorize read", "code", "refresh"]


def test_a_sign_in_that_cannot_be_refreshed_asks_for_a_new_one(guarded):
    keys = signed_in(guarded.keys())
    guarded.control(forget=["access", "refresh"])
    for _ in range(2):
        result = step(WHOAMI, keys)
        assert ("no longer accepts the sign-in" in result.message, "workbench login" in result.hint) == (True, True)
    assert step(WHOAMI, signed_in(keys)).status == "passed"


def test_a_step_up_keeps_the_earlier_scopes_and_does_not_go_round_in_circles(guarded):
    keys = signed_in(guarded.keys())
    assert "needs the scope write (HTTP 403)" in step("{tool: write}", keys).message
    assert step("{tool: write}", signed_in(keys, scopes=["write"])).status == "passed"
    refused = step("{tool: admin}", signed_in(keys, scopes=["admin"]))
    assert ("needs the scope admin" in refused.message, "workbench login" in refused.hint) == (True, False)
    asked = [event for event in guarded.events if event.startswith("authorize")]
    assert asked == ["authorize read", "authorize read write", "authorize read write admin"]


@pytest.mark.parametrize("client", ["public", "confidential"])
def test_a_client_that_is_already_registered(guarded, client):
    secret = {"client_secret": SECRET, "issuer": guarded.issuer} if client == "confidential" else {}
    keys = guarded.registered(client_id=client, scopes=["read write"], **secret)
    assert "workbench login" in step(WHOAMI, keys).hint
    signed_in(keys)
    guarded.control(forget=["access"])
    assert step(WHOAMI, keys).reply.output["client"] == client
    assert guarded.events == ["authorize read write", "code", "refresh"]
    assert SECRET not in TokenFile(guarded.url).path.read_text()
    assert "needs a sign-in" in step(WHOAMI, guarded.url).message
    assert asyncio.run(sign_out(settings({"url": guarded.url}), Tap(Masker()))).startswith("Signed out")
    assert "workbench login" in step(WHOAMI, keys).hint


def test_client_credentials_need_no_sign_in_and_store_nothing(guarded):
    for _ in range(2):
        assert step(WHOAMI, guarded.machine()).reply.output == {"client": "machine", "said": "you sent ***"}
    guarded.control(forget=["access"])
    lacking = step("{tool: write}", guarded.machine())
    assert ("needs the scope write" in lacking.message, "Add the scope to 'scopes'" in lacking.hint) == (True, True)
    assert step("{tool: write}", guarded.machine(scopes=["write"])).status == "passed"
    assert guarded.events.count("client_credentials") == len(guarded.events) <= 4
    assert not TokenFile(guarded.url).exists()

    wrong = step(WHOAMI, guarded.machine(client_secret="another-secret"))
    assert wrong.message == "OAuth failed: the token request failed with HTTP 401: 'invalid_client' (*** is wrong)"
    assert (wrong.hint, wrong.exit_code) == ("Check 'client_id' and 'client_secret'.", 3)


def test_the_authorization_server_is_reached_through_the_proxy(guarded, monkeypatch):
    with proxying(monkeypatch) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://me:pr0xy-word@{proxy.address}")
        assert step(WHOAMI, guarded.machine()).status == "passed"
        assert {f"{guarded.issuer}/token", guarded.url} <= set(proxy.targets)


def test_a_secret_goes_only_to_its_issuer(guarded):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        issuer = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert step(WHOAMI, guarded.machine(issuer=issuer)).message == f"OAuth failed: connection refused at {issuer}"
    assert guarded.events == []


def test_a_sign_in_that_fails_says_why_and_keeps_the_earlier_one(guarded):
    keys = signed_in(guarded.keys())
    guarded.control(agrees=False)
    with pytest.raises(WorkbenchError, match="access_denied"):
        signed_in(keys)
    with pytest.raises(WorkbenchError, match="timed out waiting"):
        signed_in(keys, lambda url: None, timeout=0.01)
    guarded.control(registration=False)
    with pytest.raises(WorkbenchError, match="does not let clients register") as refusal:
        signed_in(keys, scopes=["write"])
    assert "'client_id' and 'redirect_uri'" in refusal.value.hint
    assert step(WHOAMI, keys).status == "passed"


def test_a_server_without_oauth(http_server):
    keys = {"url": http_server(), "auth": {"type": "oauth"}}
    assert step("{tool: echo}", keys).status == "passed"
    with pytest.raises(WorkbenchError, match=r"publishes no OAuth metadata and did not ask for authorization$"):
        signed_in(keys)
    with pytest.raises(WorkbenchError, match="this is a program"):
        signed_in({"command": "x"})


@pytest.mark.parametrize(("content", "message"), [("{", "is damaged"), ('{"format": 99}', "newer MCP Workbench")])
def test_a_token_file_that_cannot_be_read_is_named_and_can_be_deleted(guarded, content, message):
    stored = write(TokenFile(guarded.url).path, content)
    for server in (guarded.url, guarded.keys()):
        assert message in step(WHOAMI, server).message
    with pytest.raises(WorkbenchError, match=message):
        signed_in(guarded.keys())
    assert stored.read_text() == content
    outcomes = [asyncio.run(sign_out(settings(guarded.keys()), Tap(Masker()))) for _ in range(2)]
    assert ("could not be revoked" in outcomes[0], outcomes[1]) == (True, "Nobody was signed in.")


@pytest.mark.parametrize(
    ("auth", "message"),
    [
        ({"client_id": "a", "client_secret": "b"}, "'client_secret' needs 'issuer'"),
        ({"client_secret": "b", "issuer": "https://a.example"}, "'client_secret' needs 'client_id'"),
        ({"grant": "client_credentials"}, "client credentials need 'client_secret'"),
        ({"redirect_uri": "https://a.example/callback"}, "is not valid for 'redirect_uri'"),
        ({"issuer": "a.example"}, "is not valid for 'issuer'"),
        ({"token": "t"}, "'token' does not belong to oauth auth"),
    ],
)
def test_settings_that_cannot_work(auth, message):
    [problem] = problems("steps: [{tool: a}]", {"url": "http://127.0.0.1:1/mcp", "auth": {"type": "oauth", **auth}})
    assert message in problem.message


def test_a_client_secret_is_kept_out_of_a_saved_collection(guarded):
    [secret] = literal_secrets_in({"server": guarded.machine()}, {})
    assert (secret.value, secret.variable) == (SECRET, "MCP_CLIENT_SECRET")


def test_a_live_server_signs_in_steps_up_and_signs_out(guarded):
    server, options = LiveServer("guarded", "test", ServerSpec(guarded.url), Masker()), RunOptions()

    async def settled():
        while server.state is State.CONNECTING:
            await asyncio.sleep(0.01)
        return server.state, server.needs_sign_in, server.is_signed_in

    def call():
        return request(server.connection, "tools/call", {"name": "write"}, Call())

    async def use():
        await server.connect(options)
        assert await settled() == (State.FAILED, True, False)
        shown = asyncio.Queue()
        abandoned = asyncio.create_task(server.sign_in(options, shown.put_nowait, browser=False))
        assert (await shown.get()).startswith(f"{guarded.issuer}/authorize?")
        abandoned.cancel()
        await asyncio.wait([abandoned])
        assert abandoned.cancelled()

        await server.sign_in(options, visit, browser=False)
        assert await settled() == (State.CONNECTED, False, True)
        with pytest.raises(WorkbenchError, match="needs the scope write"):
            await call()
        assert server.needs_sign_in
        await server.sign_in(options, visit, browser=False)
        assert await settled() == (State.CONNECTED, False, True)
        assert (await call())["content"][0]["text"] == "done"

        assert "revoked" in await server.sign_out(options)
        assert await settled() == (State.IDLE, False, False)

    asyncio.run(use())
