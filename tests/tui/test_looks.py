"""How the interface looks, cell by cell, at two sizes, and each view once on a wide screen.

A golden file holds the screen's text, then each style with the places that have it, as ROWS:COLUMNS counted from 0.
"""

import asyncio
import contextlib
import itertools
import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
from rich.cells import cell_len
from support import workbench, write
from support.driving import asynchronous, opened
from support.golden import golden_files, unowned
from support.shop import COMMAND, open_shop

from mcp_workbench.core.durations import format_duration
from mcp_workbench.workspace.running.details import seconds_text

GOLDEN = Path(__file__).parent / "golden"
SIZES = [(120, 40), (80, 24)]
WIDE = (200, 50)
TOURS = ["start", "explore", "error", "edit", "score", "run", "suite", "live", "contract", "light"]
ORDER = {"item": "tea", "count": 2, "size": "small", "extras": ["milk", "honey"], "address": {"city": "Oslo"}}


@pytest.fixture(autouse=True)
def shop(isolated, monkeypatch):
    open_shop(monkeypatch)
    # A time's width moves what stands beside it. Swapping the code reaches every module that imported the function.
    monkeypatch.setattr(format_duration, "__code__", (lambda seconds: "12ms").__code__)
    monkeypatch.setattr(seconds_text, "__code__", (lambda seconds: "0.5s").__code__)


def steady(text):
    """Clocks and the bars that compare durations, replaced cell for cell."""
    text = re.sub(r"\b\d\d:\d\d:\d\d\b", "00:00:00", text)
    return re.sub(r"^ *▬+ *$", lambda bar: "▬" * len(bar[0]), text)


def span(first, last):
    return str(first) if first == last else f"{first}-{last}"


def picture(app):
    lines, places = [], defaultdict(lambda: defaultdict(list))
    for row, strip in enumerate(app.screen._compositor.render_strips()):
        lines.append("".join(steady(segment.text) for segment in strip).rstrip())
        column = 0
        for style, segments in itertools.groupby(strip, lambda segment: str(segment.style)):
            if width := sum(cell_len(segment.text) for segment in segments):
                places[style][span(column, column + width - 1)].append(row)
                column += width
    lines.append("--- styles")
    for style, columns in sorted(places.items()):
        boxes = []
        for across, rows in columns.items():
            for _, adjacent in itertools.groupby(enumerate(rows), lambda pair: pair[1] - pair[0]):
                down = [row for _, row in adjacent]
                boxes.append(f"{span(down[0], down[-1])}:{across}")
        lines.append(f"{style}  {' '.join(boxes)}")
    return "\n".join(lines) + "\n"


class Camera:
    def __init__(self, user, golden):
        self.user, self.app, self.golden = user, user.app, golden

    async def shoot(self, name, words, *more_sizes):
        """Waits for the words, then compares the screen at each size."""
        await self.user.until(lambda: words in self.user.screen)
        for width, height in (*SIZES, *more_sizes):
            file = f"{name}-{width}x{height}"
            await self._resize(width, height)
            self.golden.compare(file, await self._settled(self.golden.expected(file)))
        await self._resize(*SIZES[0])

    async def _resize(self, *size):
        """Pilot may return before the new layout, and with it the scrolling, is in place."""
        await self.user.pilot.resize_terminal(*size)
        await self.user.until(lambda: self.app.screen._compositor.size == size)

    async def _settled(self, expected):
        """The expected picture as soon as it shows; any other only once it has stood for many rounds of the app.

        The first difference gets the most patience, so that a busy machine fails nothing and a new look fails soon.
        """
        patience = 6 if self.golden.updating or self.golden.faults else 50
        last, rounds = None, 0
        for _ in range(patience + 50):
            self.app.clear_notifications()
            for field in self.app.screen.query("Input, TextArea"):
                field.cursor_blink = False
            await self.user.pilot.pause(0)
            now = picture(self.app)
            last, rounds = now, rounds + 1 if now == last else 0
            if now == expected or rounds == patience:
                break
            await asyncio.sleep(0.1)
        return last

    async def shoot_dialog(self, name, words, *keys):
        await self.user.press(*keys)
        await self.user.dialog()
        await self.shoot(name, words)
        await self.user.leave_dialog("escape")


