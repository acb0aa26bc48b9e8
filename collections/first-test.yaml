# The smallest useful collection. Run it with: workbench run --headless collections/first-test.yaml
workbench: 1
name: First test
server: demo # Or a URL, a saved name, or {command: python, args: [server.py]}.

steps:
  - name: a note can be added
    tool: add_note
    args: {title: Groceries, tags: [home]}
    expect:
      - {path: $.title, equals: Groceries}
      - {path: $.id, type: integer}

  - name: it is listed under its tag
    tool: list_notes
    args: {tag: home}
    expect:
      - {path: "$.notes[*].title", equals: [Groceries]}

  - name: an unknown note is an error
    tool: get_note
    args: {id: 999}
    expect:
      - is_error: true
      - contains: no note 999
