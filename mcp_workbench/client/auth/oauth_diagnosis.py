"""Words for OAuth failures. The SDK's own speak to programmers."""

import re

from mcp.client import oauth as sdk

from mcp_workbench.client.tap import Tap
from mcp_workbench.client.transport.http_diagnosis import network_failure, sign_in_hint
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.servers.errors import HttpStatusError, NoAnswerError, OAuthFailedError, SignInNeededError
from mcp_workbench.servers.settings import ServerSettings

_ADVICE_TO_PROGRAMMERS = re.compile(r"\. (?:To |Use |If |Pre-register |Check )[^.]*(?:=|its URL).*")
_MAY_BE_AN_ATTACK = "The answer may come from another server than the one that was asked, so it was not used."
_SEE_TRACE = "--trace shows the requests; the authorization server's log should say more."
_HINTS = {
    "access_denied": "Sign in again and allow access, or use an account that may.",
    "expired": "Sign in again.",
    "insecure_server_url": "Use https://. On a network that you trust, add 'allow_http: true' to 'auth'.",
    "invalid_client": "Check 'client_id' and 'client_secret'.",
    "invalid_scope": "Check the names in 'scopes'.",
    "invalid_target": "Set 'resource' in 'auth' to the name that the authorization server knows the server by.",
    "iss_mismatch": _MAY_BE_AN_ATTACK,
    "iss_missing": _MAY_BE_AN_ATTACK,
    "issuer_mismatch": "The two must be the same, letter for letter. Mend the metadata, or 'issuer'.",
    "metadata_not_found": "Check the URL, and that the server uses OAuth. 'issuer' names the authorization server.",
    "new_token_rejected": "The server and its authorization server may disagree on the audience; see 'resource'.",
    "no_authorization_endpoint": "It has no sign-in for people. Give 'client_id', 'client_secret' and 'issuer'.",
    "pkce_not_advertised": "Its metadata must have S256 in code_challenge_methods_supported.",
    "port_unavailable": "End the program that uses the port, or change 'redirect_uri'.",
    "resource_mismatch": "Check the URL. If the server goes by another, put that in 'resource' in 'auth'.",
    "unsafe_url": "Mend the server's metadata. If you trust the address, name it as 'issuer' in 'auth'.",
}


def oauth_failure(
    error: sdk.OAuthError,
    challenge: sdk.Challenge | None,
    tokens: sdk.Tokens | None,
    settings: ServerSettings,
    tap: Tap,
    *,
    is_machine: bool,
) -> NoAnswerError:
    if isinstance(error.__cause__, WorkbenchError):
        return OAuthFailedError(error.__cause__.message, error.__cause__.hint)
    if isinstance(error, sdk.AuthorizationRequiredError):
        return _sign_in_needed(error, settings, tap, tokens)
    if challenge and error.error_code == "insufficient_scope":
        hint = "Add the scope to 'scopes', and allow the client to have it."
        return HttpStatusError(_lacking(challenge, tokens, settings.url, tap)[0], hint, 403)
    if isinstance(error, sdk.PreRegistrationRequiredError):
        hint = (
            "Register one there, with a redirect URI such as http://127.0.0.1:8765/callback, "
            "and give 'client_id' and 'redirect_uri' in the server's 'auth'."
        )
        return OAuthFailedError(f"{error.issuer} does not let clients register themselves", hint)
    message = _ADVICE_TO_PROGRAMMERS.sub("", str(error))
    if error.reason == "network_error" and error.__cause__ and (origin := re.search(r"https?://\S+", message)):
        failure = network_failure(error.__cause__, origin[0])
        return OAuthFailedError(f"OAuth failed: {failure.message}", failure.hint)
    if message[:2].istitle():
        message = message[0].lower() + message[1:]
    message = f"OAuth failed: {message}" + (f" ({tap.excerpt(error.description)})" if error.description else "")
    if is_machine and error.error_code in ("unauthorized_client", "unsupported_grant_type"):
        if settings.oauth and settings.oauth.grant is None:
            return SignInNeededError(message, f"The client may not act on its own. {sign_in_hint(settings)}", 401)
        return OAuthFailedError(message, "Allow the client to use the client credentials grant.")
    hint = _HINTS.get(error.reason) or _HINTS.get(error.error_code or "", _SEE_TRACE)
    return OAuthFailedError(message, hint)


def _detail(challenge: dict[str, str], tap: Tap) -> str:
    return f": {tap.excerpt(challenge['error_description'])}" if "error_description" in challenge else ""


def _lacking(challenge: sdk.Challenge, tokens: sdk.Tokens | None, url: str, tap: Tap) -> tuple[str, list[str]]:
    """The words for a token that does not reach far enough, and the scopes that it lacks."""
    missing = [scope for scope in challenge.scopes if tokens is None or scope not in tokens.scopes]
    wanted = f"the scope {tap.excerpt(' '.join(missing))}" if missing else "more access than the token gives"
    return f"{url} needs {wanted} (HTTP 403{_detail(challenge.params, tap)})", missing


def _sign_in_needed(
    error: sdk.AuthorizationRequiredError, settings: ServerSettings, tap: Tap, tokens: sdk.Tokens | None
) -> NoAnswerError:
    challenge, url = error.challenge, settings.url
    asked = challenge.params if challenge else {}
    detail = _detail(asked, tap)
    if challenge and challenge.insufficient_scope:
        message, missing = _lacking(challenge, tokens, url, tap)
        if tokens and set(challenge.scopes) <= set(tokens.requested_scopes):  # Asking again would go round in circles.
            hint = "The last sign-in asked for all that the server names. Check what the account and the client may do."
            return HttpStatusError(message, hint, 403)
        return SignInNeededError(message, sign_in_hint(settings, missing), 403, asked)
    if error.reason == "no_tokens":
        return SignInNeededError(f"{url} needs a sign-in (HTTP 401{detail})", sign_in_hint(settings), 401, asked)
    if error.reason == "settings_changed":
        message = f"the sign-in to {url} was made with other settings"
    elif challenge:
        message = f"{url} no longer accepts the sign-in (HTTP 401{detail})"
    else:
        message = f"the sign-in to {url} has expired"
    return SignInNeededError(message, sign_in_hint(settings), 401, asked)
