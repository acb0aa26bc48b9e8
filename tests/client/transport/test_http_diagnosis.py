"""Network failures that no server can be made to cause at will."""

import httpx2
import pytest

from mcp_workbench.client.transport.http_diagnosis import network_failure


@pytest.mark.parametrize(
    ("kind", "url", "message"),
    [
        (httpx2.ConnectError, "http://127.0.0.1:1", "connection refused at http://127.0.0.1:1"),
        (httpx2.ConnectError, "https://127.0.0.1:1", "cannot connect to https://127.0.0.1:1: reset"),
        (httpx2.ReadError, "http://127.0.0.1:1", "the connection to http://127.0.0.1:1 broke: reset"),
    ],
)
def test_a_reset_is_a_refusal_only_while_connecting_without_tls(kind, url, message, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    error = kind("")
    error.__cause__ = ConnectionResetError("reset")
    assert network_failure(error, url).message == message
