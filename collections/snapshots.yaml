# Outputs are compared with snapshots.snap.json. Accept a change with: workbench run -u collections/snapshots.yaml
workbench: 1
name: Snapshots
server: demo

tests:
  - name: the index
    steps:
      - id: index # The baseline is kept under the test's name and this id.
        resource: notes://index
        snapshot: true

  - name: a whole note
    steps:
      - id: first-steps
        tool: get_note
        args: {id: 2}
        snapshot: {ignore: [$.created_at]} # It differs every time.
