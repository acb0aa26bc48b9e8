"""The request pane: what an item is, and the form for calling it. It shows a server while none is open."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.message import Message

from mcp_workbench.authoring.starters import input_schema
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object
from mcp_workbench.core.text import clip, one_line
from mcp_workbench.engine.variables import BUILT_INS
from mcp_workbench.inspection.overview import badges
from mcp_workbench.schema.form import OMITTED
from mcp_workbench.tui.borders import ToolPane
from mcp_workbench.tui.forms.context import FormContext
from mcp_workbench.tui.forms.form_view import FormView
from mcp_workbench.tui.panes.browser import Item
from mcp_workbench.tui.panes.servers import server_lines
from mcp_workbench.tui.widgets.rows import Reader
from mcp_workbench.tui.widgets.text import markdown, text, wrapped
from mcp_workbench.workspace.explored_calls import shared_values
from mcp_workbench.workspace.live_server import LiveServer

if TYPE_CHECKING:
    from mcp_workbench.workspace.contract_review import ContractReview

_MAX_DESCRIPTION = 8000
_BORDERS_AND_SLACK = 4


class RequestPane(ToolPane):
    """The pane that describes an item, and has the form for calling it."""

    class Shown(Message):
        """It has turned to another item, or to a server."""

    def __init__(self) -> None:
        super().__init__()
        self.item: Item | None = None
        self.review: ContractReview | None = None
        self.about = Reader("about", fits_content=True)
        self.form = FormView()
        self._changing = asyncio.Lock()
        self._room = 0

    def compose(self) -> ComposeResult:
        yield self.about
        yield VerticalScroll(self.form, can_focus=False)

    def enter(self) -> None:
        if self.item is None or not self.form.enter():
            self.about.focus()

    def show_server(self, server: LiveServer) -> None:
        self.item = None
        self.add_class("of-server")
        self.styles.max_height = None
        self.set_title(server.name)
        self.about.say(server_lines(server))
        self.post_message(self.Shown())

    async def show_item(self, item: Item, value: Json = OMITTED) -> None:
        """With `value`, or else with the item's draft."""
        async with self._changing:
            if value is OMITTED and self.item and (self.item.key, self.item.definition) == (item.key, item.definition):
                return
            had_focus, self.item = self.form.has_focus_within, None
            self.remove_class("of-server")
            schema = input_schema(item.kind, item.name, item.definition)
            if schema.get("properties") == {}:
                schema = {"additionalProperties": False, **schema}
            draft = as_object(self.workspace.drafts.get(item.key)) if value is OMITTED else {"value": value}
            context = FormContext(
                lambda: self._variables(item),
                lambda name, typed: self._completions(item, name, typed),
                fills_templates=True,
            )
            await self.form.show(schema, draft.get("value", OMITTED), context, raw=draft.get("raw"))
            self.item, self._room = item, 0
            self.about.scroll_home(animate=False, immediate=True)
            self.describe()
            self.post_message(self.Shown())
            if value is not OMITTED:
                self.on_form_view_edited()
            if had_focus:
                self.enter()

    def describe(self) -> None:
        if item := self.item:
            untested = ["○ untested"] if self.review and self.review.is_untested(item.kind, item.name) else []
            self.set_title(item.name, text(" · ".join([item.kind[:-1], *badges(item.definition), *untested])))
            self.about.show(lambda width: self._describe(item, width), keep_place=True)
            self.call_after_refresh(self.on_form_view_resized)

    def _remarks(self, item: Item) -> list[Text]:
        """What the marks in the browser stand for."""
        if self.review is None:
            return []
        key, remarks = (item.kind, self.masked(item.name)), []
        if changes := self.review.changes_to(*key):
            first = f"{changes[0].path}: {changes[0].message}".removeprefix(": ")
            remarks.append((f"Δ {changes[0].severity}: {first}", len(changes)))
        if (findings := self.review.findings_about(*key)) and not item.problems:
            remarks.append((f"! {findings[0].rule}: {findings[0].message}", len(findings)))
        return [
            text((one_line(words, 160), "yellow"), (f" (F6 shows {count - 1:,} more)" * (count > 1), "dim"))
            for words, count in remarks
        ]

    def on_form_view_resized(self) -> None:
        """A short form leaves its room to the result. It does not shrink again, so that the result stays put."""
        if self.item:
            self._room = max(self._room, len(self.about.lines) + self.form.size.height + _BORDERS_AND_SLACK)
            self.styles.max_height = None if self.screen.has_class("wide") else self._room

    def _describe(self, item: Item, width: int) -> Sequence[Text]:
        problems = wrapped([text(("✗ " + self.masked(problem), "red")) for problem in item.problems], width)
        description = markdown(clip(self.masked(item.description), _MAX_DESCRIPTION), width)
        has_fields = self.form.raw is not None or self.form.root.members or self.form.root.takes_rows
        return [
            *problems,
            *description,
            *wrapped(self._remarks(item), width),
            *([] if has_fields else [text(("It takes no arguments. ^R sends it.", "cyan"))]),
        ]

    def _variables(self, item: Item) -> list[str]:
        collection = item.server.collection
        captured = (name for call in reversed(self.workspace.calls) for name in call.captures)
        return [
            *captured,
            *self.workspace.options.inputs.variables,
            *(collection.vars if collection else ()),
            *BUILT_INS,
        ]

    async def _completions(self, item: Item, name: str, typed: str) -> list[str]:
        others = {key: value for key, value in as_object(self.form.root.value()).items() if key != name and value}
        earlier = shared_values(self.workspace.calls, item.server, name) if item.kind == "tools" else []
        offered = await item.server.completions(item.kind, item.name, name, typed, others)
        return [*(value for value in earlier if value.startswith(typed) and value != typed), *offered]

    def on_form_view_edited(self) -> None:
        if self.item is None:
            return
        draft: JsonObject
        try:
            draft = {"value": self.form.value()}
        except WorkbenchError:
            draft = {"value": self.form.root.value()} if self.form.raw is None else {"raw": self.form.raw.text}
        self.workspace.drafts.put(self.item.key, draft if self.form.root.is_set or "raw" in draft else None)

    async def reset(self) -> None:
        if item := self.item:
            self.workspace.drafts.put(item.key, None)
            self.item = None
            await self.show_item(item)
