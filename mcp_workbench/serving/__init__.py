"""The workbench as an MCP server."""
