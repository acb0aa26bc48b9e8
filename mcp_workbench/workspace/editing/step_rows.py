"""The Captures and Flow tabs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from mcp_workbench.authoring.editing_checks import as_path
from mcp_workbench.authoring.naming import variable_name
from mcp_workbench.authoring.typed_values import problems_as
from mcp_workbench.collection.format.check_keys import CAPTURE
from mcp_workbench.collection.format.shapes import Key, Record
from mcp_workbench.collection.format.step_keys import RETRY, STEP, VARIABLE_NAME
from mcp_workbench.collection.format.suite_keys import TEST
from mcp_workbench.collection.templates import parse_keys
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, as_text
from mcp_workbench.engine.results import Status
from mcp_workbench.schema.form import OMITTED
from mcp_workbench.workspace.editing.cells import Cell, Command, Proposal, Row, label
from mcp_workbench.workspace.editing.check_rows import key_cell
from mcp_workbench.workspace.editing.draft import Draft
from mcp_workbench.workspace.editing.surroundings import Surroundings, summary

_CAPTURE_KEYS = {
    name: key for name, key in (CAPTURE.mapping.keys if isinstance(CAPTURE.mapping, Record) else {}).items()
    if name != "path"
}  # fmt: skip
FLOW_KEYS = ("when", "loop", "retry", "timeout")
TEST_FLOW_KEYS = ("when", "loop", "deadline")
_FLOW_WIDTH = 13
_WORDS = {
    "when": ("Only if", "such as total > 0"),
    "loop": ("Repeat for", "a, b, c  or  {{list}}"),
    "until": ("Retry until", "such as output.state == 'done'"),
    "timeout": ("Timeout", "the file's default"),
    "deadline": ("Deadline", "none"),
}


def checked_name(typed: str, taken: Sequence[str]) -> str:
    """The name of a variable. Raises if it cannot be one."""
    name = typed.strip()
    for problem in problems_as(VARIABLE_NAME, "a variable's name", name):
        raise WorkbenchError(problem.message, problem.hint)
    if name in taken:
        raise WorkbenchError(f"'{name}' is here already", "Choose another name.")
    return name


def renamed(mapping: JsonObject, old: str, new: str) -> JsonObject:
    return {new if key == old else key: value for key, value in mapping.items()}


def set_or_left_out(mapping: Json, name: str, value: Json) -> JsonObject:
    return {key: item for key, item in {**as_object(mapping), name: value}.items() if item is not OMITTED}


class CaptureRows:
    """The rows of a step's `capture`: a path, the variable that it sets, and the value that it last had."""

    def __init__(self, draft: Draft, around: Surroundings, paths: Callable[[], Sequence[Proposal]]) -> None:
        self._draft, self._around, self._paths = draft, around, paths

    @property
    def captures(self) -> JsonObject:
        return as_object(self._draft.value.get("capture"))

    def rows(self) -> list[Row]:
        rows = [row for index, name in enumerate(self.captures) for row in self._rows(index, name)]
        for column in (0, 2):
            width = min(max((len(row.cells[column].text) for row in rows), default=0), 28)
            for cell in (row.cells[column] for row in rows if row.cells[column].width):
                cell.width = max(width, 8)
        adder = Cell(placeholder="+ capture", name="a new capture", write=self._add, proposals=self._paths)
        adder.is_live = False
        return [
            *rows,
            Row("add", [adder], about="Type a path, or press Enter to choose. Later steps can use its value."),
        ]

    def _rows(self, index: int, name: str) -> Iterator[Row]:
        written = self.captures[name]
        keys = written if isinstance(written, dict) else {"path": written}
        path = Cell(as_text(keys.get("path", "")), "blue", 1, "text", f"the capture of {name}", proposals=self._paths)
        path.is_path = True
        path.write = lambda typed: self._set(name, "path", as_path(typed) or OMITTED)
        variable = Cell(name, "cyan", 1, name="a capture's name", write=partial(self._rename, name), is_live=False)
        remove = partial(self._put, name, OMITTED)
        commands = [Command("remove the capture", "^Del", remove)] + [
            Command(other, key.description, partial(self._draft.reveal, (index, other)))
            for other, key in _CAPTURE_KEYS.items()
        ]
        row = Row(index, [path, label("→", 1, "dim"), variable], 0, f"Later steps can use {{{{{name}}}}}.")
        row.add, row.remove, row.commands = partial(self._draft.reveal, "add"), remove, commands.copy
        self._show_value(row, name)
        yield row
        for other, key in _CAPTURE_KEYS.items():
            if other in keys or (index, other) in self._draft.revealed:
                write = partial(self._set, name, other)
                cells = [
                    label(f"  {other}", 1, "dim"),
                    label("", 1),
                    key_cell(key, other, keys.get(other, OMITTED), write),
                ]
                yield Row((index, other), cells, about=key.description, remove=partial(write, OMITTED))

    def _show_value(self, row: Row, name: str) -> None:
        try:
            judgement = self._around.judge(capture={name: self.captures[name]})
        except WorkbenchError as error:
            row.error = error.problems[0].message
            return
        if judgement and judgement.missed:
            row.status, row.verdict = Status.ERROR, judgement.missed[0]
            row.cells.append(Cell("no match", "red"))
        elif judgement:
            row.status = Status.PASSED
            row.cells.append(Cell(summary(judgement.captures[name]), "dim"))

    def _put(self, name: str, capture: Json) -> None:
        self._draft.update({"capture": set_or_left_out(self.captures, name, capture) or OMITTED})

    def _set(self, name: str, key: str, value: Json) -> None:
        written = self.captures[name]
        keys = set_or_left_out(written if isinstance(written, dict) else {"path": written}, key, value)
        self._put(name, keys if keys.keys() - {"path"} else keys.get("path", "text"))

    def _rename(self, old: str, typed: str) -> None:
        name = checked_name(typed, [other for other in self.captures if other != old])
        self._draft.update({"capture": renamed(self.captures, old, name)})

    def _add(self, typed: str) -> None:
        if path := as_path(typed):
            taken = {*self.captures, *(variable.name for variable in self._around.variables)}
            keys = parse_keys("." + path if path[0] != "$" else path)
            self._put(variable_name(as_text(self._draft.value.get("tool", "")), keys, taken), path)
            self._draft.wanted = len(self.captures) - 1, 2


