"""An MCP server behind OAuth, and its authorization server on another port. Both are the SDK's own.

The person at the browser always agrees, unless told otherwise: POST /control on the MCP server changes `state`, and
answers with it. Each path that starts with /mcp, and /sse, is a resource of its own.
"""

import asyncio
import base64
import json
import secrets
import socket
import sys
import time
from urllib.parse import parse_qsl

import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.routes import create_auth_routes
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse

sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
ORIGIN, ISSUER = (f"http://127.0.0.1:{each.getsockname()[1]}" for each in sockets)
SCOPES = ["read", "write", "admin"]
SECRET = "the-clients-secret"


def fresh_state():
    return {"issuer": ISSUER, "agrees": True, "lifetime": 3600, "registration": True, "events": [], "issued": []}


state, codes, access_tokens, refresh_tokens = fresh_state(), {}, {}, {}
clients = {}


class Provider:
    async def get_client(self, client_id):
        if client_id in ("public", "confidential"):
            return OAuthClientInformationFull(
                client_id=client_id,
                client_secret=SECRET if client_id == "confidential" else None,
                token_endpoint_auth_method="client_secret_post" if client_id == "confidential" else "none",
                redirect_uris=[state.get("redirect_uri", "http://127.0.0.1:1/callback")],
                scope=" ".join(SCOPES),
            )
        return clients.get(client_id)

    async def register_client(self, client):
        state["events"].append("register")
        clients[client.client_id] = client

    async def authorize(self, client, params):
        state["events"].append(f"authorize {' '.join(params.scopes or ())}")
        if not state["agrees"]:
            return construct_redirect_uri(
                str(params.redirect_uri), error="access_denied", state=params.state, iss=ISSUER
            )
        code = secrets.token_hex(16)
        codes[code] = AuthorizationCode(
            code=code,
            scopes=[scope for scope in params.scopes or () if scope != "admin"],  # Nobody is granted that.
            expires_at=time.time() + 300,
            client_id=client.client_id,
            **params.model_dump(
                include={"code_challenge", "redirect_uri", "redirect_uri_provided_explicitly", "resource"}
            ),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state, iss=ISSUER)

    async def load_authorization_code(self, client, code):
        return codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return issue("code", client.client_id, code.scopes, code.resource)

    async def load_refresh_token(self, client, token):
        return refresh_tokens.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        del refresh_tokens[token.token]  # Each works once.
        return issue("refresh", client.client_id, scopes, token.resource)

    async def load_access_token(self, token):
        return access_tokens.get(token)

    async def revoke_token(self, token):
        state["events"].append("revoke")
        for tokens in (access_tokens, refresh_tokens):
            tokens.pop(token.token, None)


def issue(grant, client_id, scopes, resource):
    access, refresh = secrets.token_urlsafe(16), secrets.token_urlsafe(16)
    state["events"].append(grant)
    state["issued"] += [access, refresh]
    claims = {"client_id": client_id, "scopes": scopes, "resource": resource}
    access_tokens[access] = AccessToken(token=access, **claims)
    refresh_tokens[refresh] = RefreshToken(token=refresh, **claims)
    refresh = None if grant == "client_credentials" else refresh
    return OAuthToken(access_token=access, refresh_token=refresh, expires_in=state["lifetime"], scope=" ".join(scopes))


def client_credentials(form, headers):
    """The SDK's server has no such grant."""
    basic = base64.b64decode(headers.get("authorization", "").removeprefix("Basic ")).decode()
    client_id, _, secret = (basic or f"{form.get('client_id')}:{form.get('client_secret')}").partition(":")
    if secret != SECRET:
        return JSONResponse({"error": "invalid_client", "error_description": f"{secret} is wrong"}, 401)
    if client_id != "machine":
        return JSONResponse({"error": "unauthorized_client"}, 400)
    token = issue("client_credentials", client_id, form.get("scope", "read").split(), form["resource"])
    return JSONResponse(token.model_dump(exclude_none=True))


server = MCPServer("guarded", log_level="ERROR")


@server.tool()
def whoami(ctx: Context) -> dict[str, str]:
    token = ctx.headers["authorization"].removeprefix("Bearer ")
    return {"client": access_tokens[token].client_id, "said": f"you sent {token}"}


@server.tool(name="write")
@server.tool(name="admin")
def needs_the_scope_of_its_name() -> str:
    return "done"


issuer_url = AuthSettings(issuer_url=ISSUER, resource_server_url=None).issuer_url
options = ClientRegistrationOptions(enabled=True, valid_scopes=SCOPES), RevocationOptions(enabled=True)
authorization_server = Starlette(routes=create_auth_routes(Provider(), issuer_url, None, *options))
streamable, sse = server.streamable_http_app(), server.sse_app()


def refusal(request, body):
    path = request.url.path if request.url.path.startswith("/mcp") else "/sse"
    token = access_tokens.get(request.headers.get("authorization", "").removeprefix("Bearer "))
    challenge = f'Bearer resource_metadata="{ORIGIN}/.well-known/oauth-protected-resource{path}"'
    message = json.loads(body or "{}")
    if message.get("method") in state.get("open_methods", ()):
        return None
    if token is None or token.resource != ORIGIN + path:
        return JSONResponse({}, 401, {"WWW-Authenticate": f'{challenge}, scope="read"'})
    tool = message.get("params", {}).get("name")
    if tool in SCOPES and tool not in token.scopes:
        return JSONResponse({}, 403, {"WWW-Authenticate": f'{challenge}, error="insufficient_scope", scope="{tool}"'})
    return None


def control(changes):
    if changes.pop("reset", False):
        state.clear()
        state.update(fresh_state())
    for name in changes.pop("forget", ()):
        {"access": access_tokens, "refresh": refresh_tokens}[name].clear()
    state.update(changes)
    return JSONResponse(state)


def route(request, body):
    path = request.url.path
    if str(request.url).startswith(f"{ISSUER}/"):
        if path == "/token" and (form := dict(parse_qsl(body.decode())))["grant_type"] == "client_credentials":
            return client_credentials(form, request.headers)
        return JSONResponse({}, 403) if path == "/register" and not state["registration"] else authorization_server
    if path == "/control":
        return control(json.loads(body))
    if (resource := path.removeprefix("/.well-known/oauth-protected-resource")) != path:
        return JSONResponse({"resource": ORIGIN + resource, "authorization_servers": [ISSUER]})
    return refusal(request, body) or (streamable if path.startswith("/mcp") else sse)


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        return await streamable(scope, receive, send)
    request = Request(scope, receive)
    unread = [{"type": "http.request", "body": await request.body()}]

    async def receive_again():
        return unread.pop() if unread else await receive()

    handler = route(request, unread[0]["body"])
    return await handler({**scope, "path": "/mcp"} if handler is streamable else scope, receive_again, send)


print(f"Serving at {ORIGIN}/mcp", file=sys.stderr, flush=True)
asyncio.run(uvicorn.Server(uvicorn.Config(app, log_level="error")).serve(sockets))
