"""What a server may ask of a client, given what the client has declared."""

from mcp_workbench.client.protocol.frame_rules import Mismatch
from mcp_workbench.client.protocol.violations import ViolationKind
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object

_CAPABILITIES = {"sampling/createMessage": "sampling", "elicitation/create": "elicitation", "roots/list": "roots"}


def question_faults(question: JsonObject, declared: JsonObject) -> list[Mismatch]:
    """`question` has `method` and `params`: it is a request of the server's, or one of its `inputRequests`."""
    name, params = _CAPABILITIES.get(str(question.get("method"))), as_object(question.get("params"))
    if name is None:
        return []
    if name not in declared:
        return _undeclared(("method",), name)
    features = as_object(declared[name])
    if name == "elicitation":
        mode = "url" if params.get("mode") == "url" else "form"
        return [] if mode in (features or ("form",)) else _undeclared(("params", "mode"), f"elicitation.{mode}")
    if name == "sampling":
        used = next((key for key in ("tools", "toolChoice") if params.get(key) is not None), None)
        if used and "tools" not in features:
            return _undeclared(("params", used), "sampling.tools")
        return _unpaired_tool_uses(as_list(params.get("messages")))
    return []


def _undeclared(path: KeyPath, capability: str) -> list[Mismatch]:
    complaint = f"needs the capability {capability}, which the client did not declare"
    return [Mismatch(path, complaint, kind=ViolationKind.UNDECLARED)]


def _unpaired_tool_uses(messages: list[Json]) -> list[Mismatch]:
    used: set[str] = set()
    for index, message in enumerate(messages):
        content = as_object(message).get("content")
        blocks = [as_object(block) for block in (content if isinstance(content, list) else [content])]
        results = [str(block.get("toolUseId")) for block in blocks if block.get("type") == "tool_result"]
        if set(results) != used or 0 < len(results) < len(blocks):
            complaint = "must hold a tool_result for each tool_use of the message before it, and then nothing else"
            return [Mismatch(("params", "messages", index), complaint, kind=ViolationKind.MISPLACED)]
        used = {str(block.get("id")) for block in blocks if block.get("type") == "tool_use"}
    return []
