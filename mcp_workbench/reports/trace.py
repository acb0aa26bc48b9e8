"""Frames as `--trace` prints them."""

from mcp_workbench.client.tap import Frame
from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.jsonvalue import to_json
from mcp_workbench.core.secrets import Masker

FRAME_MARKS = {
    "sent": Styled("→", "cyan"),
    "received": Styled("←", "green"),
    "stderr": Styled("stderr", "yellow"),
    "stdout": Styled("stray stdout", "red"),
    "warning": Styled("warning", "red"),
    "note": Styled("·", "dim"),
}


def masked_frame_text(frame: Frame, masker: Masker) -> str:
    """As it was on the wire, unless that hides a secret behind escapes that only parsing undoes."""
    text = masker.text(frame.text)
    if frame.message is not None and "\\" in text:
        masked = masker.value(frame.message)
        if masked != frame.message:
            return masker.text(to_json(masked, compact=True))
    return text


def frame_line(frame: Frame, masker: Masker, server: str = "default") -> Line:
    return [
        Styled("" if server == "default" else f"{server} ", "dim"),
        FRAME_MARKS[frame.kind],
        Styled(" " + masked_frame_text(frame, masker).replace("\n", " ")),
        Styled(f"  {format_duration(frame.latency)}" if frame.latency else "", "dim"),
        *(Styled(f"\n  warning: {masker.text(violation.message)}", "red") for violation in frame.violations),
    ]
