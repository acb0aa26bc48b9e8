# Each server starts when a step first needs it, and keeps its own state.
workbench: 1
name: Two servers
servers:
  laptop: demo # The first is the default.
  backup: demo

tests:
  - name: a note can be copied to another server
    steps:
      - id: original
        tool: add_note
        args: {title: Passport number, tags: [travel]}

      - name: the backup does not have it
        server: backup
        tool: list_notes
        args: {tag: travel}
        expect: {path: $.total, equals: 0}

      - name: copy it over
        server: backup
        tool: add_note
        args: {title: "{{steps.original.output.title}}", tags: "{{steps.original.output.tags}}"}
        expect: {path: $.tags, equals: [travel]}
