workbench: 1
server: demo
vars: {title: Groceries}
environments:
  office: {title: Agenda}
tags: [stored]
isolation: file
allow_warnings: [unused-answers]
before_all:
  - {tool: list_notes}
before_each:
  - {tool: add_note, args: {title: "{{title}}"}, capture: {note: $.id}}
after_each:
  - {tool: delete_note, args: {id: "{{note}}"}}
after_all:
  - {tool: count_words, args: {seconds: 0}}
