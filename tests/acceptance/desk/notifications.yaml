# A change to the list of projects reaches every client, so each test has a server of its own.
extends: project.yaml
isolation: test
tests:
  - name: a reporter's issue is announced, once
    steps:
      - subscribe: "desk://projects/{{project}}"
      - {server: reporter, tool: create_issue, args: {project: "{{project}}", title: Search is slow}}
      - {notification: "desk://projects/{{project}}", expect: {path: $.uri, equals: "desk://projects/{{project}}"}}
      - {no_notification: "desk://projects/{{project}}", for: 50ms}
      - {resource: "desk://projects/{{project}}", expect: {length: 2}}
  - name: closing is announced
    steps:
      - subscribe: "desk://projects/{{project}}"
      - {tool: close_issue, args: {key: "{{issue}}"}}
      - {notification: "desk://projects/{{project}}", timeout: 2s}
  - name: nothing is announced after unsubscribing
    steps:
      - subscribe: "desk://projects/{{project}}"
      - unsubscribe: "desk://projects/{{project}}"
      - {tool: create_issue, args: {project: "{{project}}", title: Unheard}}
      - {no_notification: "desk://projects/{{project}}", for: 50ms}
  - name: a new project changes the list
    steps:
      - subscribe: resources
      - {tool: create_project, args: {key: API}}
      - notification: resources
      - {list: resources, expect: {path: "$[*].name", equals: [API, "{{project}}"], unordered: true}}
      - {complete: "desk://projects/{key}", argument: {key: A}, expect: {equals: [API]}}