def _flow_row(name: str, key: Key, value: Json, write: Callable[[Json], object]) -> Row:
    title, placeholder = _WORDS.get(name, (f"  {name}", key.description.partition("Default: ")[2].rstrip(".")))
    cells = [label(title, _FLOW_WIDTH, "dim" * (value is OMITTED)), key_cell(key, name, value, write, placeholder)]
    cells[1].takes_templates = name == "loop"
    problems = [] if value is OMITTED else problems_as(key.shape, f"'{name}'", value)
    error = " ".join(filter(None, (f"{problems[0].message}.", problems[0].hint))) if problems else ""
    return Row(name, cells, about=key.description, error=error, remove=partial(write, OMITTED))


def flow_rows(draft: Draft, allowed: Sequence[str], words: Callable[[bool], Sequence[Proposal]]) -> list[Row]:
    """When a step or a test runs, and how often. What does not go with its action says so.

    `words` are those of an expression, with or without the step's own answer.
    """
    is_test = draft.part.kind == "test"
    keys, rows = (TEST if is_test else STEP).keys, []

    def write(name: str, value: Json) -> None:
        draft.update({name: value})

    def write_retry(name: str, value: Json) -> None:
        write("retry", set_or_left_out(draft.value.get("retry"), name, value) or OMITTED)

    for name in TEST_FLOW_KEYS if is_test else FLOW_KEYS:
        if name not in allowed and name not in draft.value:
            title = _WORDS["until" if name == "retry" else name][0]
            rows.append(Row(name, [label(title, _FLOW_WIDTH, "dim"), Cell("not for this kind of step", "dim italic")]))
        elif name == "retry":
            retry = as_object(draft.value.get("retry"))
            # The rarer keys of a retry would push Timeout off a small screen.
            shown = [key for key in RETRY.keys if key in ("retries", "delay") or key in retry or key in draft.revealed]
            more = [Command(key, RETRY.keys[key].description, partial(draft.reveal, key)) for key in RETRY.keys]
            for key in dict.fromkeys(["until", *shown]):
                rows.append(_flow_row(key, RETRY.keys[key], retry.get(key, OMITTED), partial(write_retry, key)))
                rows[-1].commands = more.copy
        else:
            rows.append(_flow_row(name, keys[name], draft.value.get(name, OMITTED), partial(write, name)))
    for row in rows:
        if row.key in ("when", "until"):
            row.cells[1].words = partial(words, row.key == "until")
    return rows
