# One run for each row: workbench run collections/data-rows.yaml --data collections/data-rows.csv
workbench: 1
name: Data rows
server: demo
vars: {title: Groceries, priority: normal, tags: "[]"} # Used without --data; a row's cells win over them.

tests:
  - name: the note keeps its title and priority
    steps:
      - tool: add_note
        # Cells are text, so 007 keeps its zeros. 'tags' takes no text, so its cell is read as JSON.
        args: {title: "{{title}}", priority: "{{priority}}", tags: "{{tags}}"}
        expect:
          - contains: {title: "{{title}}", priority: "{{priority}}"}
