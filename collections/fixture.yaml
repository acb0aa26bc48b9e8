# Every test gets a note of its own, which is removed whatever happens, Ctrl-C included.
workbench: 1
name: Fixtures
server: demo
vars: {tag: scratch}

before_each:
  - include: parts/scratch-note.yaml
    with: {tag: "{{tag}}"}
    capture: {note: $} # The output is what the file returns.

after_each:
  - name: remove the note # Skipped if there never was one.
    tool: delete_note
    args: {id: "{{note}}"}

tests:
  - name: the note is listed, and no other test's is
    steps:
      - tool: list_notes
        args: {tag: scratch}
        expect: {path: "$.notes[*].id", equals: ["{{note}}"]}

  - name: a note keeps the tag {{item}}
    loop: [home, work] # One test for each item.
    vars: {tag: "{{item}}"} # before_each sees it.
    steps:
      - tool: get_note
        args: {id: "{{note}}"}
        expect: {path: $.tags, equals: ["{{item}}"]}

  - name: a note can be archived
    skip: not built yet
    steps:
      - {tool: archive_note, args: {id: "{{note}}"}}
