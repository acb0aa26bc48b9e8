"""CSV and TSV as spreadsheets save them. The header is the row that names the most variables."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Set
from dataclasses import dataclass, field

from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Position, Problem, WorkbenchError
from mcp_workbench.core.files import MAX_FILE_BYTES
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import plural

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_UNIT = re.compile(r"|[-–—]+|[(\[][^\W\d]+[)\]]")


@dataclass
class Table:
    """What any data file comes to. No position quotes its line, where a secret may stand."""

    file: str
    rows: list[JsonObject] = field(default_factory=list)
    line: int = 1
    """Where the columns are named."""
    warnings: list[Problem] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def error(self, line: int, message: str, hint: str | None) -> WorkbenchError:
        return WorkbenchError(message, hint, Position(self.file, line))

    def warn(self, line: int, message: str, hint: str, code: WarningCode = WarningCode.DOUBTFUL_ROW) -> None:
        self.warnings.append(Problem.warning(code, message, hint, Position(self.file, line)))


def folded(name: str) -> str:
    """What `User ID`, `user_id` and `userId` have in common."""
    return re.sub(r"[\s_\-\u200b\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass
class _Reading:
    """The file as one delimiter splits it."""

    delimiter: str
    records: list[tuple[int, list[str]]]
    broken_at: int | None
    """The line of a record whose quotes make no sense."""
    header: int = 0
    matches: int = 0

    def fit(self) -> tuple[int, int, bool, int]:
        if not self.records:
            return 0, 0, False, 0
        names = self.records[self.header][1]
        too_wide = sum(_filled(cells[len(names) :]) > 0 for _, cells in self.records[self.header :])
        return self.matches, _filled(names), self.broken_at is None, -too_wide


def _filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _split(text: str, delimiter: str, wanted: Set[str], *, spaced: bool = False) -> _Reading:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    reading = _Reading(delimiter, [], None)
    line = 1
    try:
        for cells in reader:
            if _filled(cells):
                reading.records.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        reading.broken_at = line
    candidates = [cells for _, cells in reading.records[:_ROWS_ABOVE_HEADER]]
    # A title may be a variable's name too, but it fills fewer cells than the header does.
    scores = [(len(wanted & set(map(folded, cells))), _filled(cells)) for cells in candidates]
    if scores:
        reading.header = scores.index(max(scores))
        reading.matches = scores[reading.header][0]
    return reading


def read_table(text: str, table: Table, variables: Set[str], usual_delimiter: str) -> None:
    csv.field_size_limit(MAX_FILE_BYTES)
    wanted = set(map(folded, variables))
    delimiters = dict.fromkeys(usual_delimiter + _DELIMITERS)
    if declared := _SEPARATOR_LINE.match(text):
        text, delimiters = text[declared.end() :], dict.fromkeys(declared[1])
    reading = max((_split(text, delimiter, wanted) for delimiter in delimiters), key=_Reading.fit)
    if _is_spaced(reading):
        reading = _split(text, reading.delimiter, wanted, spaced=True)
    if reading.broken_at:
        hint = 'Close each quote right before the separator, and write a quote inside a quoted cell twice: "".'
        raise table.error(reading.broken_at, "the quotes of this row do not pair up", hint)
    if reading.records:
        _take_rows(reading, table, wanted)
        _warn_of_doubts(reading, table, wanted)


def _is_spaced(reading: _Reading) -> bool:
    """Typed as `a, b, c`: a space after every separator belongs to the separator."""
    records = [cells for _, cells in reading.records[reading.header :]]
    if not records or len(records[0]) < 2:
        return False
    # A quoted cell that holds the separator has been cut in two here, so a row need only start that way.
    starts = (cells[1] for cells in records if len(cells) > 1)
    return all(cell[:1] in ("", " ") for cell in (*records[0][1:], *starts)) and records[0][1] != ""


def _take_rows(reading: _Reading, table: Table, wanted: Set[str]) -> None:
    (table.line, header), *body = reading.records[reading.header :]
    names = [name.strip() for name in header]
    while not names[-1]:
        names.pop()
    for index, name in enumerate(names):
        if name in names[:index] and folded(name) in wanted:
            raise table.error(table.line, f"two columns are named '{name}'", "Rename or remove one.")
    used = [index for index, name in enumerate(names) if folded(name) in wanted]
    short, padded = [], []
    for line, cells in body:
        if _filled(cells[len(names) :]) and reading.matches:
            message = f"this row has a cell beyond the header's {plural(len(names), 'column')}"
            raise table.error(line, message, f"Put quotes around a cell that holds {reading.delimiter!r}.")
        if cells == header and len(names) > 1:
            table.warn(line, "this row repeats the header, and is left out", "Remove it.")
            continue
        if used and len(cells) <= used[-1]:
            short.append(line)
        cells += [""] * (len(names) - len(cells))
        padded += [(line, names[index]) for index in used if cells[index] != cells[index].strip(" \t\xa0")]
        table.rows.append({name: cell for name, cell in zip(names, cells, strict=False) if name})
    if short:
        message = f"this row has fewer cells than the header{_and_more(len(short))}; the missing ones count as empty"
        table.warn(short[0], message, "Add the separators, or remove the row if it is a note or a total.")
    if padded:
        line, name = padded[0]
        message = f"the cell under '{name}' starts or ends with a space{_and_more(len(padded))}"
        table.warn(line, message, "Cells are used as they are. Remove the spaces unless they are meant.")


def _warn_of_doubts(reading: _Reading, table: Table, wanted: Set[str]) -> None:
    """Only the author knows whether these rows are data."""
    for line, cells in reading.records[: reading.header]:
        if _filled(cells) > 1 and not wanted.isdisjoint(map(folded, cells)):
            message = f"this row is left out, and line {table.line} is taken for the header"
            table.warn(line, message, "If this row is the header, name more of its columns after variables.")
    body = reading.records[reading.header + 1 :]
    if len(body) > 1 and len(body[0][1]) > 1:
        hint = "It is run like any other. Remove it if it is not a case."
        if all(_UNIT.fullmatch(cell.strip()) for cell in body[0][1]):
            table.warn(body[0][0], "this row looks like part of the header", hint)
        if _TOTAL.fullmatch(next(filter(None, map(str.strip, body[-1][1])))):
            table.warn(body[-1][0], "this row looks like a total", hint)


def _and_more(count: int) -> str:
    return f" (and so {'does' if count == 2 else 'do'} {count - 1:,} more)" if count > 1 else ""
