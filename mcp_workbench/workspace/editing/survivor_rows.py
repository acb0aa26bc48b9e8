"""Under a step's checks: the changes to its answer that nothing noticed, each with the check that would."""

from collections.abc import Sequence
from functools import partial

from mcp_workbench.authoring.typed_values import spelled
from mcp_workbench.collection.format.check_keys import OPERATORS
from mcp_workbench.core.jsonvalue import JsonObject, as_text, canonical
from mcp_workbench.core.text import one_line, plural
from mcp_workbench.workspace.editing.cells import Cell, Row, label
from mcp_workbench.workspace.editing.draft import Draft
from mcp_workbench.workspace.editing.scores import Gap, listed

_CHANGES_NAMED = 3
_PATH_WIDTH = 28


def survivor_rows(draft: Draft, gaps: Sequence[Gap]) -> list[Row]:
    if not gaps:
        return []
    checks = [gap.check for gap in gaps if gap.check]
    heading = [Cell(), Cell(f"{plural(sum(len(gap.survivors) for gap in gaps), 'change')} went unnoticed", "yellow")]
    if len(checks) > 1:
        heading.append(_button("+ add all", partial(_add, draft, checks, [])))
    rows = [
        _check_row(draft, gap, check, checks[checks.index(check) + 1 :] + checks[: checks.index(check)])
        for gap in gaps
        if (check := gap.check)
    ]
    for column in (1, 2):
        width = min(max((len(row.cells[column].text) for row in rows), default=0), _PATH_WIDTH)
        for row in rows:
            row.cells[column].width = width
    rows += [row for gap in gaps if not gap.check for row in _advice_rows(gap)]
    about = "Enter adds every check below. They pin what the server does today, right or wrong."
    return [Row("survivors", heading, about=about, accept=heading[-1].press), *rows]


def _button(words: str, press: partial[None]) -> Cell:
    return Cell(words, "cyan", name="the checks", press=press)


def _check_row(draft: Draft, gap: Gap, check: JsonObject, others: Sequence[JsonObject]) -> Row:
    name = next(key for key in check if key in OPERATORS)
    options = "".join(f", {key}: {spelled(value)}" for key, value in check.items() if key not in ("path", "not", name))
    add = partial(_add, draft, [check], others)
    cells = [
        Cell(),
        Cell(as_text(check.get("path", "the answer")), "dim blue", 1, is_path=True),
        label("not " * (check.get("not") is True) + name, 1, "dim magenta"),
        Cell(spelled(check[name]) + options, "dim"),
        _button("+ add", add),
    ]
    changes = [one_line(change, 120) for change in gap.changes]
    more = [f"{len(changes) - _CHANGES_NAMED} more"] * (len(changes) > _CHANGES_NAMED)
    about = f"Catches: {'; '.join([*changes[:_CHANGES_NAMED], *more])}."
    return Row(_key(check), cells, about=about, is_survivor=True, accept=add)


def _advice_rows(gap: Gap) -> list[Row]:
    """No check can be proposed. Such a row takes the cursor only so that its advice shows."""
    advice = {survivor.change: survivor.advice for survivor in gap.survivors}
    return [
        Row(("survivor", change), [Cell(), Cell(one_line(change), press=lambda: None)], about=words, is_survivor=True)
        for change, words in advice.items()
    ]


def _key(check: JsonObject) -> tuple[str, str]:
    return "survivor", canonical(check)


def _add(draft: Draft, checks: Sequence[JsonObject], others: Sequence[JsonObject]) -> None:
    """The cursor goes on to the next of the `others`."""
    draft.update({"expect": [*listed(draft.value.get("expect")), *checks]})
    draft.wanted = _key(others[0]) if others else "add", None
