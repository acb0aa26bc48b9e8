extends: project.yaml
servers:
  app:
    process: maintainer
    auth: {type: bearer, token: token-of-a-reporter}
    capabilities:
      extensions:
        io.modelcontextprotocol/ui: {mimeTypes: ["text/html;profile=mcp-app"]}
before_each: []
after_each: []
tests:
  - name: only a client that can draw is offered the board
    steps:
      - {server: app, list: tools, expect: {path: "$[*].name", contains: show_board}}
      - {list: tools, expect: {path: "$[*].name", not: true, contains: show_board}}
