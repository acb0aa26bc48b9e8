extends: project.yaml
isolation: suite
tests:
  - name: an export tells its progress
    steps:
      - {tool: create_issue, args: {project: "{{project}}", title: Second}}
      - tool: export_project
        args: {project: "{{project}}"}
        expect:
          - {path: $.exported, equals: 2}
          - {path: "progress[*].progress", equals: [0, 1]}
  - name: a cancelled export stops
    deadline: 30s
    steps:
      - tool: export_project
        args: {project: "{{project}}", milliseconds_each: 20000}
        cancel_after: progress
      - tool: project_stats
        args: {project: "{{project}}"}
        retry: {until: output.export != 'running', retries: 200, delay: 20ms}
        expect: {path: $.export, equals: cancelled}
