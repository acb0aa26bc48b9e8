workbench: 1
name: Suite
extends: base.yaml
tests:
  - name: a note reads back
    tags: [reads]
    vars: {title: Milk}
    deadline: 1m
    steps:
      - id: read
        tool: get_note
        args: {id: "{{note}}"}
        expect: {path: $.title, equals: Milk}
        snapshot: {ignore: [$.id, $.created_at], optional: $.reminder}
  - name: "there is no note {{item}}"
    loop: [998, 999]
    steps:
      - id: refused
        tool: get_note
        args: {id: "{{item}}"}
        expect: {is_error: true}
        snapshot: {ignore_text: 'tool \w+'}
  - name: only at the office
    when: title == "Agenda"
    steps: [{tool: list_notes}]
  - name: archiving
    skip: not built yet
    steps: [{tool: archive_note, args: {id: "{{note}}"}}]
  - name: titles are capitalised
    expected_failure: they are kept as typed
    steps: [{tool: get_note, args: {id: "{{note}}"}, expect: {path: $.title, equals: GROCERIES}}]
  - name: a note is urgent
    steps: [{tool: get_note, args: {id: "{{note}}"}, expect: {path: $.priority, equals: high}}]
