"""The result pane: an answer as a tree, as text and raw, and what can be pinned on it."""

import asyncio
import time
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from mcp_workbench.authoring.drafting.pins import check_for
from mcp_workbench.authoring.naming import unique_name, variable_name
from mcp_workbench.core.drawing.problems import hint_lines, quoted_lines
from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import write_atomically
from mcp_workbench.core.jsonvalue import JsonObject, KeyPath, as_text, estimate_tokens, format_path, parse_json, to_json
from mcp_workbench.core.secrets import is_credential_name
from mcp_workbench.core.text import clip, format_size, one_line, plural
from mcp_workbench.engine.analysis import parse_path
from mcp_workbench.engine.results import Cause, StepResult
from mcp_workbench.reports import details
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import Pane, in_background, shell
from mcp_workbench.tui.dialogs.basic import ChoiceDialog, InputDialog
from mcp_workbench.tui.panes.messages import StatusChanged
from mcp_workbench.tui.saving import ask_for_path
from mcp_workbench.tui.widgets.content import content_lines, prose_lines
from mcp_workbench.tui.widgets.rows import Reader
from mcp_workbench.tui.widgets.strips import Bar, Part, tab
from mcp_workbench.tui.widgets.text import bar, hard_wrapped, text
from mcp_workbench.tui.widgets.value_tree import ValueTree, matching_paths
from mcp_workbench.workspace.attachments import Attachment, attachments_in, open_with_system
from mcp_workbench.workspace.explored_calls import ExploredCall
from mcp_workbench.workspace.previews import ContentBlock, content_blocks
from mcp_workbench.yamlio.writer import flow

VIEWS = ("Tree", "Text", "Raw")

_SLOW_SIZE = 100_000


