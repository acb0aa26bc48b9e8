"""The MCP client: one connection, its handshake, its requests and what the server lists."""
