"""Where a server listens over HTTP, and whom it admits."""

import re
import socket
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.loopback import is_loopback

LOOPBACK = "127.0.0.1"
PATH = "/mcp"

_HOST_AND_PORT = re.compile(r"(?:(\[[0-9A-Fa-f:.]+\]|[\w.-]+):)?([0-9]{1,5})")


def split_address(text: str) -> tuple[str, int]:
    match = _HOST_AND_PORT.fullmatch(text)
    if match is None or int(match[2]) > 65535:
        raise WorkbenchError(f"'{text}' is not [HOST:]PORT", "Write 8000, 0 for a free port, or [::1]:8000.")
    return (match[1] or LOOPBACK).strip("[]"), int(match[2])


@dataclass(frozen=True)
class Address:
    """Where a server listens, with its token and certificate.

    One that would let strangers in, or whose certificate cannot be used, cannot be made.
    """

    host: str = LOOPBACK
    port: int = 0
    token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    names: tuple[str, ...] = ()
    """What else clients may call this machine, in Host and Origin."""

    def __post_init__(self) -> None:
        if self.token is not None and not re.fullmatch(r"[!-~]+", self.token):
            raise WorkbenchError("the token cannot be sent in a header", "Use printable ASCII, without spaces.")
        if self.token is None and not is_loopback(self.host):
            raise WorkbenchError(
                f"other machines can reach {self.host}, so serving there needs a token",
                "Set WORKBENCH_TOKEN or give --token. To serve this machine alone, give only the port.",
            )
        if self.token is None and self.names:
            raise WorkbenchError(
                "--allow-host admits requests that come by other names, so it needs a token",
                "Set WORKBENCH_TOKEN or give --token.",
            )
        if (self.tls_cert is None) != (self.tls_key is None):
            raise WorkbenchError("HTTPS needs both --tls-cert and --tls-key", "One PEM file may be given as both.")
        if self.tls_cert and self.tls_key:
            _check_certificate(self.tls_cert, self.tls_key)

    def bind(self) -> socket.socket:
        """Port 0 takes a free one."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, self.port), family=family)
        except (OSError, UnicodeError) as error:
            reason = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
            raise WorkbenchError(
                f"cannot listen on {self._authority(self.port)}: {reason}",
                "Choose another port, or 0 for a free one, on an address of this machine.",
            ) from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def url(self, port: int) -> str:
        return f"{'https' if self.tls_cert else 'http'}://{self._authority(port)}{PATH}"

    def _authority(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


def _check_certificate(certificate: Path, key: Path) -> None:
    for path in (certificate, key):
        if not path.is_file():
            raise WorkbenchError(f"there is no file {path}", "--tls-cert and --tls-key each name a PEM file.")
    try:
        # Without a password of ours, OpenSSL would ask for one on the terminal.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        mismatched = getattr(error, "reason", None) == "KEY_VALUES_MISMATCH"
        reason = "the key belongs to another certificate" if mismatched else "they cannot be read as PEM"
        raise WorkbenchError(
            f"cannot serve HTTPS with {certificate} and {key}: {reason}",
            "Give a certificate and its private key, which must not be encrypted.",
        ) from None
