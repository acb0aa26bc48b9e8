"""A first collection for a server."""

import shlex
from collections.abc import Collection
from pathlib import Path

from mcp_workbench.authoring.naming import unique_name
from mcp_workbench.authoring.starters import starter_step
from mcp_workbench.client.catalog import Catalog
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.core.jsonvalue import JsonObject, as_text
from mcp_workbench.core.text import one_line, safe
from mcp_workbench.yamlio.writer import item_lines, to_yaml

DEFAULT_FILE = "tests.mcp.yaml"
WRITES = "writes"


def scaffold(path: Path, head: JsonObject, catalog: Catalog | None, tools: Collection[str] | None) -> str:
    """The file's text. `tools` of None means all."""
    word = shlex.quote(safe(path.name))
    lines = [
        "# The arguments are guesses: correct them, and add checks under 'expect'.",
        f"# To leave out the steps that may change something: workbench run {word} --skip-tags {WRITES}",
        to_yaml(head),
        "steps:",
    ]
    ids: set[str] = set()
    for tool, item in dict(catalog.named("tools") if catalog else ()).items():
        if (tools is None or tool in tools) and item.get("name") == tool:
            step = {"id": unique_name(tool, ids), **starter_step("tools", tool, item)}
            summary = "".join(filter(str.isprintable, one_line(as_text(item.get("description") or ""), 100)))
            lines += [""] * bool(ids) + [f"  # {summary}"] * bool(summary)
            lines += item_lines(step if is_read_only(item) else {**step, "tags": [WRITES]}, 2, "steps")
            ids.add(step["id"])
    if not ids:
        lines += item_lines({"list": "tools", "expect": [{"length": {"gte": 1}}]}, 2, "steps")
    return "\n".join(lines) + "\n"
