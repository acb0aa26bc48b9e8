"""The serving layer: whom it admits, and how it ends."""

import asyncio
import contextlib
import datetime
import ipaddress
import json
import os
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.responses import Response
from support import WORKBENCH, calls, collection, run_file, scripted, survivors, wait_until
from support.clients import ERAS, listening

from mcp_workbench.cli.listening import take_address
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.serving.address import Address, split_address
from mcp_workbench.serving.gate import AccessGuard
from mcp_workbench.serving.listen import MAX_BODY_BYTES

pytestmark = pytest.mark.slow

TOKEN = "token-of-the-test"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
# It is held up until the file `go` exists.
HELD = """
    return: leaked
    steps:
      - {tool: env, capture: {names: $.env}}
      - {exec: [test, -e, go], retry: {retries: 2000, delay: 50ms}}
      - set: {leaked: "'WORKBENCH_TOKEN' in names"}
"""
HELLO = {"protocolVersion": ERAS[0], "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def rpc(number, method, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def certificate(name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
    )
    pem, paths = serialization.Encoding.PEM, (Path(f"{name}.crt"), Path(f"{name}.key"))
    paths[0].write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    paths[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return paths


def address(http, **flags):
    return take_address({"http": http, "token": None, "tls_cert": None, "tls_key": None, "allow_host": (), **flags})


def test_addresses():
    assert [split_address(text) for text in ("80", "localhost:0", "[::1]:1")] == [
        ("127.0.0.1", 80),
        ("localhost", 0),
        ("::1", 1),
    ]
    assert Address("::1").url(1) == "http://[::1]:1/mcp"
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(WorkbenchError, match="already in use"):
        Address(port=taken.getsockname()[1]).bind()


@pytest.mark.parametrize(
    ("http", "flags", "message"),
    [
        *((text, {}, "is not") for text in ("", ":80", "70000", "localhost", "http://localhost:80")),
        *((text, {}, "needs a token") for text in ("0.0.0.0:80", "[::]:80", "example.invalid:80")),
        ("80", {"allow_host": ("example.invalid",)}, "needs a token"),
        ("0.0.0.0:80", {"token": ""}, "cannot be sent"),
        (None, {"token": TOKEN}, "no effect over stdio"),
        ("80", {"tls_cert": Path("a.crt")}, "needs both"),
        ("80", {"tls_cert": Path("a.crt"), "tls_key": Path("gone")}, "there is no file"),
        ("80", {"tls_cert": Path("a.crt"), "tls_key": Path("a.crt")}, "cannot be read"),
        ("80", {"tls_cert": Path("a.crt"), "tls_key": Path("b.key")}, "another certificate"),
    ],
)
def test_what_is_refused_before_listening(http, flags, message, monkeypatch):
    monkeypatch.setenv("WORKBENCH_TOKEN", "")
    certificate("a"), certificate("b")
    with pytest.raises(WorkbenchError, match=message):
        address(http, **flags)


LOCAL, PUBLIC = Address(), Address("0.0.0.0", token=TOKEN, names=("Proxy.example.invalid",))


@pytest.mark.parametrize(
    ("where", "headers", "status"),
    [
        *((LOCAL, {"Host": host}, 200) for host in ("localhost", "LOCALHOST:1", "[::1]:1", "127.0.0.2")),
        *(
            (LOCAL, {"Host": host}, 421)
            for host in ("example.invalid", "localhost.example.invalid", "a@localhost", "192.0.2.1", "[", "")
        ),
        (LOCAL, {"Origin": "http://localhost:6274"}, 200),
        *(
            (LOCAL, {"Origin": origin}, 403)
            for origin in ("https://example.invalid", "null", "http://localhost@example.invalid")
        ),
        (PUBLIC, {}, 401),
        *(
            (PUBLIC, {"Authorization": given}, 401)
            for given in (f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer ", "Bearer é")
        ),
        (PUBLIC, {"Authorization": f"bearer {TOKEN}", "Host": "192.0.2.1:80"}, 200),
        (PUBLIC, {**BEARER, "Host": "proxy.example.invalid", "Origin": "https://proxy.example.invalid"}, 200),
        (PUBLIC, {**BEARER, "Host": "example.invalid"}, 421),
        (PUBLIC, {**BEARER, "Origin": "http://192.0.2.1"}, 403),
    ],
)
def test_the_gate(where, headers, status):
    """No socket is involved."""
    sent = []

    async def send(message):
        sent.append(message)

    pairs = [(name.lower().encode(), value.encode()) for name, value in {"Host": "127.0.0.1:1", **headers}.items()]
    asyncio.run(AccessGuard(Response(), where)({"type": "http", "headers": pairs}, None, send))
    assert sent[0]["status"] == status


def test_https_with_a_token_refuses_strangers_and_drains_both_eras():
    cert, key = certificate("a")
    collection(HELD, scripted("--log", "log.jsonl"))
    flags = ["--http", "0", "--tls-cert", cert, "--tls-key", key]
    with (
        listening("serve", "test.yaml", *flags, env={**os.environ, "WORKBENCH_TOKEN": TOKEN}) as server,
        httpx2.Client(verify=ssl.create_default_context(cafile=cert), timeout=100) as web,
        ThreadPoolExecutor() as threads,
    ):

        def post(headers, **body):
            return web.post(server.url, headers={"Accept": "application/json, text/event-stream", **headers}, **body)

        hello = {"json": rpc(1, "initialize", **HELLO)}
        assert server.url.startswith("https://127.0.0.1:")
        assert post({}, **hello).headers["WWW-Authenticate"].startswith("Bearer")
        assert post({**BEARER, "Origin": "https://example.invalid"}, **hello).status_code == 403
        assert post({**BEARER, "Host": "example.invalid"}, **hello).status_code == 421
        assert post(BEARER, content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
        assert post(BEARER, content=iter([b" " * MAX_BODY_BYTES, b" "])).status_code == 413
        assert post(BEARER, **hello).status_code == 200

        reached = {"url": server.url, "headers": BEARER, "ca_file": str(cert)}
        client = collection("defaults: {timeout: 100s}\nsteps: [{tool: test}]", reached, "client.yaml")
        running = [threads.submit(run_file, client, protocol=era) for era in ERAS]
        wait_until(lambda: len(calls()) == 2)
        server.terminate()
        wait_until(lambda: "shutting down" in post(BEARER, **hello).text)
        Path("go").touch()
        assert [future.result().steps[0].reply.output for future in running] == [{"result": False}] * 2
        assert (server.wait(), survivors()) == (0, [])
    assert TOKEN not in "".join(server.said)


def test_stdio_drains_although_its_input_stays_open():
    collection(HELD, scripted("--log", "log.jsonl"))
    argv = [WORKBENCH, "serve", "test.yaml"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def exchange(*messages):
            print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        exchange(rpc(1, "initialize", **HELLO))
        exchange(
            {"jsonrpc": "2.0", "method": "notifications/initialized"}, rpc(2, "tools/call", name="test"), rpc(3, "ping")
        )
        wait_until(calls)
        server.terminate()
        wait_until(lambda: "error" in exchange(rpc(4, "ping")))
        Path("go").touch()
        assert json.loads(server.stdout.readline())["result"]["structuredContent"] == {"result": False}
        assert (server.wait(), survivors()) == (0, [])


def test_requests_that_are_piped_in_are_answered_and_one_that_hangs_is_cancelled():
    collection("steps: [{sleep: 50ms}]")
    collection("steps: [{sleep: 100s}]", scripted(), "hangs.yaml")
    calling = [rpc(2, "tools/call", name="hangs"), rpc(3, "tools/call", name="test")]
    messages = [rpc(1, "initialize", **HELLO), {"jsonrpc": "2.0", "method": "notifications/initialized"}, *calling]
    piped = "\n".join(map(json.dumps, messages))
    server = subprocess.run([WORKBENCH, "serve", "."], input=piped, capture_output=True, text=True)
    answered = [reply["id"] for reply in map(json.loads, server.stdout.splitlines()) if "result" in reply]
    assert (answered, server.returncode) == ([1, 3], 0)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_subscription_gets_its_closing_result_when_the_server_stops(transport):
    prefix = "io.modelcontextprotocol/"
    meta = {f"{prefix}protocolVersion": ERAS[1], f"{prefix}clientCapabilities": {}}
    request = {"jsonrpc": "2.0", "id": "s", "method": "subscriptions/listen"}
    request["params"] = {"_meta": meta, "notifications": {"toolsListChanged": True}}
    with contextlib.ExitStack() as stack:
        if transport == "stdio":
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen([WORKBENCH, "demo"], **pipes))
            print(json.dumps(request), file=process.stdin, flush=True)
            lines = process.stdout
        else:
            process = stack.enter_context(listening("demo", "--http", 0))
            headers = {"mcp-protocol-version": ERAS[1], "mcp-method": request["method"]}
            headers["accept"] = "application/json, text/event-stream"
            lines = stack.enter_context(httpx2.stream("POST", process.url, json=request, headers=headers)).iter_lines()
        messages = (json.loads(line.removeprefix("data:")) for line in lines if "{" in line)
        assert next(messages)["method"] == "notifications/subscriptions/acknowledged"
        process.terminate()
        (last,) = messages
        assert process.wait() == 0
    assert (last["result"]["resultType"], last["result"]["_meta"][f"{prefix}subscriptionId"]) == ("complete", "s")
