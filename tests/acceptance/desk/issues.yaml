extends: project.yaml
isolation: suite
tests:
  - name: an issue reads back
    steps:
      - tool: get_issue
        args: {key: "{{issue}}"}
        expect:
          - contains: {title: The logo is blurred, state: open}
          - {path: $.labels, equals: [ui, bug], unordered: true}
  - name: "there is no issue {{item}}"
    loop: [WEB-0, "../WEB-1"]
    steps:
      - {tool: get_issue, args: {key: "{{item}}"}, expect: {is_error: true, contains: does not exist}}
  - name: a new label is added
    steps:
      - tool: add_labels
        args: {key: "{{issue}}", labels: [easy]}
        expect: {path: $.labels, equals: [ui, bug, easy], unordered: true}
  - name: a label is kept once
    steps:
      - tool: add_labels
        args: {key: "{{issue}}", labels: [bug]}
        expect: {path: $.labels, equals: [ui, bug], unordered: true}
  - name: closing gives a receipt
    steps:
      - tool: close_issue
        args: {key: "{{issue}}"}
        capture:
          closed: {regex: 'Closed ([\w-]+)'}
        expect: {matches: 'receipt [0-9a-f]{8}\.$'}
      - {tool: get_issue, args: {key: "{{closed}}"}, expect: {path: $.state, equals: closed}}
  - name: a third of the issues are closed
    steps:
      - {tool: create_issue, args: {project: "{{project}}", title: "{{item}}"}, loop: [Second, Third]}
      - {tool: close_issue, args: {key: "{{issue}}"}}
      - tool: project_stats
        args: {project: "{{project}}"}
        expect: {path: $.closed_share, equals: 0.33, within: 0.01}
  - name: a title is required
    expected_failure: an empty one is accepted for now
    steps:
      - {tool: create_issue, args: {project: "{{project}}", title: ""}, expect: {is_error: true}}
  - name: archiving
    skip: not built yet
    steps: [{tool: archive_project, args: {key: "{{project}}"}}]
