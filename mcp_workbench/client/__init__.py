"""The MCP client: one connection, its handshake, its requests and what the server lists."""

import logging

# What the SDK would log is reported, masked, through the tap.
logging.getLogger("mcp").addHandler(logging.NullHandler())
