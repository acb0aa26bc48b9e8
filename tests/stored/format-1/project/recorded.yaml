workbench: 1
name: Recorded
server: demo

steps:
  - id: add_note
    tool: add_note
    args: {title: Milk}
    snapshot: {ignore: [$.id, $.created_at]}

  - id: get_note
    tool: get_note
    args: {id: 99}
    expect:
      - is_error: true
    snapshot: true

  - id: clear_notes
    tool: clear_notes
    answers: {elicitation: {action: accept, content: {confirm: true}}}
    snapshot: true

  - id: read
    resource: notes://note/7
    expect:
      - is_error: true
    snapshot: true
