# Extended by isolation.yaml, so it is not run by itself when the folder is.
workbench: 1
server: demo
defaults: {timeout: 10s}

before_each:
  - {tool: add_note, args: {title: Groceries}, capture: {note: $.id}}
