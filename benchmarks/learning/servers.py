"""The public servers that are measured, and their installation. All work offline, on a scratch folder."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

INSTALLED = Path(__file__).resolve().parents[2] / ".servers"


class Server(NamedTuple):
    packages: str
    """From npm if the version follows `@`, or else from PyPI."""
    command: str
    """`DATA` stands for the scratch folder, which keeps what one run leaves for the next."""
    env: tuple[str, ...] = ()
    is_repository: bool = False


_OLD_SDK = "mcp==1.26.0"  # These servers set no upper bound, and do not start on 2.x.
GROUPS: dict[str, dict[str, Server]] = {
    "developed on": {
        "memory": Server(
            "@modelcontextprotocol/server-memory@2026.8.31", "mcp-server-memory", ("MEMORY_FILE_PATH=DATA/m.jsonl",)
        ),
        "filesystem": Server("@modelcontextprotocol/server-filesystem@2026.8.31", "mcp-server-filesystem DATA"),
        "git": Server("mcp-server-git==2026.10.19", "mcp-server-git --repository DATA", is_repository=True),
        "excel": Server("excel-mcp-server==2.2.2", "excel-mcp-server stdio --allow-dir DATA"),
    },
    "tried while developing": {
        "sqlite": Server(f"mcp-server-sqlite==2025.4.25 {_OLD_SDK}", "mcp-server-sqlite --db-path DATA/test.db"),
        "word": Server("office-word-mcp-server==1.1.11", "word_mcp_server"),
        "tasks": Server("@kazuph/mcp-taskmanager@1.1.1", "mcp-taskmanager", ("TASK_MANAGER_FILE_PATH=DATA/t.json",)),
        "powerpoint": Server(f"office-powerpoint-mcp-server==2.0.7 {_OLD_SDK}", "ppt_mcp_server"),
        "toolkit": Server(f"agent-toolkit-mcp-server==0.4.0 {_OLD_SDK}", "agent-toolkit-mcp-server"),
        "editor": Server(f"mcp-text-editor==1.0.2 {_OLD_SDK}", "mcp-text-editor"),
        "kanban": Server(f"kanban-mcp==0.2.0 {_OLD_SDK}", "kanban-mcp"),
        "planner": Server("mcp-shrimp-task-manager@1.0.21", "mcp-shrimp-task-manager", ("DATA_DIR=DATA",)),
        "spreadsheet": Server("mcp-server-spreadsheet==0.3.3", "mcp-server-spreadsheet"),
        "operations": Server("finamatik-ops-mcp==0.1.1", "finamatik-ops-mcp"),
        "assistant": Server(f"mcp-personal-assistant==0.2.2 {_OLD_SDK}", "mcp-personal-assistant"),
        "csv": Server(f"mcp-csv-database==0.1.7 {_OLD_SDK}", "mcp-csv-database"),
        "bugs": Server("bugledger-mcp==0.1.2", "bugledger-mcp"),
        "ohno": Server("@stevestomp/ohno-mcp@0.20.0", "ohno-mcp", ("OHNO_DB_PATH=DATA/tasks.db",)),
    },
    "unseen": {
        "knowledge": Server(f"canola-persistent-kb-mcp==0.1.0 {_OLD_SDK}", "persistent-kb-mcp"),
        "todo": Server(f"mcp-todo==0.0.4 {_OLD_SDK}", "mcp-todo"),
        "duckdb": Server(f"mcp-server-duckdb==1.1.0 {_OLD_SDK}", "mcp-server-duckdb --db-path DATA/test.duckdb"),
    },
}


def install(name: str, server: Server) -> Path:
    """The folder of its programs. Each server has an environment of its own, since their dependencies clash."""
    folder, is_python = INSTALLED / name, "==" in server.packages
    stamp = folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != server.packages:
        print(f"Installing {server.packages}", file=sys.stderr)
        if is_python:
            subprocess.run(["uv", "venv", "-q", "--clear", "--python", sys.executable, folder], check=True)
            command = ["uv", "pip", "install", "-q", "--python", str(folder)]
        else:
            command = ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--prefix", str(folder)]
        subprocess.run([*command, *server.packages.split()], check=True)
        stamp.write_text(server.packages)
    return folder / ("bin" if is_python else "node_modules/.bin")
