"""Telling a server which span a request belongs to."""

import sys

from mcp_workbench.core.jsonvalue import JsonObject


def with_trace_context(params: JsonObject) -> JsonObject:
    """The params with `traceparent` and its kin in `_meta`, if a span is current."""
    # Nothing can be traced until someone has imported this: our tracer, a server of ours, or a program that calls us.
    if "opentelemetry.trace" not in sys.modules:
        return params
    import opentelemetry.context
    import opentelemetry.trace  # It waits for a thread that is still loading it.

    if not opentelemetry.context.get_current():
        return params
    from opentelemetry.propagate import inject

    entries: JsonObject = {}
    inject(entries)
    meta = params.get("_meta") or {}
    return {**params, "_meta": meta | entries} if entries and isinstance(meta, dict) else params
