"""Makes the manual's pictures by using the real app on the demo server."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from support import ROOT, write
from support.driving import opened

SUITE = """\
name: Editing
server: demo
before_each:
  - tool: list_notes
tests:
  - name: a note is kept
    steps:
      - tool: add_note
        args: {title: Buy milk, tags: [shop]}
        capture: {note: $.id}
      - tool: get_note
        args: {id: "{{note}}"}
        expect:
          - {path: $.title, equals: Buy oat milk}
          - {path: $.id, equals: "{{note}}"}
          - {path: $.tags, length: 1}
  - name: tags are found
    steps:
      - tool: list_notes
        loop: [shop, work]
        args: {tag: "{{item}}"}
"""
EXPORT = """\
name: Exporting
server: demo
tests:
  - name: an export does not hold up writing
    steps:
      - {tool: add_note, args: {title: Buy milk}}
      - parallel:
          - id: writer
            steps:
              - {tool: add_note, loop: [tea, rice, soap], args: {title: "Buy {{item}}"}, delay: 300ms}
          - id: reader
            steps:
              - {sleep: 600ms}
              - {tool: list_notes}
              - {sleep: 900ms}
          - id: watcher
            steps:
              - name: a note is tagged
                tool: list_notes
                args: {tag: urgent}
                expect: {path: $.total, equals: 1}
                retry: {retries: 60, delay: 700ms}
"""


async def main():
    async with opened("demo", size=(120, 36)) as user:
        await user.connected()
        await user.open("add_note")
        arguments = {"title": "Groceries", "priority": "high", "checklist": [{"text": "Oat milk"}]}
        await user.explore.request.show_item(user.explore.request.item, arguments)
        await user.send()
        user.explore.browser.select(user.explore.request.item)
        await user.point_at("id")
        await user.press("v", "down", "c")
        user.app.clear_notifications()
        await user.until(lambda: "saves it" not in user.screen)
        save(user, "screenshot.svg")
        await user.save_step()
        await user.press("f6", "right")
        save(user, "contract.svg")
    Path("tests.mcp.yaml").unlink(missing_ok=True)
    for name in ("billing/invoices", "billing/refunds", "notes/export"):
        write(f"{name}.yaml", f"name: {name.split('/')[1].title()}\nserver: demo\nsteps: [{{tool: list_notes}}]\n")
    async with opened(file=write("notes/editing.yaml", SUITE), size=(120, 32)) as user:
        await user.run("f4", "A")
        await user.press("enter")
        await user.sees("got ")
        save(user, "edit.svg")
    async with opened(run=[Path("billing"), write("notes/export.yaml", EXPORT)], size=(120, 24)) as user:
        await user.until(lambda: "attempt 5 in" in user.screen)
        save(user, "run.svg")


def save(user, name):
    picture = user.app.export_screenshot(title="workbench demo")
    # Without web fonts, so that looking at it fetches nothing.
    picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL).replace(
        "<text ", '<text xml:space="preserve" '
    )
    (ROOT / "docs" / name).write_text(picture.replace("Fira Code,", "Fira Code, DejaVu Sans Mono, Menlo, Consolas,"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HOME=folder, WORKBENCH_HOME=folder, XDG_CONFIG_HOME=folder)
        os.chdir(folder)
        asyncio.run(main())
