"""Keeping literal secrets out of a collection, by moving them to environment variables."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from mcp_workbench.collection.format.server_keys import AUTH_SECRETS
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, leaves
from mcp_workbench.core.secrets import is_credential_name, secrets_in_arguments, secrets_in_pairs, secrets_in_text

_NOT_DATA = ("capture", "set", "secrets", "expect", "params")
_CALLS = ("steps", "tests")


class LiteralSecret(NamedTuple):
    """A secret that is written out, and the environment variable that can stand for it."""

    value: str
    variable: str
    paths: tuple[KeyPath, ...]

    @property
    def template(self) -> str:
        return f"{{{{env.{self.variable}}}}}"


def literal_secrets_in(data: Json, environ: Mapping[str, str], declared: Container[str] = ()) -> list[LiteralSecret]:
    """Each with a name for its environment variable: the one that already holds it, or else a free one.

    `declared` are the names in `vars` that are secret whatever they look like.
    """
    texts = [(path, value) for path, value in leaves(data) if isinstance(value, str)]
    names = {value: name for name, value in environ.items() if value in set(secrets_in_pairs({name: value}))}
    found: dict[str, str] = {}
    for index, (path, text) in enumerate(texts):
        if text and path[:1] == ("vars",) and len(path) > 1 and path[1] in declared and not has_template(text):
            found.setdefault(text, str(path[1]))
        for secret, label in _secrets_at(path, text, texts[index - 1][1] if index else ""):
            if secret in text and not has_template(secret) and not any(other in secret for other in found):
                found[secret] = label
        found |= {secret: name for secret, name in names.items() if len(secret) >= 8 and secret in text}
    secrets: list[LiteralSecret] = []
    in_use = {name for _, text in texts for name in re.findall(r"\{\{\s*env\.(\w+)", text)}
    for secret, label in found.items():
        variable = base = (
            names.get(secret) or re.sub(r"\W+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", label)).strip("_").upper()
        )
        taken, number = {other.variable for other in secrets} | in_use | environ.keys(), 1
        while variable in taken and environ.get(variable) != secret:
            number += 1
            variable = f"{base}_{number}"
        is_distinctive = label not in declared  # A short one that is declared may be any word or number.
        places = tuple(
            path
            for path, text in texts
            if text == secret or (secret in text and (len(secret) >= 8 or (is_distinctive and path[0] not in _CALLS)))
        )
        secrets.append(LiteralSecret(secret, variable, places))
    return secrets


def _secrets_at(path: KeyPath, text: str, previous: str) -> Iterator[tuple[str, str]]:
    name = path[-1] if path else ""
    if any(key in _NOT_DATA for key in (path[2:5] if path[:1] == ("tests",) else path[:3])):
        return
    in_server = bool(path) and path[0] in ("server", "servers")
    if isinstance(name, str) and "auth" in path[:-1] and in_server:
        if name in AUTH_SECRETS and text:
            yield text, f"MCP_{name}"
    elif (
        isinstance(name, str)
        and is_credential_name(name)
        and (in_server or name.lower() not in ("key", "pass", "auth"))
    ):
        # The shortest is the credential without a scheme such as "Bearer".
        if secret := min(secrets_in_pairs({name: text}), key=len, default=None):
            yield secret, "MCP_TOKEN" if name.lower() == "authorization" else name
    elif in_server and isinstance(name, int):
        label = previous if previous.startswith("-") and is_credential_name(previous) else "MCP_SECRET"
        yield from ((secret, label) for secret in sorted(set(secrets_in_arguments([previous, text])), key=len))
    else:
        yield from ((secret, "MCP_SECRET") for secret in sorted(set(secrets_in_text(text)), key=len))


def extract_secrets(data: JsonObject, secrets: list[LiteralSecret]) -> JsonObject:
    """The collection with templates in the secrets' places. Those that masking would miss are listed in `secrets`."""

    def replace(value: Json, path: KeyPath) -> Json:
        if isinstance(value, dict):
            return {key: replace(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [replace(item, (*path, index)) for index, item in enumerate(value)]
        for secret in secrets:
            value = value.replace(secret.value, secret.template) if path in secret.paths else value
        return value

    changed: JsonObject = replace(data, ())
    if unmarked := [f"env.{secret.variable}" for secret in secrets if not is_credential_name(secret.variable)]:
        listed = changed.get("secrets", [])
        changed["secrets"] = [*(listed if isinstance(listed, list) else [listed]), *unmarked]
    return changed