@contextlib.asynccontextmanager
async def tour(name, target=None, **opening):
    assert name in TOURS
    with golden_files(GOLDEN / name) as golden:
        async with opened(target, size=SIZES[0], **opening) as user:
            if target:
                await user.connected()
            yield user, Camera(user, golden)


def server():
    command, *arguments = COMMAND.split()
    return {"command": command, "args": arguments}


def keep_only(*names):
    for path in Path().glob("*.yaml"):
        if path.stem not in names:
            path.unlink()


async def fill(user, tool, arguments):
    await user.open(tool)
    await user.explore.request.show_item(user.explore.request.item, arguments)
    user.explore.request.enter()
    await user.pilot.pause()


@asynchronous
async def test_an_empty_folder():
    keep_only()
    async with tour("start") as (user, camera):
        await camera.shoot("explore", "demo", WIDE)
        await camera.shoot_dialog("keys", "Keys", "f1")
        await user.press("f4")
        await camera.shoot("run", "Run")


@pytest.mark.slow
@asynchronous
async def test_exploring():
    keep_only()
    async with tour("explore", server()) as (user, camera):
        await camera.shoot("connected", "place_order")
        await user.open("place_order")
        await camera.shoot("form-empty", "What to order")
        await fill(user, "place_order", ORDER)
        await user.send()
        await user.point_at("count")
        await camera.shoot("result-tree", "tokens", WIDE)
        await user.press("t", "t")
        await camera.shoot("result-raw", "structuredContent")
        await camera.shoot_dialog("save-step", "Save", "ctrl+s")
        await fill(user, "place_order", {"item": "tea", "count": 0})
        await camera.shoot("form-invalid", "count")
        await camera.shoot_dialog("field-menu", "JSON", "ctrl+t")


@pytest.mark.slow
@asynchronous
async def test_a_call_that_fails():
    keep_only()
    async with tour("error", server()) as (user, camera):
        # The lists are asked for at once and come in any order, so their traffic is cleared.
        await user.press("ctrl+g", "x", "ctrl+g")
        await fill(user, "reply", {"error": {"code": -32603, "message": "No broom."}})
        await user.press("ctrl+r")
        await camera.shoot("schema-rejects", "Send anyway")
        await user.confirm("Send anyway")
        await user.answered(None)
        await camera.shoot("result", "tokens")
        await user.press("ctrl+g")
        await camera.shoot("traffic", "─ Traffic")


@pytest.mark.slow
@asynchronous
async def test_editing():
    keep_only("passing", "broken")
    async with tour("edit", file="passing.yaml") as (user, camera):
        await camera.shoot("file", "a drink can be found")
        await camera.shoot_dialog("add-step", "tool", "a")
        await user.press("down", "down")
        await camera.shoot("step", "─ it can be ordered")
        await user.press("enter", "{", "{")
        await camera.shoot("variables-dropdown", "built in")
        await user.press("ctrl+z", "pagedown", "pagedown", "pagedown")
        await camera.shoot("flow", "Retry until")
        await user.press("escape", "slash", *"menu")
        await camera.shoot("filter", "1 found")
        await user.press("escape")
        await user.press("home")
        await camera.shoot("broken-file", "soon")
        # Back at the top: where the preview of an unsaved step stands after a resize depends on a timer.
        await user.press("end", "d")
        await user.sees("Edit ●")
        await user.press("home")
        await user.sees("─ broken.yaml")
        await camera.shoot_dialog("quit-unsaved", "unsaved edits", "ctrl+q")


@pytest.mark.slow
@asynchronous
async def test_scoring():
    keep_only("passing")
    async with tour("score", file="passing.yaml") as (user, camera):
        await user.press("S")
        await user.confirm("Score")
        await camera.shoot("survivors", "went unnoticed")


