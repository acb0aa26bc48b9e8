workbench: 1
name: Recorded
server: demo

steps:
  - id: add_note
    tool: add_note
    args: {title: Path, body: "{{$dir}}/list.txt"}
    expect:
      - contains:
          title: Path
          body: "{{$dir}}/list.txt"
          tags: []
          priority: normal
          checklist: []
          reminder: null
      - {path: $.id, type: number}
      - {path: $.created_at, matches: '^\d{4}-\d\d-\d\d[T ][\d:.+Z-]+$'}
