"""Learning a server, in three dialogs: choosing its tools, following the search, and reviewing the tests."""

import asyncio
import textwrap
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.widget import Widget
from textual.widgets import Button, Input, Static

from mcp_workbench.authoring.naming import collection_path
from mcp_workbench.collection.document import Document
from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.text import listing, one_line, plural
from mcp_workbench.learning.model import Phase, Reach
from mcp_workbench.learning.report import progress_text, remark_lines, summary_line
from mcp_workbench.tui.base import BaseApp
from mcp_workbench.tui.dialogs.basic import Dialog, buttons
from mcp_workbench.tui.saving import save_document
from mcp_workbench.tui.widgets.rows import Reader, Rows
from mcp_workbench.tui.widgets.text import bar, hard_wrapped, left_and_right, text
from mcp_workbench.workspace.live_server import LiveServer
from mcp_workbench.workspace.server_learning import ServerLearning
from mcp_workbench.yamlio.writer import to_yaml

Answer = TypeVar("Answer")

_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 12


async def learn(app: BaseApp, server: LiveServer) -> Document | None:
    """The document that the tests went into, if any were kept."""
    learning = ServerLearning(server, app.workspace)
    if not await app.ask(ToolsDialog(learning)):
        return None
    work = asyncio.create_task(learning.execute())
    try:
        if not await app.ask(SearchDialog(learning, work)):
            return None
    finally:
        work.cancel()
        await asyncio.wait([work])
    work.result()
    if not await app.ask(ReviewDialog(learning)):
        return None
    document = learning.apply()
    if await save_document(app, document, offer_secrets=False):
        needed = learning.report.secret_variables
        reminder = f"\n{listing(needed)} is set until you quit. Export it to run this file elsewhere." * bool(needed)
        app.show_notice(f"Saved {plural(len(learning.kept), 'test')} to {document.name}. F5 runs it.{reminder}")
    return document


def _box(is_ticked: bool) -> tuple[str, str]:
    return ("[x] ", "green") if is_ticked else ("[ ] ", "dim")


class _LearnDialog(Dialog[Answer], Generic[Answer]):
    def __init__(self, learning: ServerLearning, title: str, keys: str) -> None:
        self._masked = learning.server.tap.masker.text
        super().__init__(title.format(one_line(self._masked(learning.server.name), 40)), keys)
        self._learning, self._names = learning, list(learning.tools)
        self._rows, self._status = Rows(self._draw), Static(classes="status")

    def _draw(self, index: int, width: int) -> Text:
        raise NotImplementedError

    def _fit(self, count: int, other_lines: int) -> None:
        self._rows.styles.height = max(min(count, self.app.size.height - other_lines), 1)
        self._rows.show(count)


class ToolsDialog(_LearnDialog[bool]):
    """The dialog that asks for the file, and for the tools that may be called."""

    AUTO_FOCUS = "Rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s,enter", "start", show=False),
        Binding("space", "tick", show=False),
        Binding("ctrl+a", "tick_all", show=False),
    ]

    def __init__(self, learning: ServerLearning) -> None:
        super().__init__(learning, "Learn {}", "Space ticks · ^A all · Enter starts · Esc closes")
        self._file = Input(display_path(learning.default_file()), compact=True)

    def body(self) -> Iterable[Widget]:
        yield Static(text("It calls the ticked tools, and writes tests that they pass."), classes="message")
        yield HorizontalGroup(Static("file", classes="label"), self._file, classes="line")
        yield self._rows
        yield self._status
        yield buttons("Learn", "Tick all")

    def on_mount(self) -> None:
        self._fit(len(self._names), 16)
        self._tell()

    def _draw(self, index: int, width: int) -> Text:
        name = self._names[index]
        is_ticked = name in self._learning.chosen
        left = text(_box(is_ticked), (one_line(self._masked(name)), "" if is_ticked else "dim"))
        remark = ("reads", "dim") if self._learning.tools[name] else ("may write", "yellow" if is_ticked else "dim")
        return left_and_right(left, text(remark), width)

    def _tell(self) -> None:
        learning = self._learning
        risks = ["! It will change and delete things. Use only data that you can lose."] * bool(learning.writes)
        risks += ["! The server is not on this machine, and will get hundreds of calls."] * learning.is_remote
        remark = "Tick the tools that write, and it can make what the others need." * (not all(learning.tools.values()))
        self._status.update(text(("\n".join(risks), "yellow") if risks else (remark, "dim")))
        self._rows.refresh()

    def action_tick(self) -> None:
        self._learning.chosen ^= {self._names[self._rows.cursor]}
        self._tell()

    def action_tick_all(self) -> None:
        self._learning.toggle_all()
        self._tell()

    def on_rows_clicked(self) -> None:
        self.action_tick()

    def on_input_submitted(self) -> None:
        self.action_start()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.name == "Learn":
            self.action_start()
        else:
            self.action_tick_all()

    def action_start(self) -> None:
        if not self._file.value.strip():
            self._file.focus()
            return
        try:
            self._learning.prepare(collection_path(self._file.value.strip()))
        except WorkbenchError as error:
            self._status.update(text((self._masked(f"✗ {error.message}. {error.hint or ''}"), "red")))
        else:
            self.answer(True)


