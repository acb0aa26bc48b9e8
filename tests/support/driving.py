"""Driving the real app through Textual's Pilot."""

import asyncio
import contextlib
import functools
import re
import time
from pathlib import Path

from textual.events import Key, Paste
from textual.keys import _character_to_key

from mcp_workbench.collection.model import Collection, ServerSpec
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.tui.app import StartOptions, WorkbenchApp
from mcp_workbench.tui.dialogs.basic import ChoiceDialog, ConfirmDialog, Dialog
from mcp_workbench.tui.forms.field_view import FieldView
from mcp_workbench.workspace.live_server import State
from mcp_workbench.workspace.workspace import Workspace
from support import scripted

_CHARACTERS = {"space": " ", "slash": "/", "greater_than_sign": ">", "less_than_sign": "<"}


def asynchronous(test):
    @functools.wraps(test)
    def run(*arguments, **keywords):
        asyncio.run(test(*arguments, **keywords))

    return run


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.explore, self.edit, self.runs = self.app.explore, self.app.edit, self.app.runs
        self.told, notify = "", self.app.notify

        def note(message, **keywords):
            self.told = message
            notify(message, **keywords)

        self.app.notify = note

    async def press(self, *keys):
        """Pilot's own would wait for an idle processor twice for each key. The app keeps them in order itself."""
        for key in keys:
            self.app.post_message(Key(_character_to_key(key), key) if len(key) == 1 else Key(key, _CHARACTERS.get(key)))
        await self.pilot.pause(0)
        await self.settle()
        if self.app.is_running and not self.app._exit:
            await self.pilot.pause()

    async def settle(self):
        while self.app.is_running and not self.app._exit:
            with contextlib.suppress(TimeoutError):
                return await asyncio.wait_for(self.app.typeahead.waiting.join(), 0.2)
        return None

    async def type(self, words):
        await self.press(*words)

    async def paste(self, words):
        self.app.post_message(Paste(words))
        await self.pilot.pause()
        await self.settle()

    async def until(self, condition):
        """The limit only turns a hang into a failure that shows the screen."""
        give_up_at, pause = time.monotonic() + 40, 0.01
        while time.monotonic() < give_up_at:
            if condition():
                await self.pilot.pause()
                return
            await asyncio.sleep(pause := min(pause * 1.5, 0.15))
        raise AssertionError(self.screen)

    async def click(self, words, times=1, index=0, shift=0, button=1):
        """On the place where the words stand, counted in reading order. Under a dialog, only its own count."""

        def places():
            box = next((box.region for box in self.app.screen.query(".dialog")), self.app.screen.region)
            lines = enumerate(self.screen.splitlines())
            found = ((match.start(), y) for y, line in lines for match in re.finditer(re.escape(words), line))
            return [(x + shift, y) for x, y in found if box.contains(x, y)]

        await self.until(lambda: places()[index:])
        await self.pilot.click(offset=places()[index], times=times, button=button)
        await self.pilot.pause()

    async def sees(self, words):
        """On a busy machine a notice may have come and gone."""
        await self.until(lambda: words in self.told or words in self.screen)

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def dialog(self, kind=Dialog):
        await self.until(lambda: isinstance(self.app.screen, kind) and self.app.focused is not None)
        return self.app.screen

    async def leave_dialog(self, *keys):
        dialog = await self.dialog()
        await self.press(*keys)
        await self.until(lambda: self.app.screen is not dialog)

    async def choose(self, words):
        await self.dialog(ChoiceDialog)
        await self.type(words)
        await self.leave_dialog("enter")

    async def confirm(self, label):
        dialog = await self.dialog(ConfirmDialog)
        next(button for button in dialog.query("Button") if button.name == label).focus()
        await self.leave_dialog("enter")

    async def connected(self):
        await self.until(
            lambda: self.explore.servers.server.state is State.CONNECTED and self.explore.browser.has_focus_within
        )

    async def open(self, name):
        await self.press("ctrl+f")
        await self.paste(name)
        await self.press("enter")
        await self.until(
            lambda: (
                self.explore.request.item
                and self.explore.request.item.name == name
                and self.explore.request.has_focus_within
            )
        )

    def view(self, name, index=0):
        views = [
            view
            for view in self.app.screen.query(FieldView)
            if view.field.name == name and view.control and view.region
        ]
        return views[index] if views[index:] or (views[:index] and index < 0) else None

    async def focus(self, name, index=0):
        await self.until(lambda: self.view(name, index))
        self.view(name, index).control.focus()
        await self.pilot.pause()

    async def fill(self, name, words, index=0):
        await self.focus(name, index)
        await self.paste(words)

    async def menu(self, name, entry):
        await self.focus(name)
        await self.press("ctrl+t")
        await self.choose(entry)
        await self.until(lambda: self.app.focused is not None)

    async def answered(self, before):
        await self.until(lambda: self.explore.result.call is not before)
        return self.explore.result.call.result

    async def send(self):
        before = self.explore.result.call
        await self.press("ctrl+r")
        return await self.answered(before)

    async def point_at(self, *path):
        self.explore.result.enter()
        self.explore.result.values.reveal(path)
        await self.pilot.pause()

    async def save_step(self):
        await self.press("ctrl+s")
        await self.leave_dialog("enter")
        await self.sees("Saved to")
        self.app.clear_notifications()
        self.told = ""

    async def run(self, *keys):
        before = self.runs.report
        await self.press(*keys)
        await self.until(lambda: self.runs.report is not before)
        return [step.status.value for step in self.runs.report.steps]

    async def run_here(self, *keys):
        """In the Edit view. Without keys, through its button."""
        before = self.edit.report
        await (self.press(*keys) if keys else self.click("[ Run ]"))
        await self.until(lambda: self.edit.report is not before)
        return [step.status.value for step in self.edit.report.steps]

    @property
    def sheet(self):
        return self.edit.editor.sheet

    async def select_step(self, *address):
        self.edit.go_to(next(iter(self.app.workspace.documents.values())), ("steps", *address) if address else ())
        self.edit.enter()
        await self.pilot.pause()


@contextlib.asynccontextmanager
async def opened(target=None, file=None, size=(120, 40), **opening):
    collection = Collection("", servers={"default": ServerSpec(target)}) if target else None
    app = WorkbenchApp(
        Workspace(Path.cwd(), RunOptions(), Masker()), StartOptions(file and Path(file), collection, **opening)
    )
    app.animation_level = "none"
    async with app.run_test(size=size, notifications=True) as pilot:
        driver = Driver(pilot)
        await pilot.pause()
        yield driver
        await app.finish_work()
    assert app.faults == []


@contextlib.asynccontextmanager
async def exploring(*flags, **keywords):
    async with opened(scripted("--log", "log.jsonl", *flags), **keywords) as driver:
        await driver.connected()
        yield driver
