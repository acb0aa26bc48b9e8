"""A collection's servers: which ones a run gets, their settings, and connecting to one outside a run."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from dataclasses import replace

from mcp_workbench.client.connection import Connection
from mcp_workbench.client.tap import Frame, Tap
from mcp_workbench.collection.format.server_keys import CREDENTIAL_KEYS, HTTP_KEYS, PORT, STDIO_KEYS, checked_server
from mcp_workbench.collection.model import DEFAULT_SERVER, NOWHERE, Collection, ServerSpec
from mcp_workbench.collection.shared_processes import written_program
from mcp_workbench.collection.templates import escape, has_template, split_command
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_object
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
    for key in same_process(servers, default) if options.replacement or options.overrides else ():
        servers[key] = _following(servers[key], options)
    if options.replacement:
        servers[default] = options.replacement
    if default in servers:
        servers[default] = replace(servers[default], overrides={**servers[default].overrides, **options.overrides})
    if options.protocol:
        pinned = {"protocol": options.protocol}
        servers = {key: replace(spec, overrides={**spec.overrides, **pinned}) for key, spec in servers.items()}
    return servers


def same_process(servers: Mapping[str, ServerSpec], key: str) -> list[str]:
    """The other servers that name the same program behind a URL."""
    program = written_program(servers[key]) if key in servers else ""
    return [other for other, spec in servers.items() if program and other != key and written_program(spec) == program]


def _following(role: ServerSpec, options: ServerOptions) -> ServerSpec:
    """Roles stay on one server, whatever the command line makes of the default one. Each keeps its credentials."""
    of_program = {key: value for key, value in options.overrides.items() if key in STDIO_KEYS}
    if options.replacement is None:
        return replace(role, overrides={**role.overrides, **of_program})
    own = as_object(role.settings)
    kept: JsonObject = {key: own[key] for key in ("capabilities", "protocol", "log_level") if key in own}
    credentials = {key: own.get(key) for key in CREDENTIAL_KEYS}
    return replace(
        options.replacement, overrides={**options.replacement.overrides, **kept, **credentials, **of_program}
    )


def default_server(collection: Collection, options: ServerOptions) -> ServerSpec:
    return next(iter(effective_servers(collection, options).values()))


def settle_server(spec: ServerSpec, scope: Scope, masker: Masker) -> ServerSettings:
    """Resolve the server, fill its templates and learn its secrets."""
    if spec.is_inherited:
        with scope.moved_to(spec.folder):
            return settle_server(replace(spec, is_inherited=False), scope, masker)
    scope = scope.falling_back_on(spec.home) if spec.home else scope.fork()
    scope.variables["$port"] = PORT
    for name in spec.home.secrets if spec.home else ():
        with contextlib.suppress(WorkbenchError):  # If the server needs it, that is told below.
            masker.add(scope.fill_plain(f"{{{{{name}}}}}"))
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
    settings = ServerSettings.from_mapping(keys, resolved.folder, scope.environ)
    return replace(settings, target=target, written_program=written_program(resolved), warnings=resolved.warnings)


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
    """Overrides that name `auth` are a role's, whose credentials replace the server's own and are not added to them."""
    is_role = "auth" in overrides
    merged = {key: value for key, value in settings.items() if not (is_role and key in CREDENTIAL_KEYS)}
    for key, value in overrides.items():
        if value is None:
            continue
        if (key in HTTP_KEYS and "url" not in settings) or (key in STDIO_KEYS and "command" not in settings):
            kind, flag = ("a program", "--server-env") if "command" in settings else ("a URL", "--header")
            raise WorkbenchError(f"'{key}' cannot be set for this server, which is {kind}", f"Use {flag} instead.")
        merged[key] = {**merged.get(key, {}), **value} if isinstance(value, dict) else value
    if not is_role and any(name.lower() == "authorization" for name in overrides.get("headers", ())):
        merged.pop("auth", None)
    return merged
