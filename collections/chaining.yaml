# One step's answer feeds the next: by a capture, by the step's id, or through a computed variable.
workbench: 1
name: Chaining
server: demo
vars: {title: Groceries} # Try another with: -e title=Errands

tests:
  - name: a note reads back as it was added
    steps:
      - id: add
        tool: add_note
        args: {title: "{{title}}"}
        capture: {note: $.id}

      - name: the note reads back
        tool: get_note
        args: {id: "{{note}}"} # A value that is one template keeps its type, so this is a number.
        expect:
          - {path: $.title, equals: "{{title}}"}
          - rule: output.created_at == steps.add.output.created_at

      - set: {heading: "'# ' + title"} # CEL uses bare names.

      - name: it is a resource too
        resource: notes://note/{{note}}
        expect: {contains: "{{heading}}"}
