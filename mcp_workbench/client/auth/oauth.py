"""OAuth for one server, on the SDK's client. Nothing here asks a person: `signing_in.py` does that."""

import contextlib
import hashlib
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import replace

import httpx2
from mcp.client import oauth as sdk

from mcp_workbench.client.auth.oauth_diagnosis import oauth_failure
from mcp_workbench.client.auth.token_file import TokenFile
from mcp_workbench.client.tap import Tap
from mcp_workbench.client.transport.http_client import new_client
from mcp_workbench.collection.format.server_keys import CLIENT_CREDENTIALS
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import as_object, parse_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.servers.errors import NoAnswerError
from mcp_workbench.servers.settings import OAuthSettings, ServerSettings

# Tokens that can be had again without a person never reach the disk. The connections of a process share them.
_granted = sdk.InMemoryOAuthStore()


class OAuthClient:
    """The OAuth client of one server: its settings, where its tokens are kept, and words for its failures."""

    def __init__(
        self, settings: ServerSettings, tap: Tap, *, as_person: bool = False, steps: sdk.OAuthSteps | None = None
    ) -> None:
        """`as_person` keeps a client with a secret from using its own credentials."""
        self._settings = settings
        self._tap = tap
        oauth, file = settings.oauth or OAuthSettings(), TokenFile(settings.url)
        self.is_machine = oauth.grant == CLIENT_CREDENTIALS or (
            oauth.grant is None
            and oauth.client_secret is not None
            and not (as_person or oauth.client_id in file.signed_in_clients())
        )
        # The SDK would hand a token that the right secret won to a wrong one.
        account = hashlib.sha256(ascii(oauth.client_secret).encode()).hexdigest() if self.is_machine else None
        try:
            self.user = sdk.OAuthApp(
                "MCP Workbench",
                store=_MaskingStore(_granted if self.is_machine else file, tap.masker),
                client_metadata_url=oauth.client_metadata_url,
                server_settings={settings.url: _sdk_settings(oauth, self.is_machine)},
                steps=steps,
                http_client_factory=self._http_client,
            ).auth(settings.url, user_id="local", account=account or oauth.client_id)
        except (ValueError, sdk.OAuthError) as error:
            raise WorkbenchError(f"the OAuth settings cannot be used: {error}", "Check the server's 'auth'.") from None

    async def failure(self, error: sdk.OAuthError, challenge: sdk.Challenge | None = None) -> NoAnswerError:
        tokens = None
        with contextlib.suppress(sdk.OAuthError):
            tokens = await self.user.get_tokens()
        return oauth_failure(error, challenge, tokens, self._settings, self._tap, is_machine=self.is_machine)

    def _http_client(self) -> httpx2.AsyncClient:
        async def note(response: httpx2.Response) -> None:
            request = response.request
            self._tap.publish("note", f"OAuth: {request.method} {request.url} answered HTTP {response.status_code}")

        return new_client(self._settings.ca_file, event_hooks={"response": [note]})


class RequestAuth(httpx2.Auth):
    """The HTTP authentication that adds the token, and tells `on_failure` what the SDK's transports would only log."""

    def __init__(
        self,
        client: OAuthClient,
        on_failure: Callable[[httpx2.Request, NoAnswerError], None],
        is_wanted: Callable[[httpx2.Request], bool],
    ) -> None:
        """A request that no longer `is_wanted` once there is a token is not sent."""
        self._is_wanted = is_wanted
        self._client = client
        self._on_failure = on_failure

    def challenge_in(self, response: httpx2.Response) -> sdk.Challenge | None:
        return sdk.Challenge.from_response(response, self._client.user.server_url)

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        challenge = None
        try:
            async with contextlib.aclosing(self._client.user.async_auth_flow(request)) as flow:
                with contextlib.suppress(StopAsyncIteration):
                    attempt = await anext(flow)
                    while True:
                        if not self._is_wanted(request):
                            raise sdk.OAuthError("The request was cancelled while it waited for a token")
                        response = yield attempt
                        challenge = self.challenge_in(response)
                        attempt = await flow.asend(response)
        except sdk.OAuthError as error:
            self._on_failure(request, await self._client.failure(error, challenge))
            raise


class SignInSteps(sdk.OAuthSteps):
    """The steps of a sign-in, with the client and the scopes that the user chose."""

    def __init__(self, client_id: str | None, scopes: Sequence[str]) -> None:
        self._client_id = client_id
        self._scopes = scopes
        self.url = ""
        """Where the person signs in, once that is known."""

    async def select_scopes(self, ctx: sdk.StepContext, discovery: sdk.Discovery, /) -> list[str]:
        return await super().select_scopes(replace(ctx, additional_scopes=self._scopes), discovery)

    async def get_client(
        self, ctx: sdk.StepContext, discovery: sdk.Discovery, scopes: Sequence[str], /
    ) -> sdk.RegisteredClient:
        if self._client_id and not ctx.settings.client:  # It has no secret to lose, so its issuer may be discovered.
            return sdk.RegisteredClient(issuer=discovery.authorization_server.issuer, client_id=self._client_id)
        return await super().get_client(ctx, discovery, scopes)

    async def start_authorization(
        self,
        ctx: sdk.StepContext,
        discovery: sdk.Discovery,
        client: sdk.RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> sdk.PendingAuthorization:
        pending = await super().start_authorization(ctx, discovery, client, scopes, **params)
        self.url = pending.url
        return pending


def _sdk_settings(oauth: OAuthSettings, is_machine: bool) -> sdk.ServerSettings:
    client = None
    if oauth.client_id and oauth.issuer:
        client = sdk.RegisteredClient(issuer=oauth.issuer, client_id=oauth.client_id, client_secret=oauth.client_secret)
    return sdk.ServerSettings(
        client=client,
        issuer=oauth.issuer,
        resource=oauth.resource,
        grant=sdk.client_credentials if is_machine else None,
        scopes=(oauth.scopes or ()) if is_machine else oauth.scopes,
        redirect_uri=oauth.redirect_uri,
        # What the user has registered cannot vary with the issuer.
        allow_fixed_redirect_uri=bool(oauth.redirect_uri),
        allow_insecure_http=oauth.allow_http,
    )


class _MaskingStore:
    """Every token passes the store before it is used, so this is where the masker learns them."""

    def __init__(self, store: sdk.OAuthStore, masker: Masker) -> None:
        self._store = store
        self._masker = masker
        self._last: str | None = None

    async def get(self, key: sdk.StoreKey, /) -> str | None:
        return self._learn(await self._store.get(key))

    async def compare_and_set(
        self, key: sdk.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self._store.compare_and_set(key, expected, self._learn(value), ttl)

    def _learn(self, value: str | None) -> str | None:
        if value is not None and value != self._last:
            self._last = value
            with contextlib.suppress(ValueError):
                record = as_object(parse_json(value))
                tokens = as_object(record.get("tokens"))
                client = as_object((tokens or as_object(record.get("pending")) or record).get("client"))
                for part in (tokens, client, as_object(tokens.get("extra")), as_object(client.get("extra"))):
                    self._masker.add([text for name, text in part.items() if _is_secret(name, text)])
        return value


def _is_secret(name: str, value: object) -> bool:
    return isinstance(value, str) and name.endswith(("token", "secret"))
