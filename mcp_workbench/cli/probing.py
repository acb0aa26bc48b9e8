from mcp_workbench.cli.connecting import read_live

__all__ = ["read_live"]
