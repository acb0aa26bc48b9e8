# Streams share one connection. See their order with: workbench run --dry-run collections/parallel.yaml
workbench: 1
name: Parallel streams
server: demo

tests:
  - name: notes that are added at once get different ids
    steps:
      - parallel:
          - id: home
            steps:
              - {tool: add_note, args: {title: Laundry}, capture: {home_note: $.id}}

          - id: work
            steps:
              - {tool: add_note, args: {title: Invoices}, capture: {work_note: $.id}}

          - id: slow
            steps:
              - {tool: count_words, args: {seconds: 0.3}}

          - id: verify
            needs: [home, work] # It starts when both have passed, and sees their captures.
            steps:
              - {tool: get_note, args: {id: "{{home_note}}"}, expect: {path: $.title, equals: Laundry}}
              - {tool: get_note, args: {id: "{{work_note}}"}, expect: {path: $.title, equals: Invoices}}
