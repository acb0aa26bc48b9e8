# The smallest useful suite. Run it with: workbench run --headless collections/first-test.yaml
workbench: 1
name: First test
server: demo # Or a URL, a saved name, or {command: python, args: [server.py]}.

tests: # A test stops at its first failure, and the next one runs.
  - name: a note can be added
    steps:
      - tool: add_note
        args: {title: Groceries}
        expect:
          - {path: $.title, equals: Groceries}
          - {path: $.id, type: integer}

  - name: a note is listed under its tag
    steps:
      - {tool: add_note, args: {title: Laundry, tags: [home]}}
      - tool: list_notes
        args: {tag: home}
        expect: {path: "$.notes[*].title", equals: [Laundry]}

  - name: an unknown note is an error
    steps:
      - tool: get_note
        args: {id: 999}
        expect:
          - is_error: true
          - contains: no note 999
