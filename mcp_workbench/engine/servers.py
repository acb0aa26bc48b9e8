"""A collection's servers: which ones a run gets, their settings, and connecting to one outside a run."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import replace

from mcp_workbench.client.connection import Connection
from mcp_workbench.client.tap import Frame, Tap
from mcp_workbench.collection.format.server_keys import HTTP_KEYS, STDIO_KEYS, checked_server
from mcp_workbench.collection.model import DEFAULT_SERVER, NOWHERE, Collection, ServerSpec
from mcp_workbench.collection.templates import escape, has_template, split_command
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.secrets import Masker, secrets_in_text
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.options import ServerOptions
from mcp_workbench.servers.settings import ServerSettings, secrets_in_server
from mcp_workbench.servers.targets import resolve_target

EVERY_QUESTION = ("elicitation", "sampling")


def connected(
    spec: ServerSpec,
    scope: Scope,
    masker: Masker,
    on_frame: Callable[[Frame], None] | None = None,
    answers: Iterable[str] = EVERY_QUESTION,
) -> contextlib.AbstractAsyncContextManager[Connection]:
    return opened(settle_server(spec, scope, masker), masker, on_frame, answers)


@contextlib.asynccontextmanager
async def opened(
    settings: ServerSettings,
    masker: Masker,
    on_frame: Callable[[Frame], None] | None = None,
    answers: Iterable[str] = EVERY_QUESTION,
) -> AsyncIterator[Connection]:
    """Every capability is declared by default, since some servers list tools only for clients that have them."""
    tap = Tap(masker)
    if on_frame:
        tap.listeners.append(on_frame)
    connection = Connection(settings, tap, set(answers))
    try:
        await connection.open_to_look()
        yield connection
    finally:
        await connection.close()


def effective_servers(collection: Collection, options: ServerOptions) -> dict[str, ServerSpec]:
    """The file's servers as the options change them. The first is the default."""
    servers = dict(collection.servers)
    default = next(iter(servers), DEFAULT_SERVER)
    if options.replacement:
        servers[default] = options.replacement
    if default in servers:
        servers[default] = replace(servers[default], overrides={**servers[default].overrides, **options.overrides})
    if options.protocol:
        pinned = {"protocol": options.protocol}
        servers = {key: replace(spec, overrides={**spec.overrides, **pinned}) for key, spec in servers.items()}
    return servers


def default_server(collection: Collection, options: ServerOptions) -> ServerSpec:
    return next(iter(effective_servers(collection, options).values()))


def settle_server(spec: ServerSpec, scope: Scope, masker: Masker) -> ServerSettings:
    """Resolve the server, fill its templates and learn its secrets."""
    try:
        resolved = _resolved(spec, scope, masker)
        assert isinstance(resolved.settings, dict)
        filled = scope.fill_plain(_overridden(resolved.settings, spec.overrides))
        keys = checked_server(filled, spec.origin if spec.origin is not NOWHERE else None)
    except WorkbenchError as error:
        error.position = error.position or spec.origin.position()
        raise
    masker.add(list(secrets_in_server(keys)))
    target = [spec.target] if spec.target else []
    if target and spec.target != spec.settings and scope.environment:
        target += ["-E", scope.environment]
    return replace(ServerSettings.from_mapping(keys, resolved.folder, scope.environ), target=target)


def _resolved(spec: ServerSpec, scope: Scope, masker: Masker) -> ServerSpec:
    target = spec.settings
    if not isinstance(target, str):
        return spec
    # A command line is split before it is filled. A single word is filled first, to see what it is.
    if has_template(target) and len(split_command(target)) == 1:
        target = escape(str(scope.fill(target)))
    masker.add(list(secrets_in_text(target)))
    return resolve_target(target, spec.folder, scope.environ)


def _overridden(settings: JsonObject, overrides: JsonObject) -> JsonObject:
    merged = dict(settings)
    for key, value in overrides.items():
        if key in (HTTP_KEYS if "command" in settings else STDIO_KEYS):
            kind, flag = ("a program", "--server-env") if "command" in settings else ("a URL", "--header")
            raise WorkbenchError(f"'{key}' cannot be set for this server, which is {kind}", f"Use {flag} instead.")
        merged[key] = {**settings.get(key, {}), **value} if isinstance(value, dict) else value
    if any(name.lower() == "authorization" for name in overrides.get("headers", ())):
        merged.pop("auth", None)
    return merged