class ResultPane(Pane):
    """The pane that shows an answer, and on which checks and captures are pinned."""

    SCOPE = "result"
    BINDINGS: ClassVar[list[BindingType]] = [*bindings(SCOPE), Binding("escape", "end_search", show=False)]

    def __init__(self) -> None:
        super().__init__()
        self.call: ExploredCall | None = None
        self.view = VIEWS[0]
        self.values = ValueTree(self._remark)
        self.reader = Reader("document")
        self.notes = Reader("notes", fits_content=True)
        self.notes.can_focus = False
        self._header = Bar(self._header_parts)
        self._search = Input(placeholder="Search; Enter finds, n finds the next", compact=True)
        self._matches: list[KeyPath] | list[int] = []
        self._match = -1
        self._waiting_since: float | None = None
        self._progress: JsonObject = {}
        self._bytes = self._tokens = 0
        self._attachments: list[Attachment] = []
        self._blocks: list[ContentBlock] = []

    def compose(self) -> ComposeResult:
        yield from (self._header, self.notes, self.values, self.reader, self._search)

    def on_mount(self) -> None:
        self._search.display = self.notes.display = self.reader.display = False
        self.values.show(0, empty="^R sends the form. Its answer shows here.")
        self.set_title("Result")
        self._ticker = self.set_interval(0.1, self._header.refresh, pause=True)

    @property
    def step(self) -> StepResult | None:
        return self.call.result if self.call else None

    def wait(self) -> None:
        self._waiting_since, self._progress = time.monotonic(), {}
        self._ticker.resume()
        self.add_class("stale")

    def progress(self, report: JsonObject) -> None:
        self._progress = report

    def stop_waiting(self) -> None:
        self._waiting_since = None
        self._ticker.pause()
        self.remove_class("stale")
        self._header.refresh()

    def show(self, call: ExploredCall) -> None:
        self.call, step = call, call.result
        assert step is not None
        answer = step.reply.error or step.reply.result
        self._tokens, self._bytes = estimate_tokens(answer), len(to_json(answer, compact=True).encode())
        self._attachments = attachments_in(call.values.get("result"))
        self._blocks = content_blocks(step.reply.result)
        notes = self._note_lines(step)
        self.notes.display = bool(notes)
        self.notes.say(notes)
        self.set_class(not step.reply.received, "unanswered")
        is_prose = (
            isinstance(step.reply.output, str) and bool(step.reply.text or self._is_mixed) and step.reply.error is None
        )
        self.set_view("Text" if is_prose else "Raw" if step.reply.output == "" else "Tree")

    def _note_lines(self, step: StepResult) -> list[Line]:
        lines: list[Line] = []
        if step.went_wrong and not (self.call and self.call.values.get("is_error")):
            lines = [
                *details.message_lines("cancelled" if step.cause is Cause.INTERRUPTED else step.message or "", "red"),
                *hint_lines(step.hint),
            ]
        lines += quoted_lines("stderr", step.activity.stderr[-8:]) if step.went_wrong else []
        lines += [line for warning in step.warnings for line in details.warning_lines(warning)]
        labels = [] if isinstance(step.reply.output, str) else [block.label for block in self._blocks if block.label]
        return lines + [[Styled(one_line(label), "cyan"), Styled(" under Text", "dim")] for label in labels[:4]]

    def set_view(self, view: str) -> None:
        step, had_focus = self.step, self.has_focus_within
        self.view, self._matches, self.values.needle = view, [], ""
        self.values.display, self.reader.display = view != "Text", view == "Text"
        if step is None or not step.reply.received:
            self.values.show(0, empty="" if step else None)
            self.reader.say([])
        elif view == "Text":
            is_data = not (isinstance(step.reply.output, str) or self._is_mixed)
            self.reader.show(
                lambda width: self._text_lines(step, width),
                "json" if is_data else None,
                is_slow=self._bytes > _SLOW_SIZE,
            )
        elif step.reply.error is not None:
            self.values.load(step.reply.error, "error")
        else:
            self.values.load(*((step.reply.result, "result") if view == "Raw" else (step.reply.output, "$")))
        if had_focus:
            self.enter()
        self._header.refresh()
        self._show_subtitle()
        self.post_message(StatusChanged())

    def enter(self) -> None:
        (self.reader if self.view == "Text" else self.values).focus()

    def _text_lines(self, step: StepResult, width: int) -> Sequence[Text | str]:
        if self._is_mixed:
            background = self.background_colors[1].rgb
            return content_lines(self._blocks, width, max(self.size.height - 3, 6), background)
        if not isinstance(step.reply.output, str):
            return hard_wrapped(to_json(step.reply.output, indent=2), width)
        return prose_lines(step.reply.text, width)

    @property
    def _is_mixed(self) -> bool:
        """There is more in it than text."""
        return any(block.label for block in self._blocks)

    def _header_parts(self, width: int) -> tuple[Sequence[Part], Sequence[Part]]:
        step = self.step
        if self._waiting_since is not None:
            fraction = details.progress_fraction(self._progress)
            words = one_line(details.progress_text(self._progress)) if self._progress else "waiting"
            elapsed = text((f"{time.monotonic() - self._waiting_since:.1f}s", "dim"), ("  Esc cancels", "cyan"))
            return [
                (text(bar(fraction, width // 5), " ") if fraction is not None else text(("◌ ", "yellow")), None),
                (text(words), None),
            ], [(elapsed, None)]
        if step is None:
            return [], []
        figures = (
            [format_duration(step.timing.duration_ms / 1000), format_size(self._bytes), f"~{self._tokens:,} tokens"]
            if step.reply.received
            else []
        )
        verdict = text(
            details.MARKS[step.status], (" error" if step.went_wrong else " ok", details.MARKS[step.status].style)
        )
        tabs = [tab(view, view == self.view, lambda view=view: self.set_view(view)) for view in VIEWS]  # type: ignore[misc]
        return [(verdict, None), (text((" " + " · ".join(figures), "dim")), None)], tabs

    def _show_subtitle(self) -> None:
        call = self.call
        pins = (
            [
                plural(len(pinned), noun)
                for pinned, noun in ((call.checks, "check"), (call.captures, "capture"))
                if pinned
            ]
            if call
            else []
        )
        place = self._path() if self.view != "Text" and self.values.count else ""
        matches = f"match {self._match + 1:,} of {len(self._matches):,}" if self._matches else ""
        words = " · ".join(filter(None, (one_line(place, 40), matches, *pins)))
        self.set_title(f"Result of {call.name}" if call else "Result", text(words))

    def on_rows_moved(self) -> None:
        self._show_subtitle()

    def _path(self) -> str:
        return "text" if self.view == "Text" else format_path(self.values.current.path, self.values.root_name)

    def _remark(self, path: KeyPath) -> str:
        if self.call is None or not (self.call.checks or self.call.captures):
            return ""
        written = format_path(path, self.values.root_name)
        captures = [f"→ {{{{{name}}}}}" for name, place in self.call.captures.items() if place == written]
        checks = [
            f"expected {one_line(to_json(check['equals']), 30)}"
            if self.call.shows_a_bug and "equals" in check
            else "✓ check"
            for check in self.call.checks
            if check.get("path") == written
        ]
        return " ".join([*checks[:1], *captures])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "end_search":
            return self._search.display
        if action in ("save_attachment", "open_attachment"):
            return bool(self._attachments)
        return self.step is not None and (self.step.reply.received or action == "copy_command")

    def action_next_view(self) -> None:
        self.set_view(VIEWS[(VIEWS.index(self.view) + 1) % len(VIEWS)])

    def _pinned(self, message: str) -> None:
        self.values.refresh()
        self._show_subtitle()
        shell(self).show_notice(f"{message}. ^S saves it.")

    def action_pin_check(self) -> None:
        assert self.call is not None and self.step is not None
        check = (
            check_for((), self.step.reply.text, "text")
            if self.view == "Text"
            else check_for(*self.values.current, self.values.root_name)
        )
        if check in self.call.checks:
            self.call.checks.remove(check)
            self.call.dropped_checks.append(check)
            self._pinned("Dropped the check")
        else:
            self.call.checks.append(check)
            self._pinned(f"Check {one_line(flow(check)[1:-1], 100)}")

    @in_background
    async def action_expect(self) -> None:
        call = self.call
        assert call is not None and self.step is not None
        if call.values.get("is_error"):
            call.expect({"is_error": False})
            self._pinned("The test will fail until this call succeeds")
            return
        path, seen = self._path(), self.step.reply.text if self.view == "Text" else self.values.current.value
        is_text = isinstance(seen, str)
        typed = await shell(self).ask(InputDialog(f"{path} should be", clip(seen if is_text else to_json(seen), 500)))
        if typed is not None:
            try:
                wanted = typed if is_text else parse_json(typed)
            except ValueError:
                raise WorkbenchError(f"{typed} is not JSON", "Put text in double quotes.") from None
            call.expect({"path": path, "equals": wanted})
            self._pinned(f"The test will fail until {one_line(path, 60)} is {one_line(typed, 60)}")

    def _taken_names(self) -> set[str]:
        return set(self.workspace.captured())

    def action_pin_capture(self) -> None:
        assert self.call is not None
        call, path = self.call, self._path()
        try:
            value = parse_path(path).find(lambda root, keys: call.values[root])
        except WorkbenchError:
            raise WorkbenchError("this value cannot be captured: its key is a secret, or holds braces") from None
        if name := next((name for name, place in call.captures.items() if place == path), None):
            self._rename_capture(call, name)
            return
        name = variable_name(
            call.name, ("text",) if self.view == "Text" else self.values.current.path, self._taken_names()
        )
        call.captures[name] = path
        if is_credential_name(name):
            self.workspace.masker.add(value)
        self._pinned(f"Captured as {{{{{name}}}}}; v again renames it")

    @in_background
    async def _rename_capture(self, call: ExploredCall, name: str) -> None:
        if (typed := await shell(self).ask(InputDialog("The variable's name", name))) and typed != name:
            renamed = unique_name(typed, self._taken_names())
            call.captures[renamed] = call.captures.pop(name)
            self._pinned(f"Captured as {{{{{renamed}}}}}")

    def action_copy_value(self) -> None:
        assert self.step is not None
        value = self.step.reply.text if self.view == "Text" else self.values.current.value
        shell(self).copy(to_json(value, indent=2) if isinstance(value, dict | list) else as_text(value), "the value")

    def action_copy_path(self) -> None:
        shell(self).copy(self._path(), self._path())

    def action_copy_command(self) -> None:
        assert self.call is not None
        shell(self).copy(self.call.command_line(), "the command")

    def action_search(self) -> None:
        self._search.display = True
        self._search.focus()

    def action_end_search(self) -> None:
        self.enter()
        self._search.display = False

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        self.action_end_search()
        needle = event.value.lower()
        if self.view == "Text":
            lines = self.reader.lines
            self._matches = [index for index, line in enumerate(lines) if needle in str(line).lower()] if needle else []
        else:
            searched = self.values.entries[0].value
            found = await asyncio.to_thread(matching_paths, searched, needle) if needle else []
            if searched is not self.values.entries[0].value:  # Another result has come meanwhile.
                return
            self._matches = found
        self.values.needle, self._match = needle, -1
        if needle and not self._matches:
            shell(self).show_notice(f"'{event.value}' is not in the result")
        self.action_find_next()

    def action_find_next(self) -> None:
        if self._matches:
            self._match = (self._match + 1) % len(self._matches)
            match = self._matches[self._match]
            self.reader.mark(range(match, match + 1)) if isinstance(match, int) else self.values.reveal(match)
        self._show_subtitle()

    async def _attachment(self) -> Attachment | None:
        options = [(item.mime_type or "blob", format_size(len(item.encoded) * 3 // 4)) for item in self._attachments]
        index = await shell(self).ask(ChoiceDialog("Which one?", options)) if len(options) > 1 else 0
        return None if index is None else self._attachments[index]

    @in_background
    async def action_save_attachment(self) -> None:
        app = shell(self)
        attachment = await self._attachment()
        if attachment and (path := await ask_for_path(app, "Save as", f"result{attachment.suffix}")):
            write_atomically(path, attachment.content())
            app.show_notice(f"Saved {path}")

    @in_background
    async def action_open_attachment(self) -> None:
        if attachment := await self._attachment():
            shell(self).show_notice(f"Opened {open_with_system(attachment)}")
