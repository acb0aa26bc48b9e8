workbench: 1
server: demo
steps:
  - {id: add, tool: add_note, args: {title: Groceries, tags: [home]}, snapshot: {ignore: [$.created_at]}}
  - id: add_2
    tool: add_note
    args: {title: Groceries, tags: [home]}
    snapshot: {ignore: [$.created_at]}
  - {id: read, resource: "notes://note/3", snapshot: true}
