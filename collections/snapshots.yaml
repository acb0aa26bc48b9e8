# Outputs are compared with snapshots.snap.json. Accept a change with: workbench run -u collections/snapshots.yaml
workbench: 1
name: Snapshots
server: demo

steps:
  - id: index # The baseline is kept under this id.
    resource: notes://index
    snapshot: true

  - id: first-steps
    tool: get_note
    args: {id: 2}
    snapshot: {ignore: [$.created_at]} # It differs every time.
