# A server may ask the user, or the client's model, in the middle of a call. The replies are scripted.
workbench: 1
name: A scripted question
server: demo

steps:
  - name: the model's words become the summary
    tool: summarize_note
    args: {id: 1}
    answers: {sampling: A greeting.}
    expect: {path: $.summary, equals: A greeting.}

  - name: declining deletes nothing
    tool: clear_notes
    answers: {elicitation: {action: decline}}
    expect:
      - {path: "questions[0].message", contains: Delete every note}
      - {path: $.deleted, equals: 0}

  - name: confirming deletes both notes
    tool: clear_notes
    answers: {elicitation: {action: accept, content: {confirm: true}}}
    expect: {path: $.deleted, equals: 2}
