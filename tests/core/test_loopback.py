"""The guard judges text, so nothing here connects or looks up a name."""

import pytest

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.loopback import require_loopback


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:8000", "127.0.0.1", "127.8.9.1:1", "[::1]:80", "me@localhost"]
)
def test_this_machine_passes(host):
    assert require_loopback(f"http://{host}/mcp", "probing") is None


@pytest.mark.parametrize(
    "host",
    [
        *("example.com", "192.0.2.1", "[2001:db8::1]", "0.0.0.0", "", "[::1"),
        *("localhost.example.com", "127.0.0.1.example.com", "localhost@example.com", "example.com\\@localhost"),
    ],
)
def test_any_other_host_is_refused(host):
    with pytest.raises(WorkbenchError, match="is not this machine") as refusal:
        require_loopback(f"http://{host}/mcp", "probing")
    assert "--allow-remote" in refusal.value.hint
