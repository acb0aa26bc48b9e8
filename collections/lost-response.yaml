# A client that gets no answer sends the call again. Does the tool then act twice?
workbench: 1
name: A lost response
server: demo

tests:
  - name: a call that is sent twice acts once
    steps:
      - name: the call is sent twice
        tool: add_note
        args: {title: Pay the rent, tags: [once], request_id: "{{$uuid}}"} # A retry sends the same id.
        fault: lose_response # The first attempt is delivered, and its answer thrown away.
        retry: {retries: 1, delay: 0s}

      - name: there is one note # Remove request_id above, and there are two.
        tool: list_notes
        args: {tag: once}
        expect: {path: $.total, equals: 1}
