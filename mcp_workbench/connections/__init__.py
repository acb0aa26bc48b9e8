"""Finding, starting and talking to MCP servers."""
