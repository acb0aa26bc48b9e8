"""What `extends` hands down. Wherever two files say the same thing, the nearer one wins."""

from dataclasses import replace

from mcp_workbench.collection.model import DEFAULT_SERVER, Collection, Defaults
from mcp_workbench.core.jsonvalue import as_object


def inherit(collection: Collection, parent: Collection) -> None:
    written = as_object(collection.origin.value)
    collection.parent = parent
    _inherit_servers(collection, parent)
    collection.vars = {**parent.vars, **collection.vars}
    collection.environments = {
        name: {**parent.environments.get(name, {}), **collection.environments.get(name, {})}
        for name in {**parent.environments, **collection.environments}
    }
    collection.params = list({param.name: param for param in (*parent.params, *collection.params)}.values())
    collection.secrets = list(dict.fromkeys([*collection.secrets, *parent.secrets]))
    collection.tags = list(dict.fromkeys([*collection.tags, *parent.tags]))
    collection.allow_warnings = [*collection.allow_warnings, *parent.allow_warnings]
    own_defaults = as_object(written.get("defaults")).keys() & Defaults.__dataclass_fields__
    collection.defaults = replace(parent.defaults, **{key: getattr(collection.defaults, key) for key in own_defaults})
    collection.fixtures = {**parent.fixtures, **collection.fixtures}
    if "isolation" not in written:
        collection.isolation = parent.isolation


def _inherit_servers(collection: Collection, parent: Collection) -> None:
    """The inherited default stays the default, since inherited fixtures count on it. `server` replaces it."""
    own = collection.servers
    if "server" in as_object(collection.origin.value):
        own = {next(iter(parent.servers), DEFAULT_SERVER): own[DEFAULT_SERVER]}
    servers = {key: replace(spec, is_inherited=True) for key, spec in parent.servers.items()} | own
    collection.servers = {
        key: spec if spec.is_inherited or len(servers) == 1 else replace(spec, key=key) for key, spec in servers.items()
    }
