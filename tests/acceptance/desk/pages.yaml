# These tests only read, so they share one project.
extends: project.yaml
before_all:
  - {tool: create_project, args: {key: WEB}}
  - {tool: create_issue, args: {project: WEB, title: "Issue {{item}}"}, loop: [1, 2, 3, 4, 5, 6, 7]}
  - {tool: close_issue, args: {key: "WEB-{{item}}"}, loop: [2, 5]}
before_each: []
after_each: []
tests:
  - name: a page holds no more than its limit
    steps:
      - tool: list_issues
        args: {project: WEB, limit: 3}
        expect: [{path: $.issues, length: 3}, {path: $.next_cursor, type: string}]
  - name: "pages of {{item}} hold every issue"
    loop: [2, 3, 7]
    steps:
      - tool: list_issues
        args: {project: WEB, limit: "{{item}}"}
        paginate: &pages {items: $.issues, cursor: $.next_cursor}
        expect:
          - {path: "$[*].key", equals: [WEB-1, WEB-2, WEB-3, WEB-4, WEB-5, WEB-6, WEB-7]}
          - each: {path: $.state, one_of: [open, closed]}
  - name: a filter holds on every page
    steps:
      - tool: list_issues
        args: {project: WEB, state: open, limit: 2}
        paginate: *pages
        expect:
          each: {path: $.state, equals: open}
          any: {path: $.key, equals: WEB-7}
