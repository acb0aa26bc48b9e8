"""What stands under the form: the step's result, the YAML as it will be saved, and the variables in reach."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.message import Message

from mcp_workbench.collection.document import Document
from mcp_workbench.core.drawing.problems import code_mark, hint_lines
from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.jsonvalue import KeyPath, format_path
from mcp_workbench.core.secrets import mask_source_line, masked_problem
from mcp_workbench.core.text import safe
from mcp_workbench.engine.results import Cause, Status, StepResult
from mcp_workbench.reports import details
from mcp_workbench.schema.form import OMITTED
from mcp_workbench.tui.borders import ButtonPane
from mcp_workbench.tui.panes.result import VIEWS, ResultPane
from mcp_workbench.tui.widgets.rows import Reader
from mcp_workbench.tui.widgets.text import highlighted, left_and_right, text
from mcp_workbench.workspace.editing.step_call import StepCall
from mcp_workbench.workspace.editing.surroundings import Surroundings, summary

_MAX_PROBLEMS = 20
_HANG = 4


class LowerPane(ButtonPane):
    """One of the panes that share the place under the form. On a wide screen they all show."""

    NAME: ClassVar[str]
    reveal: Callable[[], None]

    def enter(self) -> None:
        self.reveal()
        super().enter()

    def set_title(self, title: str, subtitle: Text | None = None) -> None:
        """The title is the row of tabs."""
        self.set_bottom([(subtitle or text(), None)])


class StepResultPane(LowerPane, ResultPane):
    """Explore's result pane, whose checks and captures go straight into the step."""

    NAME = "Result"

    class Pinned(Message):
        pass

    def on_mount(self) -> None:
        self._header.display = False

    def wait(self) -> None:
        """The header takes a line only while it has progress to show."""
        super().wait()
        self._header.display = True

    def stop_waiting(self) -> None:
        super().stop_waiting()
        self._header.display = False

    def _show_subtitle(self) -> None:
        is_answered = self.step is not None and self.step.reply.received
        match = f"match {self._match + 1:,} of {len(self._matches):,} " * bool(self._matches)
        views = [(text((view, "bold blue" * (view == self.view))), partial(self.set_view, view)) for view in VIEWS]
        self.set_bottom([(text(match), None), *views] if is_answered else [])

    def _remark(self, path: KeyPath) -> str:
        call, written = self.call, format_path(path, self.values.root_name)
        if not isinstance(call, StepCall):
            return ""
        marks = [{True: "✓ check", False: "✗ check"}[call.verdicts[written]]] if written in call.verdicts else []
        return " ".join([*marks, *(f"→ {{{{{name}}}}}" for name, place in call.captures.items() if place == written)])

    def clear(self, notice: str) -> None:
        self.call, self._attachments = None, []
        self.notes.display = False
        self.set_view("Tree")
        self.values.show(0, empty=notice)

    def show_step(self, call: StepCall) -> None:
        """The same answer keeps its folds and its cursor."""
        if self.step is call.result:
            self.call = call
            self.values.refresh()
            self._show_subtitle()
        else:
            self.show(call)

    def _note_lines(self, step: StepResult) -> list[Line]:
        if step.status is Status.SKIPPED:
            return details.message_lines(f"skipped: {step.message}", "yellow")
        if step.cause is Cause.CHECK:  # The form shows that.
            return [line for warning in step.warnings for line in details.warning_lines(warning)]
        return super()._note_lines(step)

    def _pinned(self, message: str) -> None:
        super()._pinned(message)
        self.post_message(self.Pinned())

    def _taken_names(self) -> set[str]:
        return self.call.taken_names if isinstance(self.call, StepCall) else set()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_no_call = self.step is not None and self.step.type not in ("tool", "prompt", "resource")
        return not (action == "copy_command" and is_no_call) and super().check_action(action, parameters)


