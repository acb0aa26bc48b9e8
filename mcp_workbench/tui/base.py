"""What every pane can count on from the app, without importing it."""

import asyncio
import contextlib
import functools
import gc
import subprocess
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from rich.text import Text
from textual import events
from textual.app import App, SuspendNotSupported
from textual.dom import DOMNode
from textual.screen import Screen
from textual.widget import Widget

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.text import clip, one_line, safe
from mcp_workbench.tui.job_control import handle_job_control
from mcp_workbench.tui.typeahead import Typeahead
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace.external_editor import editor_command
from mcp_workbench.workspace.workspace import Workspace

Answer = TypeVar("Answer")
Node = TypeVar("Node", bound=DOMNode)
Arguments = ParamSpec("Arguments")

_COLLECTING_SECONDS = 30


class BaseApp(App[None]):
    """The part of the app that panes may use: the workspace, notices, dialogs and the clipboard."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.faults: list[Exception] = []
        """Our own, which are reported again on leaving."""
        self.typeahead = Typeahead(self, super().on_event)

    def on_mount(self) -> None:
        handle_job_control(self)
        self.run_worker(self.typeahead.run())
        self.set_interval(_COLLECTING_SECONDS, self._collect_garbage)

    def _collect_garbage(self) -> None:
        if self.typeahead.idle_seconds > 1:
            gc.collect()

    async def on_event(self, event: events.Event) -> None:
        is_pointing = isinstance(event, events.MouseEvent) and self.typeahead.is_behind
        if (is_pointing or isinstance(event, events.Key | events.Paste)) and not event.is_forwarded:
            self.typeahead.waiting.put_nowait(event)
        else:
            await super().on_event(event)

    def let_keys_through(self) -> None:
        """For an action that is about to wait on something other than the screen."""
        self.typeahead.busy.clear()

    def show_notice(self, message: str, *, is_error: bool = False) -> None:
        shown = safe(clip(self.workspace.masker.text(message), 600))
        self.clear_notifications()  # A stack of them would cover the pane that they are about.
        self.notify(shown, severity="error" if is_error else "information", timeout=8 if is_error else 3, markup=False)

    def show_error(self, error: WorkbenchError) -> None:
        self.show_notice("\n".join(filter(None, (str(error.problems[0]), error.hint))), is_error=True)

    def attempt(self, work: Coroutine[Any, Any, object], *, holds_keys: bool = False) -> None:
        """Run in the background. What the user can mend is said, and ends nothing."""

        async def guarded() -> None:
            try:
                await work
            except WorkbenchError as error:
                self.show_error(error)
            except Exception as error:  # Whatever a server sent, it is not worth the user's unsaved work.
                self.faults.append(error)
                self.show_notice(
                    f"unexpected {type(error).__name__}: {error}\nThis is a fault in MCP Workbench.", is_error=True
                )
            finally:
                self.typeahead.busy -= {work, asyncio.current_task()}

        if holds_keys:
            self.typeahead.busy.add(work)
        self.run_worker(guarded())

    async def ask(self, dialog: Screen[Answer]) -> Answer | None:
        """If the asker is cancelled, the dialog goes away."""
        answer: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()
        asker = asyncio.current_task()

        def resume(value: Answer | None) -> None:
            if not answer.done():
                self.typeahead.busy.add(asker)
                answer.set_result(value)

        self.push_screen(dialog, resume)
        self.let_keys_through()
        try:
            return await answer
        except asyncio.CancelledError:
            while self.is_running and dialog in self.screen_stack:
                self.pop_screen()
            raise

    def copy(self, content: str, what: str) -> None:
        self.copy_to_clipboard(safe(content))
        self.show_notice(f"Copied {what}")

    def edit_externally(self, path: Path, line: int = 1) -> None:
        try:
            command = editor_command(path, line)
            with contextlib.ExitStack() as stack:
                with contextlib.suppress(SuspendNotSupported):
                    stack.enter_context(self.suspend())
                failure = _run(command)
        except ValueError as error:
            failure = str(error)
        if failure:
            raise WorkbenchError(f"cannot start the editor: {failure}", "Set the environment variable EDITOR.")


def _run(argv: list[str]) -> str | None:
    """An exception must not cross `suspend`, or the screen would not come back."""
    try:
        subprocess.run(argv, check=False)
    except OSError as error:
        return f"{argv[0]}: {error.strerror}"
    return None


def shell(node: DOMNode) -> BaseApp:
    assert isinstance(node.app, BaseApp)
    return node.app


def in_background(
    method: Callable[Concatenate[Node, Arguments], Coroutine[Any, Any, object]],
) -> Callable[Concatenate[Node, Arguments], None]:
    """For actions that wait on a dialog or a server, and would otherwise block their widget."""

    def start(node: Node, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        shell(node).attempt(method(node, *args, **kwargs), holds_keys=True)

    return functools.update_wrapper(start, method)


class Area(Widget):
    """A part of the screen that can reach the workspace: the base of every view and pane."""

    @property
    def workspace(self) -> Workspace:
        return shell(self).workspace

    def masked(self, words: str) -> str:
        return self.workspace.masker.text(words)


class Pane(Area):
    """A titled box that can be zoomed."""

    def set_title(self, title: str, subtitle: Text | None = None) -> None:
        self.border_title = text(one_line(self.masked(title), 80))
        self.border_subtitle = subtitle or text()

    def enter(self) -> None:
        """Put the focus where work in this pane starts."""
        usable = (
            widget
            for widget in self.query("*")
            if widget.focusable and all(node.display for node in widget.ancestors_with_self)
        )
        if first := next(usable, None):
            first.focus()
