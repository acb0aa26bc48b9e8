# A server may ask the user, or the client's model, in the middle of a call. The replies are scripted.
workbench: 1
name: A scripted question
server: demo

before_each:
  - {tool: add_note, args: {title: Hello}, capture: {note: $.id}}

tests:
  - name: the model's words become the summary
    steps:
      - tool: summarize_note
        args: {id: "{{note}}"}
        answers: {sampling: A greeting.}
        expect: {path: $.summary, equals: A greeting.}

  - name: declining deletes nothing
    steps:
      - tool: clear_notes
        answers: {elicitation: {action: decline}}
        expect:
          - {path: "questions[0].message", contains: Delete every note}
          - {path: $.deleted, equals: 0}

  - name: confirming deletes every note
    steps:
      - tool: clear_notes
        answers: {elicitation: {action: accept, content: {confirm: true}}}
        expect: {path: $.deleted, gte: 1}
      - {tool: list_notes, expect: {path: $.total, equals: 0}}
