"""Reading the file given with `--data`: CSV, TSV, JSON, JSON Lines or YAML."""

import json
import re
from collections import Counter
from collections.abc import Set
from dataclasses import replace
from pathlib import Path

from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.encoding import decode_export
from mcp_workbench.core.errors import InvalidFileError, Position, Problem, WorkbenchError, has_errors
from mcp_workbench.core.files import display_path, read_bytes
from mcp_workbench.core.jsonvalue import Json, describe_type, parse_json
from mcp_workbench.engine.data.tables import Table, read_table
from mcp_workbench.yamlio.reader import read_yaml
from mcp_workbench.yamlio.source import Source, plain

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(r"\s*(?:\[\s*)?\{")
_FENCED = re.compile(r"(\s*)```\w*([\r\n].*[\r\n])```\s*", re.DOTALL)
_WINDOWS_1252 = "the file is not UTF-8, and is read as Windows-1252 (Western European)"
_NOT_ASCII = re.compile(r"[^\x00-\x7f]{1,3}")
_ROWS_HINT = "Write a list with one mapping of variables for each row."


def read_data(path: Path, variables: Set[str]) -> Table:
    """`variables` are the names that columns may have; they tell a table's header from a title above it."""
    table, suffix = Table(display_path(path)), path.suffix.lower()
    data = read_bytes(path)
    if data.startswith(_WORKBOOK_MARKS):
        raise WorkbenchError(f"{table.file} is a workbook, not text", "Save the sheet as CSV, and give that.")
    text, is_windows_1252 = decode_export(data, table.file)
    if is_windows_1252 and (first := _NOT_ASCII.search(text)):
        hint = f"That puts '{first[0]}' on this line. If it is wrong, save the file as 'CSV UTF-8'."
        table.warn(text.count("\n", 0, first.start()) + 1, _WINDOWS_1252, hint, WarningCode.DATA_ENCODING)
    if fenced := _FENCED.fullmatch(text):  # Pasted from Markdown. The lines keep their numbers.
        text = fenced[1] + fenced[2]
    if suffix in (".yaml", ".yml"):
        _read_yaml(text, table)
    elif suffix in (".json", ".jsonl", ".ndjson") or (suffix not in (".csv", ".tsv") and _JSON_START.match(text)):
        _read_json(text, table)
    else:
        read_table(text, table, variables, "\t" if suffix in (".tsv", ".tab", ".txt") else ",")
    if not table.rows:
        hint = "Give it a row below the header, or an item in its list, for each run."
        raise table.error(table.line, "the data file has no rows", hint)
    return table


def _read_yaml(text: str, table: Table) -> None:
    problems: list[Problem] = []
    try:
        root = read_yaml(Source(table.file, text), problems)
        if has_errors(problems):
            raise InvalidFileError(problems)
    except InvalidFileError as error:
        raise InvalidFileError([_unquoted(problem) for problem in error.problems]) from None
    table.warnings += map(_unquoted, problems)
    if key := _wrapper_key(root.value):
        root = root.child(key)
    if root.value is not None and not isinstance(root.value, list):
        raise table.error(root.line or 1, f"the data is {describe_type(root.value)}, not a list of rows", _ROWS_HINT)
    for index, row in enumerate(root.value or ()):
        _add_row(plain(row), root.child(index).line or 1, table)


def _unquoted(problem: Problem) -> Problem:
    at = problem.position
    return replace(problem, position=at and Position(at.file, at.line, at.column))


def _read_json(text: str, table: Table) -> None:
    """One document, or one after another as in JSON Lines."""
    text = re.sub(r"\r\n?", "\n", text)
    documents: list[tuple[int, Json]] = []
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    content, line, start, end = re.compile(r"\S"), 1, 0, 0
    while found := content.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            _, end = decoder.raw_decode(text, start)
            documents.append((line, parse_json(text[start:end])))
        except json.JSONDecodeError as error:
            hint = "JSON has double quotes, no comments, and no comma after the last item."
            position = Position(table.file, error.lineno, error.colno)
            raise WorkbenchError(f"invalid JSON: {error.msg.removesuffix(' at')}", hint, position) from None
        except (ValueError, RecursionError) as error:
            raise table.error(line, f"the JSON that starts here is unusable: {error}", "Mend that value.") from None
    if len(documents) == 1:
        line, whole = documents[0]
        if (key := _wrapper_key(whole)) and not table.file.lower().endswith((".jsonl", ".ndjson")):
            whole = whole[key]
        documents = [(line, row) for row in whole] if isinstance(whole, list) else documents
    for line, row in documents:
        _add_row(row, line, table)


def _without_repeats(pairs: list[tuple[str, Json]]) -> None:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"an object has the key '{key}' twice")


def _wrapper_key(value: Json) -> str | None:
    """The `rows` of `{rows: [...]}`, whatever it is called."""
    if isinstance(value, dict) and len(value) == 1:
        ((key, rows),) = value.items()
        if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
            return str(key)
    return None


def _add_row(row: Json, line: int, table: Table) -> None:
    if not isinstance(row, dict):
        raise table.error(line, f"row {len(table.rows) + 1} is {describe_type(row)}, not a mapping", _ROWS_HINT)
    table.rows.append(row)
