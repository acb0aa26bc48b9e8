"""The public servers that are measured. All work offline, on a scratch folder."""

from typing import NamedTuple


class Server(NamedTuple):
    package: str
    """What `pip install` or, with `npm:`, `npm install` is given."""
    command: str
    """`DATA` stands for the scratch folder, which keeps what one run leaves for the next."""
    env: tuple[str, ...] = ()
    is_repository: bool = False


GROUPS: dict[str, dict[str, Server]] = {
    "developed on": {
        "memory": Server(
            "npm:@modelcontextprotocol/server-memory", "mcp-server-memory", ("MEMORY_FILE_PATH=DATA/m.jsonl",)
        ),
        "filesystem": Server("npm:@modelcontextprotocol/server-filesystem", "mcp-server-filesystem DATA"),
        "git": Server("mcp-server-git", "mcp-server-git --repository DATA", is_repository=True),
        "excel": Server("excel-mcp-server", "excel-mcp-server stdio --allow-dir DATA"),
    },
    "tried while developing": {
        "sqlite": Server("mcp-server-sqlite", "mcp-server-sqlite --db-path DATA/test.db"),
        "word": Server("office-word-mcp-server", "word_mcp_server"),
        "tasks": Server("npm:@kazuph/mcp-taskmanager", "mcp-taskmanager", ("TASK_MANAGER_FILE_PATH=DATA/tasks.json",)),
    },
    "unseen": {
        "powerpoint": Server("office-powerpoint-mcp-server", "ppt_mcp_server"),
        "toolkit": Server("agent-toolkit-mcp-server", "agent-toolkit-mcp-server"),
        "editor": Server("mcp-text-editor", "mcp-text-editor"),
        "kanban": Server("kanban-mcp", "kanban-mcp"),
    },
}
