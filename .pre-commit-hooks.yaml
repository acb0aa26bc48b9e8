- id: workbench-validate
  name: validate MCP Workbench collections
  description: Find the problems in collections. No server is started.
  entry: workbench validate
  language: python
  files: \.mcp\.ya?ml$
