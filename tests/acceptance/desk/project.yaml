# What the suite's files share: the server under each role, and a project for each test.
vars: {python: python3, bug: none, endpoint: mcp}
servers:
  maintainer:
    command: "{{python}}"
    args: [-S, ../../servers/issue_desk.py, "{{$port}}", --bug, "{{bug}}"]
    url: http://127.0.0.1:{{$port}}/{{endpoint}}
    auth: {type: bearer, token: token-of-a-maintainer}
  reporter:
    process: maintainer
    auth: {type: bearer, token: token-of-a-reporter}
  former:
    process: maintainer
    auth: {type: bearer, token: token-that-was-revoked}
  stranger: {process: maintainer}
before_each:
  - {tool: create_project, args: {key: "{{$unique}}"}, capture: {project: $.key}}
  - tool: create_issue
    args: {project: "{{project}}", title: The logo is blurred, labels: [ui, bug]}
    capture: {issue: $.key}
after_each:
  - {tool: delete_project, args: {key: "{{project}}"}, expect: {contains: Deleted}}