@pytest.mark.slow
@asynchronous
async def test_running():
    keep_only("passing", "failing", "dead")
    async with tour("run", file="passing.yaml") as (user, camera):
        await user.run("f5")
        await camera.shoot("passed", "PASSED")
        for name, words in {"failing": "sugar", "dead": "locked"}.items():
            await user.press("f3")
            user.edit.go_to(user.app.workspace.document(Path(f"{name}.yaml")), ())
            await user.run("f5")
            await camera.shoot(name, words)


TESTS = """
before_each: [{name: open the shop, tool: search, args: {query: all}}]
tests:
  - name: drinks are found
    steps: [{tool: search, loop: [tea, coffee, cocoa], args: {query: "{{item}}"}}]
  - name: orders are kept
    steps:
      - {tool: search, loop: [tea, coffee], args: {query: "{{item}}"}}
      - {tool: place_order, args: {item: tea}, expect: {path: $.item, equals: coffee}}
  - {name: refunds, skip: not built yet, steps: [{tool: search, args: {query: refund}}]}
"""
STREAMS = """
steps:
  - {name: look around, tool: search, args: {query: all}}
  - parallel:
      - {id: guest, steps: [{tool: search, loop: [tea, cocoa], args: {query: "{{item}}"}}]}
      - id: kitchen
        steps:
          - {name: brew, tool: wait, precheck: false, timeout: 1h, deadline: 1h, args: {seconds: 3600, log: boiling}}
          - {name: serve, tool: reply}
"""


def shop_file(name, body):
    return write(f"{name}.yaml", f"name: {name.title()}\nserver: {json.dumps(server())}{body}")


@pytest.mark.slow
@asynchronous
async def test_running_a_suite():
    keep_only("passing")
    shop_file("orders", TESTS)
    async with tour("suite") as (user, camera):
        await camera.shoot("start", "Run them all")
        await user.run("f4", "A")
        await camera.shoot("failure", "coffee", WIDE)
        await user.press("o", "t")
        await camera.shoot("frames", "→ tools/call")
        await user.press("f7")
        await camera.shoot("jump", "pane's number")


@pytest.mark.slow
@asynchronous
async def test_a_run_in_progress():
    keep_only()
    async with tour("live", run=[shop_file("streams", STREAMS)]) as (user, camera):
        await user.until(lambda: "3/5" in user.screen and "info boiling" in user.screen)
        await camera.shoot("running", "RUNNING")
        await user.run("escape")
        await camera.shoot("stopped", "never ran")


@pytest.mark.slow
@asynchronous
async def test_the_contract():
    keep_only("passing")
    assert workbench("lock", COMMAND).returncode == 0
    shutil.copy("shop-next.json", "shop.json")
    async with tour("contract", server()) as (user, camera):
        await user.press("f6")
        await camera.shoot("audit", "missing-annotations", WIDE)
        sections = {"cost": "% of all", "changes": "small", "hosts": "Enter shows", "model": "what it receives"}
        for name, words in (sections | {"coverage": "Coverage", "probe": "robe"}).items():
            await user.press("right")
            await camera.shoot(name, words)


@pytest.mark.slow
@asynchronous
async def test_a_light_theme():
    keep_only("failing")
    async with tour("light", file="failing.yaml") as (user, camera):
        await user.press("f2")
        await camera.shoot_dialog("add-server", "command", "a")
        await user.press("ctrl+p")
        await camera.shoot("actions", "Actions")
        await user.choose("theme")
        await camera.shoot("themes", "light background")
        await user.choose("light")
        await user.press("f3")
        await user.select_step(1)
        await camera.shoot("edit", "place_order")
        await user.run_here("enter", "ctrl+r")
        await camera.shoot("failing-check", "got ", WIDE)
        await user.run("f5")
        await camera.shoot("run", "sugar")


def test_no_golden_folder_is_left_over():
    assert unowned(GOLDEN, TOURS) == []
