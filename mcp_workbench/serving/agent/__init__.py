"""The workbench as tools for a coding agent. `server` is the way in, and `policy` says what is refused."""
