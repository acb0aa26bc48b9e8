extends: project.yaml
isolation: suite
tags: [roles]
tests:
  - name: a stranger is asked for a token
    steps:
      - server: stranger
        list: tools
        expect:
          - http_status: 401
          - {path: http.headers.WWW-Authenticate, contains: Bearer}
  - name: a revoked token cannot read
    steps:
      - {server: former, tool: get_issue, args: {key: "{{issue}}"}, expect: {http_status: 401}}
  - name: every call needs the token
    steps:
      - tool: get_issue
        args: {key: "{{issue}}"}
        headers: {Authorization: null}
        expect: [{http_status: 401}, {contains: sign in}]
  - name: a reporter is named as the author
    steps:
      - server: reporter
        tool: create_issue
        args: {project: "{{project}}", title: Search is slow}
        capture: {reported: $.key}
      - {tool: get_issue, args: {key: "{{reported}}"}, expect: {path: $.author, equals: reporter}}
  - name: a reporter cannot close an issue
    steps:
      - {server: reporter, tool: close_issue, args: {key: "{{issue}}"}, expect: {http_status: 403}}
      - {tool: get_issue, args: {key: "{{issue}}"}, expect: {path: $.state, equals: open}}
  - name: "a reporter cannot {{item}}"
    loop: [create_project, delete_project]
    steps:
      - server: reporter
        tool: "{{item}}"
        args: {key: "{{project}}"}
        expect: [{http_status: 403}, {path: $.error, contains: maintainer}]
  - name: a request's id comes back
    steps:
      - tool: get_issue
        args: {key: "{{issue}}"}
        headers: {X-Request-Id: r-17}
        expect: {path: http.headers.X-Request-Id, equals: r-17}
