"""The Checks tab: a row for each operator of each check, with its verdict."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from mcp_workbench.authoring.editing_checks import (
    MODIFIERS,
    accepted,
    as_path,
    holds_checks,
    new_check,
    operator_names,
    with_operator,
)
from mcp_workbench.authoring.typed_values import choices_of, spelled_as, typed_as
from mcp_workbench.collection.format.check_keys import CHECK, OPERATORS
from mcp_workbench.collection.format.shapes import Anything, Key
from mcp_workbench.collection.templates import escape, has_template
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, as_text, json_equal, to_json
from mcp_workbench.core.secrets import MASK
from mcp_workbench.engine.results import CheckResult, Status
from mcp_workbench.schema.form import OMITTED
from mcp_workbench.workspace.accepting_snapshots import accept_snapshot
from mcp_workbench.workspace.editing.cells import Cell, Command, Proposal, Request, Row, choices, label
from mcp_workbench.workspace.editing.draft import Draft
from mcp_workbench.workspace.editing.scores import listed
from mcp_workbench.workspace.editing.surroundings import Surroundings, paths_in, summary
from mcp_workbench.yamlio.editor import value_at, with_value

PATH, OPERATOR, VALUE = 1, 2, 3
_PATH_WIDTH = 28
_OPERATOR_WIDTH = 12
"""A longer one takes room from its own value only."""


def _places(checks: Json, at: KeyPath) -> list[KeyPath]:
    return [(*at, index) for index in range(len(checks))] if isinstance(checks, list) else [at] * (checks is not None)


def key_cell(key: Key, name: str, value: Json, write: Callable[[Json], object], placeholder: str = "") -> Cell:
    """For a key of the format. Erasing it writes `OMITTED`."""
    options = choices_of(key.shape)
    return Cell(
        "" if value is OMITTED else spelled_as(key.shape, value),
        placeholder=placeholder,
        name=f"'{name}'",
        write=lambda text: write(typed_as(key.shape, text) if text else OMITTED),
        proposals=choices(*options) if options else None,
        is_choice=bool(options),
        takes_templates=True,
    )


class CheckRows:
    """The rows of a step's `expect`. A check that is as it ran keeps the engine's verdict; others are judged again."""

    def __init__(
        self,
        draft: Draft,
        around: Surroundings,
        paths: Callable[[], Sequence[Proposal]],
        words: Callable[[], Sequence[Proposal]],
    ) -> None:
        self._draft, self._around, self._paths, self._words = draft, around, paths, words
        self._judged: dict[str, tuple[list[CheckResult], str]] = {}
        self._snapshots: list[CheckResult] = []
        outcome = around.outcome
        if outcome and outcome.is_own:
            self._snapshots = [check for check in outcome.result.checks if check.operator == "snapshot"]
            waiting = list(outcome.result.checks)
            for check in map(as_object, listed(outcome.written.get("expect"))):
                names = [name for name in check if name in OPERATORS][: 1 if check.get("not") else None]
                if names and [result.operator for result in waiting[: len(names)]] == names:
                    self._judged[to_json(check)], waiting = (waiting[: len(names)], ""), waiting[len(names) :]

    @property
    def checks(self) -> list[Json]:
        return listed(self._draft.value.get("expect"))

    @property
    def has_failure(self) -> bool:
        results = [result for check in self.checks for result in self._judge(check)[0]] if self._around.outcome else []
        return not all(result.passed for result in (*results, *self._snapshots))

    def verdicts(self) -> dict[str, bool]:
        """By path, whether all the checks on it hold."""
        found: dict[str, bool] = {}
        for check in self.checks:
            path, results = as_text(as_object(check).get("path", "")), self._judge(check)[0]
            found |= {path: found.get(path, True) and all(result.passed for result in results)} if results else {}
        return found

    def _judge(self, check: Json) -> tuple[list[CheckResult], str]:
        """Its results, or else why there are none."""
        if (key := to_json(check)) not in self._judged:
            try:
                judgement = self._around.judge([check])
            except WorkbenchError as error:
                self._judged[key] = (
                    [],
                    " ".join(filter(None, (f"{error.problems[0].message}.", error.problems[0].hint))),
                )
            else:
                results = judgement.checks if judgement else []
                is_unsure = any(MASK in to_json([result.expected, result.actual]) for result in results)
                # A variable that no run has set yet is no fault of the check.
                is_waiting = "{{" in key and any(result.status is Status.ERROR for result in results)
                self._judged[key] = [] if is_unsure or is_waiting else results, ""
        return self._judged[key]

    def rows(self) -> list[Row]:
        rows = [row for at in _places(self._draft.value.get("expect"), ("expect",)) for row in self._rows(at, 0, None)]
        paths = [row.cells[0].width + len(row.cells[PATH].text or row.cells[PATH].placeholder) for row in rows]
        operators = [size for row in rows if (size := len(row.cells[OPERATOR].text) + 2) <= _OPERATOR_WIDTH]
        for row in rows:
            row.cells[PATH].width = max(min(max(7, *paths), _PATH_WIDTH) - row.cells[0].width, 4)
            row.cells[OPERATOR].width = max(8, len(row.cells[OPERATOR].text) + 2, *operators)
        return [*rows, *map(self._snapshot_row, self._snapshots), self._adder()]

    def _rows(self, at: KeyPath, depth: int, outer: str | None) -> Iterator[Row]:
        """`outer` is the path of the list whose items it checks."""
        written = value_at(self._draft.value, at)
        check = as_object(written)
        results, error = ([], "") if depth else self._judge(written)
        names = [name for name in check if name in OPERATORS]
        for index, name in enumerate(names or [""]):
            result = next((result for result in results if result.operator == name), next(iter(results), None))
            row = self._row(at, check, name, outer)
            row.cells[0] = label("  " * depth, 2 * depth)
            if index:
                row.cells[PATH] = label("and", 1, "dim")
            row.error = error
            if result:
                self._show_verdict(row, at, name, result)
            yield row
            for inner in _places(check[name], (*at, name)) if holds_checks(name) else ():
                yield from self._rows(inner, depth + 1, check.get("path") or "$")
        for name in [name for name in check if name not in (*OPERATORS, "path", "not")] + [
            name for name in MODIFIERS if name not in check and (at, name) in self._draft.revealed
        ]:
            key, write = CHECK.keys.get(name, Key(Anything(), "")), partial(self._set, at, name)
            cells = [label("  " * depth, 2 * depth), label("", 1), label(name, 1, "dim")]
            cells.append(key_cell(key, name, check.get(name, OMITTED), write))
            yield Row((at, name), cells, VALUE, key.description, remove=partial(write, OMITTED))

    def _row(self, at: KeyPath, check: JsonObject, name: str, outer: str | None) -> Row:
        key = OPERATORS.get(name)
        path = Cell(as_text(check.get("path", "")), "blue", 1, "the item" if outer else "the answer", "a check's path")
        path.write = lambda text: self._set(at, "path", as_path(text) or OMITTED)
        path.is_path = True
        path.proposals = self._paths if outer is None else partial(self._paths_in_item, outer)
        operator = Cell("not " * (check.get("not") is True) + name, "magenta", 1, "operator", "a check's operator")
        operator.write, operator.is_choice = partial(self._set_operator, at, name, outer), True
        operator.proposals = lambda: [Proposal(*pair) for pair in operator_names().items()]
        if key is None:
            value = Cell()
        elif holds_checks(name):
            value = Cell("+ check on an item", "cyan", name="a check", press=partial(self._add_inner, (*at, name)))
        else:
            value = key_cell(key, name, check[name], lambda typed: self._set(at, name, _or_blank(typed)), '""')
            value.name = f"the check on {check.get('path', 'the answer')}"
            value.text = "" if check[name] == "" else value.text
            if name == "rule":
                value.words, value.takes_templates = self._words, False
        return Row(
            (at, [other for other in check if other in OPERATORS].index(name) if key else 0),
            [Cell(), path, operator, value],
            VALUE,
            key.description if key else "",
            add=self._go_to_adder,
            remove=partial(self._remove, at, name),
            move=partial(self._move, at),
            commands=partial(self._commands, at, name),
        )

    def _show_verdict(self, row: Row, at: KeyPath, name: str, result: CheckResult) -> None:
        row.status, row.verdict = result.status, result
        if result.passed:
            return
        better = accepted(as_object(value_at(self._draft.value, at)), name, result)
        if better is not None:
            row.accept = partial(self._put, at, better)
        actual = len(result.actual) if name == "length" and isinstance(result.actual, str | list | dict) else OMITTED
        actual = result.actual if actual is OMITTED else actual
        words = "no match" if not result.has_actual else "false" if name == "rule" else f"got {summary(actual)}"
        row.cells.append(Cell(words, "red", name="a check", press=row.accept, is_click_only=True))

    def _snapshot_row(self, result: CheckResult) -> Row:
        def accept() -> None:
            accept_snapshot(self._draft.document, self._draft.part.address, result)
            self._draft.ask_for(Request.RUN_AGAIN)

        words = "snapshot" if result.passed else "snapshot changed: accept it"
        cell = Cell(words, "dim" if result.passed else "red", press=None if result.passed else accept)
        return Row("snapshot", [cell], status=result.status, verdict=result, accept=cell.press)

    def _adder(self) -> Row:
        def proposals() -> list[Proposal]:
            operators = [Proposal(name, key.description) for name, key in OPERATORS.items() if name != "exists"]
            return [*self._paths(), *operators]

        cell = Cell(placeholder="+ check", name="a new check", write=self._add, proposals=proposals, is_live=False)
        return Row("add", [cell], about="Type a path or an operator, or press Enter to choose.")

    def _go_to_adder(self) -> None:
        self._draft.wanted = "add", None

    def _paths_in_item(self, outer: str) -> list[Proposal]:
        items = as_list(self._around.value_at(outer))
        return paths_in(items[0]) if items else []

    def _put(self, at: KeyPath, value: Json) -> None:
        self._draft.update({"expect": with_value(self._draft.value, at, value)["expect"]})

    def _set(self, at: KeyPath, name: str, value: Json) -> None:
        check = as_object(value_at(self._draft.value, at))
        changed = {name: value, **check} if name == "path" else dict(check)
        changed[name] = value
        self._put(at, {key: item for key, item in changed.items() if item is not OMITTED})

    def _set_operator(self, at: KeyPath, old: str, outer: str | None, typed: str) -> None:
        if not typed:
            raise WorkbenchError("a check needs an operator", "Press Enter to choose one. Ctrl+T removes the check.")
        check = as_object(value_at(self._draft.value, at))
        actual = OMITTED if outer else self._around.value_at(check.get("path"))
        if typed.removeprefix("not ") != old and check.get(old) == self._as_sent(check.get("path")):
            check = {**check, old: escape(actual)}  # It was proposed for the old operator.
        self._put(at, with_operator(check, old, typed, actual))

    def _as_sent(self, path: Json) -> Json:
        """The template of the argument that came back under its own name. Its value may be another next time."""
        name, answered = as_text(path).rpartition(".")[2], self._around.answered
        written = as_object(self._draft.value.get("args")).get(name)
        if answered is None or not isinstance(written, str) or not has_template(written) or "{{$" in written:
            return OMITTED
        sent = as_object(answered.request.args).get(name)
        return written if json_equal(sent, self._around.value_at(path)) else OMITTED

    def _add(self, typed: str) -> None:
        if typed := typed.strip():
            is_operator = typed in OPERATORS
            path = None if is_operator else as_path(typed)
            check = new_check(path, typed if is_operator else "equals", self._around.value_at(path))
            if (template := self._as_sent(path)) is not OMITTED:
                check["equals"] = template
            self._append(("expect",), check, VALUE if is_operator else OPERATOR)

    def _add_inner(self, at: KeyPath) -> None:
        self._append(at, new_check(None, "equals", OMITTED), PATH)

    def _append(self, at: KeyPath, check: JsonObject, column: int) -> None:
        checks = listed(value_at(self._draft.value, at))
        self._put(at, [*checks, check])
        self._draft.wanted = ((*at, len(checks)), 0), column

    def _remove(self, at: KeyPath, name: str) -> None:
        check = as_object(value_at(self._draft.value, at))
        if sum(key in OPERATORS for key in check) > 1:
            self._set(at, name, OMITTED)
            return
        holder = at[:-1] if isinstance(at[-1], int) else at
        checks = value_at(self._draft.value, holder)
        rest = [other for index, other in enumerate(as_list(checks)) if index != at[-1]]
        if rest or len(holder) > 1:
            self._put(holder, rest)
        else:
            self._draft.update({"expect": OMITTED})

    def _move(self, at: KeyPath, by: int) -> None:
        checks, index = list(as_list(value_at(self._draft.value, at[:-1]))), at[-1]
        if isinstance(index, int) and index + by in range(len(checks)):
            checks.insert(index + by, checks.pop(index))
            self._put(at[:-1], checks)
            self._draft.wanted = ((*at[:-1], index + by), 0), None

    def _commands(self, at: KeyPath, name: str) -> list[Command]:
        check = as_object(value_at(self._draft.value, at))
        commands = [Command("remove the check", "^Del", partial(self._remove, at, name))]
        for modifier, key in MODIFIERS.items():
            if modifier not in check:
                is_flag = choices_of(key.shape) == ["true", "false"]
                add = partial(self._set, at, modifier, True) if is_flag else partial(self._draft.reveal, (at, modifier))
                commands.append(Command(modifier, key.description, add))
        return [
            *commands,
            Command("move the check up", "^↑", partial(self._move, at, -1)),
            Command("move the check down", "^↓", partial(self._move, at, 1)),
        ]


def _or_blank(typed: Json) -> Json:
    return "" if typed is OMITTED else typed
