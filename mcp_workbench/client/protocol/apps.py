"""What a tool's `_meta` says under the MCP Apps extension."""

from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object

SCHEME = "ui://"
AUDIENCES = ("model", "app")

_DEPRECATED_KEY = "ui/resourceUri"


def audiences(meta: Json) -> list[str]:
    """Who may call the tool. Unless it says otherwise, both may."""
    visibility = as_object(as_object(meta).get("ui")).get("visibility")
    return [audience for audience in AUDIENCES if not isinstance(visibility, list) or audience in visibility]


def without_visibility(meta: Json) -> JsonObject:
    rest = dict(as_object(meta))
    if isinstance(ui := rest.get("ui"), dict):
        rest["ui"] = {key: value for key, value in ui.items() if key != "visibility"}
    return {key: value for key, value in rest.items() if (key, value) != ("ui", {})}


def page_of(tool: JsonObject) -> tuple[KeyPath, Json] | None:
    """Where the tool names the resource that shows its results, and what it names."""
    meta = as_object(tool.get("_meta"))
    if (uri := as_object(meta.get("ui")).get("resourceUri")) is not None:
        return ("_meta", "ui", "resourceUri"), uri
    return None if meta.get(_DEPRECATED_KEY) is None else (("_meta", _DEPRECATED_KEY), meta[_DEPRECATED_KEY])


def is_page_uri(uri: Json) -> bool:
    return isinstance(uri, str) and uri.startswith(SCHEME)
