"""The ways in which talking to a server goes wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject


@dataclass(slots=True)
class HttpResponse:
    """The HTTP response to a request."""

    url: str
    status: int
    headers: Mapping[str, str]
    body: str = ""
    """Kept only for a refusal."""

    @property
    def is_refusal(self) -> bool:
        return self.status >= 300


class NoAnswerError(WorkbenchError):
    """A request got no usable answer. The connection may still be good."""

    exit_code = ExitCode.FAILED

    def __init__(self, message: str, hint: str | None = None, stderr: Sequence[str] = ()) -> None:
        super().__init__(message, hint)
        self.stderr = list(stderr)
        self.refusal: HttpResponse | None = None
        """What turned the handshake away."""


class HttpStatusError(NoAnswerError):
    """An HTTP response that holds no MCP reply."""

    def __init__(self, message: str, hint: str | None, status: int, retry_after: float | None = None) -> None:
        super().__init__(message, hint)
        self.status = status
        self.retry_after = retry_after

    @property
    def may_pass(self) -> bool:
        return self.status in (408, 429) or self.status >= 500


class SignInNeededError(HttpStatusError):
    """Signing in with OAuth, or doing so again, is what would help."""

    exit_code = ExitCode.UNREACHABLE

    def __init__(self, message: str, hint: str, status: int, challenge: Mapping[str, str] | None = None) -> None:
        super().__init__(message, hint, status)
        self.challenge = challenge or {}
        """The parameters of the server's WWW-Authenticate header."""


class ConnectionLostError(NoAnswerError):
    """The server was there and is gone."""

    exit_code = ExitCode.UNREACHABLE


class UnreachableError(NoAnswerError):
    """The server could not be started or reached."""

    exit_code = ExitCode.UNREACHABLE


class OAuthFailedError(UnreachableError):
    """No token could be had, and signing in would not change that."""


class RpcError(WorkbenchError):
    """The server did answer, with a JSON-RPC error."""

    exit_code = ExitCode.FAILED

    def __init__(self, error: JsonObject) -> None:
        super().__init__(f"error {error.get('code')}: {error.get('message')}")
        self.error = error
        self.code = error.get("code")
