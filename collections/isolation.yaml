# Each test has a fresh server, so order cannot matter: workbench run collections/isolation.yaml --shuffle -j 2
workbench: 1
name: Isolation
extends: parts/project.yaml # Its server, defaults and before_each.
isolation: test

tests:
  - name: a deleted note is gone
    steps:
      - {tool: delete_note, args: {id: "{{note}}"}}
      - {tool: get_note, args: {id: "{{note}}"}, expect: {is_error: true}}

  - name: there are the demo's two notes and ours
    steps:
      - {tool: list_notes, expect: {path: $.total, equals: 3}}