class SearchDialog(_LearnDialog[bool]):
    """The dialog that follows the work, and closes when that ends. Without an answer, the work is given up."""

    def __init__(self, learning: ServerLearning, work: asyncio.Task[None]) -> None:
        super().__init__(learning, "Learning {}", "Esc stops the search, and keeps what it found")
        self._names = [name for name in learning.tools if name in learning.chosen]
        self._work, self._is_stopping = work, False

    def body(self) -> Iterable[Widget]:
        return self._status, self._rows, buttons("Stop")

    def on_mount(self) -> None:
        self._fit(len(self._names), 11)
        self._follow()
        self.set_interval(_REDRAW_SECONDS, self._follow)

    def _follow(self) -> None:
        if self._work.done():
            self.answer(True)
        progress = self._learning.progress
        share = progress.reached / progress.tools if progress and progress.tools else 0
        doing = progress_text(progress) if progress else "connecting…"
        doing = "Verifying what it found. Esc again gives up." if self._is_stopping else doing
        line = text(bar(share, _BAR_WIDTH), " ", doing)
        line.truncate(max(self._status.size.width, 40), overflow="ellipsis")
        self._status.update(line)
        self._rows.refresh()

    def _draw(self, index: int, width: int) -> Text:
        name, progress = self._masked(self._names[index]), self._learning.progress
        after = self._learning.reached.get(name)
        is_current = progress is not None and progress.subject == name and progress.phase is not Phase.VERIFYING
        mark = ("▸ ", "cyan") if is_current else ("· ", "dim") if after is None else ("✓ ", "green")
        remark = f"  after {one_line(', '.join(after))}" if after else ""
        return text(mark, (one_line(name), "dim" if after is None and not is_current else ""), (remark, "dim"))

    def on_button_pressed(self) -> None:
        self.action_leave()

    def action_leave(self) -> None:
        if self._is_stopping:
            self.answer(None)
        self._is_stopping = True
        self._learning.stop()


class ReviewDialog(_LearnDialog[bool]):
    """The dialog that shows each test as it will be written. A last row holds what else was found."""

    AUTO_FOCUS = "Rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s,enter", "save", show=False),
        Binding("space", "tick", show=False),
    ]

    def __init__(self, learning: ServerLearning) -> None:
        super().__init__(learning, "What was learned of {}", "Space ticks · Tab scrolls below · Enter saves · Esc")
        report = learning.report
        self._tests, self._reader, self._is_leaving = report.tests, Reader(), False
        chosen = [tool for tool in report.tools if tool.reach is not Reach.SKIPPED or tool.name in learning.chosen]
        self._remarks = remark_lines(replace(report, tools=chosen), learning.server.tap.masker)
        self._remarks += [line for warning in report.warnings for line in problem_lines(warning)]
        if any(tool.hint for tool in chosen):
            self._remarks += [[], [Styled("A hint's flags belong to the command 'workbench learn'.", "dim")]]
        untested = sum(tool.reach not in (Reach.TESTED, Reach.COVERED) for tool in chosen)
        counts = {"untested tool": untested, "bug": len(report.findings) + len(report.contradictions)}
        self._found = ", ".join(plural(count, noun) for noun, count in counts.items() if count) or "Remarks"

    def body(self) -> Iterable[Widget]:
        return self._status, self._rows, self._reader, buttons(*["Save"] * bool(self._tests), "Discard")

    def on_mount(self) -> None:
        self._fit(len(self._tests) + bool(self._remarks), self.app.size.height * 2 // 3 + 1)
        self._tell()
        self.on_rows_moved()

    def _tell(self) -> None:
        struck = f" · {len(self._learning.struck)} struck out" * bool(self._learning.struck)
        self._status.update(text(*summary_line(self._learning.report), (struck, "dim")))
        self._is_leaving = False
        self._rows.refresh()

    def _draw(self, index: int, width: int) -> Text:
        if index == len(self._tests):
            return text((f" !  {self._found}", "yellow"))
        name = self._tests[index].name
        is_ticked = name not in self._learning.struck
        return text(_box(is_ticked), (one_line(name), "" if is_ticked else "dim"))

    def on_rows_moved(self) -> None:
        if self._rows.cursor < len(self._tests):
            written = to_yaml({"steps": self._tests[self._rows.cursor].data["steps"]})
            self._reader.show(lambda width: hard_wrapped(textwrap.dedent(written.partition("\n")[2]), width), "yaml")
        else:
            self._reader.say(self._remarks)

    def action_tick(self) -> None:
        if self._rows.cursor < len(self._tests):
            self._learning.struck ^= {self._tests[self._rows.cursor].name}
            self._tell()

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        if event.x < len("[x] "):
            self.action_tick()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.name == "Save":
            self.action_save()
        else:
            self.answer(None)

    def action_save(self) -> None:
        if self._learning.kept or not self._tests:
            self.answer(bool(self._tests))
        else:
            self._status.update(text(("No test is ticked, so there is nothing to save.", "yellow")))

    def action_leave(self) -> None:
        """Minutes of work are not lost to one key, which may have been meant for the search."""
        if self._is_leaving or not self._learning.kept:
            self.answer(None)
        self._is_leaving = True
        self._status.update(text(("Esc again discards these tests. Enter saves them.", "yellow")))
