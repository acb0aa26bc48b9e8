# Included by fixture.yaml, so it is not run by itself when the folder is.
workbench: 1
vars: {tag: test} # A default; the caller's 'with' wins.
return: id

steps:
  - name: add a scratch note
    tool: add_note
    args: {title: "Scratch {{$uuid}}", tags: ["{{tag}}"]}
    capture: {id: $.id}
