"""HTTP that goes wrong, and what lies between us and a server: TLS and proxies."""

import datetime
import email.utils
import gzip
import ipaddress
import json
import socket
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st
from support import collection, logged, run, run_file, statuses, step, warned, write
from support.proxies import proxying

from mcp_workbench.client.transport.http_bodies import EventReader
from mcp_workbench.engine.events import StepRetrying

GOOD = '{"jsonrpc": "2.0", "id": $ID, "result": {"content": []}}'
JSON = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n"
EVENTS = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n"
ECHO = "{tool: echo}"


def zipped(text):
    return gzip.compress(text.encode()).decode("latin-1")


def sending(args, **keys):
    return {"tool": "status", "args": args, **keys}


BROKEN = [
    ({"code": 500, "body": "stack\x1b[31m trace"}, "HTTP 500 Internal Server Error: stack"),
    ({"code": 503, "headers": {"Retry-After": 120}}, "HTTP 503 Service Unavailable (Retry-After: 120)"),
    (
        {
            "code": 429,
            "type": "application/json",
            "body": '{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"m"}}',
        },
        "HTTP 429",
    ),
    (
        {"code": 200, "type": "text/html", "body": "<html>Sign in</html>"},
        "HTTP 200 OK with an HTML page instead of an MCP reply",
    ),
    ({"code": 200, "type": "application/json", "body": "<html>"}, "not valid JSON"),
    ({"code": 200, "type": "application/json"}, "not valid JSON"),
    ({"code": 202}, "HTTP 202 Accepted instead of an MCP reply"),
    ({"code": 302, "headers": {"Location": "/login"}}, "HTTP 302 Found, a redirect to"),
    ({"code": 307, "headers": {"Location": "/mcp"}}, "redirects in a circle"),
    ({"bytes": ""}, "disconnected without sending a response"),
    ({"bytes": "SSH-2.0-OpenSSH\r\n\r\n"}, "broke: illegal status line"),
    ({"bytes": f"{JSON}Content-Length: 500\r\n\r\n{{"}, "response was cut off after 1 byte"),
    ({"bytes": f"{EVENTS}\r\n: nothing\n\n"}, "ended without a reply"),
    ({"bytes": f"{EVENTS}\r\ndata: {GOOD[:20]}"}, "ended in the middle of an event"),
    ({"bytes": f"{EVENTS}\r\ndata: {GOOD}\n"}, "ended in the middle of an event"),
    ({"bytes": f"{EVENTS}Transfer-Encoding: chunked\r\n\r\nff\r\ndata: {{"}, "ended in the middle of an event"),
    ({"bytes": f"{EVENTS}\r\nretry: 1\nid: 1\ndata:\n\n"}, "reconnection attempts were exhausted"),
    ({"bytes": f"{JSON}Content-Encoding: br\r\n\r\nnonsense"}, "Content-Encoding, 'br'"),
    ({"bytes": f"{JSON}\r\n", "filler": " ", "times": 10_000}, "more than 1 MiB"),
    ({"bytes": f"{EVENTS}\r\ndata: ", "filler": "x", "times": 10_000}, "more than 1 MiB"),
    ({"bytes": f"{EVENTS}\r\n", "filler": "data: 0123456789abcdef\n", "times": 1000}, "more than 1 MiB"),
    ({"bytes": f"{JSON}Content-Encoding: gzip\r\n\r\n{zipped(' ' * 2**22)}"}, "more than 1 MiB"),
    (
        {"bytes": "HTTP/1.1 500 Oops\r\nConnection: close\r\n\r\n", "filler": "x", "times": 100_000},
        "HTTP 500 Oops: xxx",
    ),
]


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_a_broken_response_ends_its_step_with_the_cause_and_harms_no_other(http_server, revision):
    steps = [sending(args, expect={"is_error": True}, timeout="1m") for args, _ in BROKEN]
    server = {"url": http_server("--revision", revision), "max_message_size": "1MiB"}
    *broken, last = run(f"steps: {json.dumps([*steps, {'tool': 'echo'}])}", server).steps
    for outcome, (_, cause) in zip(broken, BROKEN, strict=True):
        if revision == "2026-07-28" and "reconnection" in cause:  # It has no resuming.
            cause = "stream ended without a response"
        assert (outcome.status, bool(outcome.hint), len(outcome.message) < 500) == ("error", True, True), cause
        assert cause in outcome.message
    assert last.status == "passed"


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ({"bytes": "data: {"}, "ended in the middle of an event"),
        ({"bytes": ""}, "closed the connection"),
        ({"bytes": "data: ", "filler": "x", "times": 10_000}, "more than 1 MiB"),
    ],
)
def test_the_one_stream_of_the_old_transport_breaks_and_is_opened_again(http_server, args, cause):
    server = {"url": http_server(style="sse"), "max_message_size": "1MiB"}
    result = run(f"steps: {json.dumps([sending(args, timeout='1m'), {'tool': 'echo'}])}", server)
    assert (statuses(result), cause in result.steps[0].message) == (["error", "passed"], True), result.steps[0].message


