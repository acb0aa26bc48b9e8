"""Which tool a file was written for. Every load asks, so the readers are imported only when one is needed."""

from typing import TYPE_CHECKING

from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import Json, as_list, as_object
from mcp_workbench.yamlio.source import Origin

if TYPE_CHECKING:
    from mcp_workbench.collection.dialects.translation import Translation

ORCHESTRA = "Orchestra"
OCARINA = "Ocarina"

_RONDO_KEYS = frozenset({"rondo", "tasks", "keys", "llm"})
_RONDO_STEP_KEYS = frozenset({"echo", "register", "grab", "motif", "list_resources", "result"})


def dialect_of(data: Json) -> str | None:
    """From a file's parsed top level. None for a native collection, and for what is no collection."""
    if not isinstance(data, dict) or "workbench" in data:
        return None
    if "version" in data:
        return ORCHESTRA
    return OCARINA if not _RONDO_KEYS.isdisjoint(data) or _has_rondo_step(data.get("steps")) else None


def _has_rondo_step(steps: Json) -> bool:
    return any(
        not _RONDO_STEP_KEYS.isdisjoint(step)
        or any(_has_rondo_step(step[key]) for key in ("block", "rescue", "always") if key in step)
        for step in map(as_object, as_list(steps))
    )


def translate(root: Origin, dialect: str, problems: list[Problem]) -> "Translation":
    if dialect == ORCHESTRA:
        from mcp_workbench.collection.dialects.orchestra import OrchestraReader

        return OrchestraReader(problems).translate(root)
    from mcp_workbench.collection.dialects.ocarina import RondoReader

    return RondoReader(problems).translate(root)
