# Set something up, test it, and remove it whatever happens, Ctrl-C included.
workbench: 1
name: A fixture with teardown
server: demo

steps:
  - block: # It stops at its first failure.
      - include: parts/scratch-note.yaml
        with: {tag: scratch}
        capture: {note: $} # The output is what the file returns.

      - name: the fixture is listed
        tool: list_notes
        args: {tag: scratch}
        expect: {path: "$.notes[*].id", equals: ["{{note}}"]}

    always:
      - name: remove the fixture # Skipped if there never was one.
        tool: delete_note
        args: {id: "{{note}}"}

  - name: nothing is left behind
    tool: list_notes
    args: {tag: scratch}
    expect: {path: $.total, equals: 0}