def test_unusual_responses_that_are_right(http_server):
    unusual = [
        f"{EVENTS}\r\n: hello\revent: message\rdata:{GOOD}\r\r",
        f"{EVENTS}\r\nevent: ping\ndata: x\n\ndata: {GOOD[:18]}\ndata: {GOOD[18:]}\n\n",
        f"{JSON.replace('application/json', 'Application/JSON; charset=utf-8')}\r\n{GOOD}",
        f"{JSON}Content-Encoding: gzip\r\n\r\n{zipped(GOOD.replace('$ID', '7'))}",
    ]
    result = run(f"steps: {json.dumps([sending({'bytes': text}) for text in unusual])}", http_server())
    assert [(outcome.message, warned(outcome)) for outcome in result.steps] == [(None, [])] * len(unusual)


@given(
    st.lists(st.text("ab: é", min_size=1), min_size=1, max_size=4),
    st.sampled_from(["\n", "\r", "\r\n"]),
    st.integers(1, 9),
)
def test_events_are_the_same_however_they_are_cut(messages, end, size):
    data, delivered = "\ufeff" + "".join(f"data: {text}{end}data: 2{end}{end}" for text in messages), []
    reader, data = EventReader(lambda message: delivered.append(message) or []), data.encode()
    assert all(reader.feed(data[start : start + size], 1000) for start in range(0, len(data), size))
    assert (delivered, reader.pending_size) == ([f"{text}\n2".encode() for text in messages], 0)


@pytest.mark.parametrize(
    ("header", "max_delay", "pause"),
    [
        ("0.05", "1s", 0.05),
        ("3600", "20ms", 0.02),
        ("tomorrow", "20ms", 0.02),
        ("soon", "1s", 0.001),
        ("0", "1s", 0.001),
    ],
)
def test_a_retry_waits_as_long_as_the_server_asks_within_its_limit(http_server, header, max_delay, pause):
    header = email.utils.formatdate(time.time() + 86400, usegmt=True) if header == "tomorrow" else header
    limited = sending(
        {"code": 429, "headers": {"Retry-After": header}}, retry={"retries": 1, "delay": "1ms", "max_delay": max_delay}
    )
    events = []
    run_file(collection(f"steps: {json.dumps([limited])}", http_server("--log", "log.jsonl")), events.append)
    assert [event.delay for event in events if isinstance(event, StepRetrying)] == [pause]
    assert "notifications/cancelled" not in [entry.get("method") for entry in logged()]


def test_a_session_that_ends_with_400(http_server):
    text = "steps: [{tool: status, args: {code: 500, forget_session: true, then: 400}}, {tool: count}, {tool: count}]"
    result = run(text, http_server())
    assert ("ended the session (HTTP 400)" in result.steps[1].message, result.steps[2].reply.output) == (True, {"n": 1})


@pytest.fixture
def tls_server(http_server):
    """Its certificate, in ca.pem, signs itself and is for 127.0.0.1."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - datetime.timedelta(1), now + datetime.timedelta(1)
        )
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    public = write("ca.pem", certificate.public_bytes(pem).decode()).read_text()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
    return http_server("--tls", write("server.pem", private + public)).replace("http:", "https:")


def test_a_private_certificate_authority(tls_server, http_server):
    assert step(ECHO, {"url": tls_server, "ca_file": "ca.pem"}).status == "passed"
    untrusted = step(ECHO, tls_server)
    assert ("is not trusted: self" in untrusted.message, "'ca_file'" in untrusted.hint) == (True, True)
    elsewhere = step(ECHO, {"url": tls_server.replace("127.0.0.1", "localhost"), "ca_file": "ca.pem"})
    assert ("mismatch" in elsewhere.message, "'ca_file'" in elsewhere.hint) == (True, False)
    assert "No such file" in step(ECHO, {"url": tls_server, "ca_file": "gone.pem"}).message
    assert "it holds none" in step(ECHO, {"url": tls_server, "ca_file": "test.yaml"}).message
    assert "use http://" in step(ECHO, http_server().replace("http:", "https:")).hint
    assert "https://" in step(ECHO, tls_server.replace("https:", "http:")).hint


@pytest.fixture
def proxy(monkeypatch):
    with proxying(monkeypatch) as server:
        yield server


@pytest.mark.parametrize(("variable", "method"), [("HTTP_PROXY", "POST"), ("HTTPS_PROXY", "CONNECT")])
def test_a_proxy(proxy, monkeypatch, request, http_server, variable, method):
    server = (
        {"url": request.getfixturevalue("tls_server"), "ca_file": "ca.pem"} if method == "CONNECT" else http_server()
    )

    def through(address):
        monkeypatch.setenv(variable, address)
        return step(ECHO, server)

    assert (through(f"http://me:pr0xy-word@{proxy.address}").status, proxy.seen[0]) == ("passed", method)
    refused = through(proxy.address)
    assert ("407" in refused.message, "The proxy wants credentials" in refused.hint) == (True, True)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert through(f"http://me:pr0xy-word@{address}").message.startswith(
            f"cannot connect to the proxy {address} on"
        )
        assert through(f"ftp://me:pr0xy-word@{address}").message == "the proxy's address is not valid"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert through(address).status == "passed"
