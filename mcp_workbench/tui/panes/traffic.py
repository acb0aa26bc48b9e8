"""The traffic drawer: every frame, and what servers write beside the protocol."""

import time
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from mcp_workbench.client.tap import Frame
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.jsonvalue import as_object, as_text, to_json
from mcp_workbench.core.text import one_line, plural
from mcp_workbench.reports.trace import FRAME_MARKS, masked_frame_text
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import Pane, shell
from mcp_workbench.tui.dialogs.basic import TextDialog
from mcp_workbench.tui.widgets.rows import Rows
from mcp_workbench.tui.widgets.text import hard_wrapped, left_and_right, padded, shortened, text, wrapped

_SUMMARISED = 20_000


class TrafficPane(Pane):
    """The drawer that lists every frame to and from a server."""

    SCOPE = "traffic"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    def __init__(self) -> None:
        super().__init__()
        self.rows = Rows(self._draw)
        self.frames: list[tuple[str, Frame]] = []
        self._seen = -1

    def compose(self) -> ComposeResult:
        yield self.rows

    def on_mount(self) -> None:
        self.set_interval(0.2, self.catch_up)

    def catch_up(self) -> None:
        """On a timer, so that a flood of frames costs no more than a trickle."""
        if not self.has_class("hidden") and self._seen != self.workspace.frames_seen:
            was_at_end = self.rows.cursor >= len(self.frames) - 1
            self._seen, self.frames = self.workspace.frames_seen, list(self.workspace.traffic)
            self.rows.show(
                len(self.frames),
                len(self.frames) if was_at_end else None,
                "Nothing yet. Enter on a server connects to it; ^G hides this.",
            )
            self.set_title("Traffic", text(plural(len(self.frames), "line")))

    def _draw(self, index: int, width: int) -> Text:
        server, frame = self.frames[index]
        message, masker = frame.message, self.workspace.masker
        head = text(
            (time.strftime("%H:%M:%S ", time.localtime(frame.time)), "dim"),
            (padded(shortened(server, (), 10), 11), "dim"),
            FRAME_MARKS[frame.kind],
            " ",
        )
        if frame.violations and message is not None:
            broken = text(("✗ " + one_line(masker.text(frame.violations[0].message), 400), "yellow"))
            return text(head, (f"{one_line(frame.method)} " if frame.method else "", "bold"), broken)
        if message is None or len(frame.text) > _SUMMARISED:
            body = text((f"{frame.method} " if frame.method else "", "bold"), one_line(masker.text(frame.text), 400))
        elif frame.method == "notifications/message":
            log = as_object(masker.value(message.get("params")))
            body = text(
                (f"log {one_line(as_text(log.get('level')))} ", "yellow"), one_line(as_text(log.get("data")), 400)
            )
        else:
            content = as_object(message.get("error") or message.get("result") or message.get("params"))
            shown = masker.value({key: value for key, value in content.items() if key != "_meta"})
            method = (one_line(frame.method or "reply"), "bold red" if message.get("error") else "bold")
            body = text(
                method,
                " error " if message.get("error") else " ",
                (one_line(to_json(shown), 400) if shown else "", "dim"),
            )
        return left_and_right(
            text(head, body), text((format_duration(frame.latency) if frame.latency else "", "cyan")), width
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self.frames)

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        if event.times > 1:
            self.action_open()

    def action_open(self) -> None:
        server, frame = self.frames[self.rows.cursor]
        masker = self.workspace.masker
        whole = to_json(masker.value(frame.message), indent=2) if frame.message else masker.text(frame.text)
        title = f"{server}: {frame.kind} {frame.method or ''}"
        violations = [text(("✗ " + masker.text(violation.message), "yellow")) for violation in frame.violations]

        def lay_out(width: int) -> list[Text | str]:
            return [*wrapped(violations, width), *hard_wrapped(whole, width)]

        self.app.push_screen(TextDialog(title, lay_out, "json" if frame.message else None))

    def action_copy(self) -> None:
        shell(self).copy(masked_frame_text(self.frames[self.rows.cursor][1], self.workspace.masker), "the frame")

    def action_clear(self) -> None:
        self.workspace.traffic.clear()
        self._seen = -1
        self.catch_up()
