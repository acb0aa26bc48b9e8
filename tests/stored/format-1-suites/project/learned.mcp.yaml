# Written by 'workbench learn'. It pins what the server did, so read it for anything that is wrong.
# To leave out the tests that write: workbench run learned.mcp.yaml --skip-tags writes
workbench: 1
name: workbench-demo
server: demo

tests:
  - name: what add_note makes shows in get_note
    tags: [writes]
    vars: {tag: "{{$unique}}"}
    steps:
      - tool: add_note
        args:
          title: "Shopping {{$unique}}"
          body: "body_{{tag}}"
          tags: ["tag_{{tag}}", alpha, zulu]
          priority: high
        capture: {note_id: $.id}
        expect:
          - contains:
              body: "body_{{tag}}"
              tags: ["tag_{{tag}}", alpha, zulu]
              priority: high
              checklist: []
              reminder: null
          - {path: $.id, type: number}
          - {path: $.title, matches: "^Shopping .*$"}
          - {path: $.created_at, matches: '^\d{4}-\d\d-\d\d[T ][\d:.+Z-]+$'}
      - tool: get_note
        args: {id: "{{note_id}}"}
        expect:
          - contains:
              id: "{{note_id}}"
              body: "body_{{tag}}"
              tags: ["tag_{{tag}}", alpha, zulu]
              priority: high
              checklist: []
              reminder: null
          - {path: $.title, matches: "^Shopping .*$"}
          - {path: $.created_at, matches: '^\d{4}-\d\d-\d\d[T ][\d:.+Z-]+$'}

  - name: get_note refuses an unknown note id
    steps:
      - tool: get_note
        args: {id: 987654321}
        expect:
          - is_error: true
          - equals: "Error executing tool get_note: There is no note 987654321."

  - name: list_notes shows what add_note made
    tags: [writes]
    vars: {tag: "{{$unique}}"}
    steps:
      - tool: add_note
        args:
          title: "Shopping {{$unique}}"
          body: "body_{{tag}}"
          tags: ["tag_{{tag}}", alpha, zulu]
          priority: high
      - tool: list_notes
        args: {limit: 100}
        expect:
          - {path: $.notes, type: array}
          - {path: $, rule: value.total == size(value.notes)}
          - contains: "body_{{tag}}"
          - contains: "tag_{{tag}}"

  - name: what delete_note removes is gone from list_notes
    tags: [writes]
    vars: {tag: "{{$unique}}"}
    steps:
      - tool: add_note
        args:
          title: "Shopping {{$unique}}"
          body: "body_{{tag}}"
          tags: ["tag_{{tag}}", alpha, zulu]
          priority: high
        capture: {note_id: $.id}
      - tool: delete_note
        args: {id: "{{note_id}}"}
        expect:
          - equals: {deleted: 1}
      - tool: list_notes
        args: {limit: 100}
        expect:
          - {not: true, contains: "body_{{tag}}"}
          - {not: true, contains: "tag_{{tag}}"}
      - tool: get_note
        args: {id: "{{note_id}}"}
        expect:
          - is_error: true
          - equals: "Error executing tool get_note: There is no note {{note_id}}."

  - name: count_words answers as expected
    steps:
      - tool: count_words
        args: {seconds: 0.01}
        expect:
          - {path: $.notes, type: number}
          - {path: $.words, type: number}
