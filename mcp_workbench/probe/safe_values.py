"""Keeping generated arguments harmless: they name no real host, and ask for no long wait."""

import ipaddress
import re

from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, as_text, is_number
from mcp_workbench.schema.references import allows_text, branch_type, branches, child_schema, choices, resolve

_RESERVED_NAME = re.compile(r"(?i)(?:[\w-]+\.)*example\.(?:com|net|org)|(?:[\w-]+\.)+(?:example|invalid)")
_DOCUMENTATION_NETWORKS = [ipaddress.ip_network(text) for text in ("192.0.2.0/24", "2001:db8::/32")]
# What could be taken for a host: whatever follows //, a dotted name, an IP address, or localhost.
_HOST = re.compile(
    r"(?:[/\\]{2,}|\b(?i:https?|wss?|ftp):[/\\]*)([^/\\?#]+)"
    r"|((?:[\w-]{1,63}[.。．｡]){1,9}[^\W\d_][\w-]+|(?:\d{1,3}\.){3}\d{1,3}|[\da-fA-F:]{0,39}::[\da-fA-F:]*|(?i:localhost))"
)
_URLS = ("https://example.com/", "http://example.org:8080/a/b?q=1#top", "https://example.net/%zz é", "example.com")
_HOSTS = ("example.com", "a.b.example.org", "host.invalid")
_ADDRESSES = {
    **dict.fromkeys(("url", "uri", "iri", "link", "href", "endpoint", "webhook", "proxy", "origin", "website"), _URLS),
    **dict.fromkeys(("host", "hostname", "domain", "server", "address", "addr", "fqdn", "site", "remote"), _HOSTS),
    **dict.fromkeys(("ip", "ipv4"), ("192.0.2.1",)),
    "ipv6": ("2001:db8::1",),
    "email": ("user@example.com", "o+tag@example.org"),
}
_SURE_SIGN = re.compile(r"\b(url|uri|host|hostname|domain|ip)s?\b")
_WAITS = {"seconds", "secs", "ms", "milliseconds", "duration", "delay", "sleep", "wait", "timeout"}


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+\d*", name)]


def addresses_for(schema: Json, root: Json, name: str) -> tuple[str, ...]:
    """The only texts fit for a parameter that takes an address, where even `a` or `0` would name a host."""
    options = branches(schema, root)
    if not allows_text(schema, root) and all(branch_type(option) != "array" for option in options):
        return ()
    formats = [word for option in options for word in _words(str(option.get("format", "")))]
    last = _words(name)[-1:]
    first_sentence = re.split(r"\.\s|\n", as_text(resolve(schema, root).get("description", "")))[0]
    telling = _SURE_SIGN.findall(" ".join([*_words(name), first_sentence.lower()]))
    clues = (*formats, *last, *(word.removesuffix("s") for word in last), *telling)
    return next((_ADDRESSES[clue] for clue in clues if clue in _ADDRESSES), ())


def names_real_host(text: str) -> bool:
    return not all(_is_reserved(authority or name) for authority, name in _HOST.findall(text))


def _is_reserved(authority: str) -> bool:
    try:
        return any(ipaddress.ip_address(authority) in network for network in _DOCUMENTATION_NETWORKS)
    except ValueError:
        return bool(_RESERVED_NAME.fullmatch(re.sub(r":\d+$", "", authority)))


def shortest_waits(schema: Json) -> JsonObject:
    """Values for the parameters that say how long to take. A short timeout would only make calls fail."""
    return {
        name: wait
        for branch in branches(schema, schema)[:1]
        if isinstance(members := branch.get("properties"), dict)
        for name, member in members.items()
        if "timeout" not in _words(name) and (wait := _short_wait(member, schema, name)) is not None
    }


def _short_wait(schema: Json, root: Json, name: str) -> int | float | None:
    numbers = [option for option in branches(schema, root) if option.get("type") in ("integer", "number")]
    if not numbers or choices(numbers[0]) or _WAITS.isdisjoint(_words(name)):
        return None
    branch = numbers[0]
    step = 1 if branch["type"] == "integer" or "timeout" in _words(name) else 0.01
    floors = [
        branch.get("minimum"),
        branch["exclusiveMinimum"] + step if is_number(branch.get("exclusiveMinimum")) else 0,
    ]
    return max([step, *filter(is_number, floors)])


def with_safe_values(value: Json, schema: Json, root: Json, name: str = "", inherited: tuple[str, ...] = ()) -> Json:
    """The value with each harmful part replaced. A choice that the schema lists is the server's own, unless a URL."""
    addresses = addresses_for(schema, root, name) or inherited
    if isinstance(value, dict):
        declared = {key for option in branches(schema, root) for key in as_object(option.get("properties"))}
        return {
            key: with_safe_values(
                item, child_schema(schema, root, key), root, key, () if key in declared else addresses
            )
            for key, item in value.items()
            if key in declared or not names_real_host(key)
        }
    if isinstance(value, list):
        return [
            with_safe_values(item, child_schema(schema, root, index), root, name, addresses)
            for index, item in enumerate(value)
        ]
    if isinstance(value, str):
        if "//" not in value and any(value in (choices(option) or ()) for option in branches(schema, root)):
            return value
        if addresses:
            return value if value in ("", *addresses) else addresses[0]
        return "example" if names_real_host(value) else value
    if is_number(value) and addresses and allows_text(schema, root):
        return addresses[0]  # A number can be an IP address.
    if is_number(value) and (wait := _short_wait(schema, root, name)) is not None:
        # A wait beyond the maximum stays, since the server ought to refuse it.
        too_long = any(is_number(top := option.get("maximum")) and value > top for option in branches(schema, root))
        return value if too_long else min(value, wait)
    return value
