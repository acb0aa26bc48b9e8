"""A server behind OAuth, as fixtures."""

import json
import os
import socket
import sys
import urllib.request

import pytest

from support import (
    SERVERS,
    serving,
    write,
)

SECRET = "the-clients-secret"


@pytest.fixture(scope="module")
def guarded_address():
    with serving([sys.executable, str(SERVERS / "guarded.py")]) as url:
        yield url


class Guarded:
    def __init__(self, address):
        self.origin = address.removesuffix("/mcp")
        self.url = f"{address}/{os.urandom(4).hex()}"
        self.issuer = self.control(reset=True)["issuer"]

    def control(self, **changes):
        with urllib.request.urlopen(f"{self.origin}/control", json.dumps(changes).encode()) as response:
            return json.load(response)

    @property
    def events(self):
        return self.control()["events"]

    def keys(self, **auth):
        return {"url": self.url, "auth": {"type": "oauth", **auth}}

    def machine(self, **auth):
        return self.keys(**{"client_id": "machine", "client_secret": SECRET, "issuer": self.issuer, **auth})

    def registered(self, **auth):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            redirect_uri = f"http://127.0.0.1:{unused.getsockname()[1]}/callback"
        self.control(registration=False, redirect_uri=redirect_uri)
        return self.keys(redirect_uri=redirect_uri, **auth)


@pytest.fixture
def guarded(guarded_address, monkeypatch):
    """With a browser that leaves a trace."""
    browser = write(
        "browser",
        f"#!{sys.executable} -S\nimport sys, urllib.request as web\nopen('browsed', 'w')\nweb.urlopen(sys.argv[1])",
    )
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser.absolute()))
    monkeypatch.delenv("CI", raising=False)
    return Guarded(guarded_address)