class YamlPane(LowerPane):
    """The pane with the YAML as it will be saved, and the file's problems."""

    NAME = "YAML"

    def __init__(self) -> None:
        super().__init__()
        self.yaml = Reader("yaml")
        self.problems = Reader("problems", fits_content=True)

    def compose(self) -> ComposeResult:
        yield from (self.yaml, self.problems)

    def show(self, document: Document | None, address: KeyPath) -> None:
        problems = self._problem_lines(document) if document else []
        self.problems.display = bool(problems)
        self.problems.say(problems)
        self.set_title("", text(document.name if document else ""))
        if document is None:
            self.yaml.say([])
            return
        lines = safe(document.text).removesuffix("\n").split("\n")
        selected = document.layout.lines_of(address) if address and document.data else range(0)
        self.yaml.show(lambda width: self._lay_out(lines, selected, width), keep_place=bool(address))

    def _problem_lines(self, document: Document) -> list[Line]:
        lines: list[Line] = []
        for problem in self.workspace.problems_of(document)[:_MAX_PROBLEMS]:
            problem = masked_problem(problem, self.workspace.masker)
            at, is_error = problem.position, problem.severity == "error"
            place = "" if at is None else f"line {at.line}: " if at.file == document.name else f"{at}: "
            mark = Styled("✗ ", "red") if is_error else Styled("! ", "yellow")
            lines += [
                [mark, Styled(place, "bold"), Styled(problem.message), *code_mark(problem)],
                *hint_lines(problem.hint, "  "),
            ]
        return lines

    def _lay_out(self, lines: list[str], selected: range, width: int) -> Sequence[Text]:
        digits = len(str(len(lines)))
        size = max(width - digits - 1, 4 * _HANG)
        places = [(number, *piece) for number, line in enumerate(lines) for piece in _pieces(line, size)]
        marked = [index for index, (number, *_) in enumerate(places) if number in selected]
        self.yaml.mark(range(marked[0], marked[-1] + 1) if marked else range(0))
        drawn: dict[int, Text] = {}

        def draw(index: int) -> Text:
            number, at, end = places[index]
            if number not in drawn:
                drawn[number] = highlighted(mask_source_line(lines[number][:5000]), "yaml")
            margin = (("" if at else str(number + 1)).rjust(digits) + " ", "dim")
            return text(margin, " " * _hang(lines[number], size) * bool(at), drawn[number][at:end])

        return _Drawn(len(places), draw)


def _hang(line: str, size: int) -> int:
    return min(len(line) - len(line.lstrip()) + _HANG, size // 3)


def _pieces(line: str, size: int) -> Iterator[tuple[int, int]]:
    """Where a long line is broken: after a space, if there is one."""
    at, room = 0, size
    while len(line) - at > room:
        end = line.rfind(" ", at + room // 2, at + room) + 1 or at + room
        yield at, end
        at, room = end, size - _hang(line, size)
    yield at, len(line)


class _Drawn(Sequence[Text]):
    """Lines that are made when they are looked at."""

    def __init__(self, count: int, draw: Callable[[int], Text]) -> None:
        self._count, self._draw = count, draw

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Text:  # type: ignore[override]
        return self._draw(index)


class VariablesPane(LowerPane):
    """The pane with the variables that the selected step can use."""

    NAME = "Variables"

    def __init__(self) -> None:
        super().__init__()
        self.reader = Reader()

    def compose(self) -> ComposeResult:
        yield self.reader

    def show(self, around: Surroundings | None) -> None:
        variables, masker = around.variables if around else [], self.workspace.masker
        names = min(max((len(variable.name) for variable in variables), default=0), 24)

        def lay_out(width: int) -> list[Text]:
            return [
                left_and_right(
                    text(
                        (name.ljust(names) + "  ", "blue"),
                        ("not set yet", "dim") if value is OMITTED else (summary(masker.value(value), 200), "green"),
                    ),
                    text((masker.text(source)[: width // 3], "dim")),
                    width,
                )
                for name, value, source in variables
            ]

        if variables:
            self.reader.show(lay_out)
        else:
            self.reader.say([text(("No variables here. Add them on the file's row, or capture one with v.", "dim"))])
