workbench: 1
name: Notes
description: Most keys of format 1, against the demo.
tags: [stored]
servers:
  notes: demo
  local: {command: python, args: [server.py], cwd: ., env: {MODE: test}, inherit_env: [LANG], protocol: "2025-11-25", log_level: info, roots: [.], connect_timeout: 5s, max_message_size: 1MiB}
  remote: {url: "https://example.com/mcp", transport: http, headers: {X-Team: docs}, auth: {type: bearer, token: "{{word}}"}}
params:
  - {name: title, type: string, description: The note's heading., default: Groceries}
vars: {word: not-a-secret, tag: home}
environments:
  office: {tag: work}
secrets: [word]
defaults: {timeout: 1m, deadline: 2m}
return: note
steps:
  - id: add
    name: a note is added
    tool: add_note
    args: {title: "{{title}}", tags: ["{{tag}}"]}
    capture: {note: $.id}
    expect:
      - {path: $.title, equals: Groceries}
      - {path: $.id, type: integer}
      - rule: output.tags == [tag]
    snapshot: {ignore: [$.created_at]}
  - {id: again, from: add, expect: {contains: Groceries}}
  - {id: read, resource: "notes://note/{{note}}", snapshot: true}
  - {id: review, prompt: review_note, args: {id: "{{note}}"}}
  - {id: tools, list: tools, tags: [lists]}
  - {id: raw, request: tools/list, params: {}, tags: [lists]}
  - {id: sum, set: {next: note + 1}}
  - {id: each, tool: get_note, args: {id: "{{item}}"}, loop: [1, 99], when: item < next}
  - id: ask
    tool: summarize_note
    args: {id: 1}
    answers: {sampling: A greeting.}
    retry: {retries: 1, delay: 10ms, backoff: 2, until: output.id == 1}
  - parallel:
      - {id: first, steps: [{id: pause, sleep: 1ms}]}
      - {id: second, needs: [first], steps: [{id: count, tool: list_notes, select: $.total, expect: {equals: 3}}]}
    max_parallel: 2
  - block:
      - {id: missing, tool: get_note, args: {id: 99}}
    rescue:
      - {id: refused, tool: get_note, args: {id: 99}, expect: {is_error: true}}
    always:
      - {id: delete, tool: delete_note, args: {id: "{{note}}"}, allow_destructive: true}
