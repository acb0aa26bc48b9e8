"""The JSON-RPC error codes that the protocol gives a meaning. `mcp_types` has most, but is slow to import."""

CONNECTION_CLOSED = -32000
"""Not the protocol's, but what its SDKs send."""
PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
MISSING_RESOURCE = -32002
"""Until 2025-11-25. Since then it is `INVALID_PARAMS`."""
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
VISIT_NEEDED = -32042
