"""Which error codes a server may send, and what must come with them."""

from mcp_workbench.client.protocol import error_codes as codes
from mcp_workbench.client.protocol.frame_rules import OBJECT, TEXT, Mismatch, below, list_of, record
from mcp_workbench.client.protocol.revisions import Revision
from mcp_workbench.client.protocol.violations import ViolationKind
from mcp_workbench.core.jsonvalue import JsonObject

_KEPT_BY_JSON_RPC = range(-32768, -32099)
_DEFINED_BY_JSON_RPC = (-32700, -32600, codes.METHOD_NOT_FOUND, codes.INVALID_PARAMS, codes.INTERNAL_ERROR)
_KEPT_BY_MCP = range(-32099, -32019)
_RETIRED = {
    codes.MISSING_RESOURCE: f"a missing resource is now {codes.INVALID_PARAMS}",
    codes.VISIT_NEEDED: "a visit is now asked for through 'input_required'",
}
_MODERN_ERRORS = {
    codes.HEADER_MISMATCH: OBJECT,
    codes.MISSING_CAPABILITY: record({"data": record({"requiredCapabilities": OBJECT})}),
    codes.UNSUPPORTED_VERSION: record({"data": record({"supported": list_of(TEXT), "requested": TEXT})}),
}
_VISIT = record({"data": record({"elicitations": list_of(record({"url": TEXT, "elicitationId": TEXT}))})})


def error_faults(error: JsonObject, revision: Revision) -> list[Mismatch]:
    code, rule = error["code"], None
    if code in _KEPT_BY_JSON_RPC and code not in _DEFINED_BY_JSON_RPC:
        return _reserved(f"{code} is reserved by JSON-RPC, which gives it no meaning")
    if revision.is_modern:
        if code in _RETIRED:
            return _reserved(f"{code} belongs to earlier revisions: {_RETIRED[code]}")
        if code in _KEPT_BY_MCP and not (rule := _MODERN_ERRORS.get(code)):
            return _reserved(f"{code} is reserved by MCP, which gives it no meaning")
    elif code == codes.VISIT_NEEDED and revision.name == "2025-11-25":
        rule = _VISIT
    faults = rule(error) if rule else None
    return [fault._replace(kind=ViolationKind.ERROR_DATA) for fault in below("error", faults or [])]


def _reserved(complaint: str) -> list[Mismatch]:
    return [Mismatch(("error", "code"), complaint, kind=ViolationKind.RESERVED_CODE)]
