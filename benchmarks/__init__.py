"""Times the workbench beside a bare client, mcp-rig and Posting. Run it with `make bench`."""
