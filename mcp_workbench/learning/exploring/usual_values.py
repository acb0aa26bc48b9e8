"""What a person would type into a parameter of a well-known kind, whatever the server."""

import base64
import re
from collections.abc import Iterator, Sequence

from mcp_workbench.core.jsonvalue import Json
from mcp_workbench.learning.exploring.episodes import TAG
from mcp_workbench.learning.exploring.pool import LiveValue
from mcp_workbench.learning.exploring.sample_files import PIXEL
from mcp_workbench.learning.exploring.slots import Slot
from mcp_workbench.learning.exploring.tools import Role

_BY_WORD: dict[str, tuple[str, ...]] = {
    word: values
    for words, values in {
        "timezone tz zone": ("Asia/Tokyo", "UTC"),
        "date day due deadline since until birthday": ("2040-01-02", "2040-01-02T09:30:00Z"),
        "datetime timestamp when": ("2040-01-02T09:30:00Z", "2040-01-02T09:30:00"),
        "time": ("09:30", "2040-01-02T09:30:00Z", "09:30:00"),
        "duration interval period": ("5m", "PT5M"),
        "color colour": ("FF0000", "#FF0000", "red"),
        "font": ("Arial",),
        "language lang locale": ("en", "python", "en-US"),
        "currency": ("USD", "EUR"),
        "country": ("US",),
        "city location": ("London",),
        "phone": ("+12025550100",),
        "encoding charset": ("utf-8",),
        "version": ("1.0.0",),
        "revision rev commit commitish": ("HEAD",),
        "expression expr equation": ("2 + 3", "x + 1"),
        "formula": ("=1+2", "2 + 3"),
        "cron schedule": ("0 9 * * 1",),
        "glob": ("*",),
        "json": (f'{{"name": "name_{TAG}"}}',),
        "yaml": (f"name: name_{TAG}",),
        "xml html": (f"<p>text_{TAG}</p>",),
        "csv": (f"name,amount\nrow_{TAG},3\n",),
        "base64 b64": (base64.b64encode(b"example").decode(), PIXEL),
        "password passphrase": (f"Pw1-{TAG}",),
        "priority severity": ("high",),
        "status state": ("open", "done", "completed", "active"),
    }.items()
    for word in words.split()
}
_CELLS = ("A1", "E2", "B2")
_RANGES = ("A1:C4", "B2:C4", "E2:E4")
_EXTENSIONS = {
    word: extension
    for extension, words in {
        ".xlsx": "workbook spreadsheet excel xlsx",
        ".docx": "docx word",
        ".pptx": "presentation powerpoint pptx",
        ".pdf": "pdf",
        ".csv": "csv dataset dataframe",
        ".yaml": "yaml yml",
        ".xml": "xml",
        ".html": "html",
        ".svg": "svg",
        ".py": "python",
        ".js": "javascript",
        ".json": "json",
        ".png": "image png picture photo",
        ".db": "database sqlite db",
        ".md": "markdown note",
        ".zip": "zip archive",
    }.items()
    for word in words.split()
}
_RUNS_CODE = frozenset({"command", "cmd", "script", "shell", "code"})
_SQL = re.compile(r"\bSQL|\bSELECT\b")


def extensions_for(words: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(_EXTENSIONS[word] for word in words if word in _EXTENSIONS))


def only_values(slot: Slot, pool: Sequence[LiveValue]) -> list[str]:
    """For a parameter that is run as a program or as SQL, where an example from a description might do harm."""
    if "sql" in slot.words or (
        slot.words[-1] in ("query", "statement") and _SQL.search(f"{slot.description} {slot.tool.description}")
    ):
        return list(_statements(slot, pool))
    is_run = slot.words[-1] != "code" or slot.tool.verb in ("run", "execute") or "python" in slot.topics
    if slot.words[-1] in _RUNS_CODE and is_run and not slot.is_choice:
        return [f"echo text_{TAG}", f"print('text_{TAG}')", "1 + 2"]
    return []


def _statements(slot: Slot, pool: Sequence[LiveValue]) -> Iterator[str]:
    made = (live.planned for live in pool if live.is_ours and isinstance(live.planned, str) and "table" in live.words)
    table = next(made, None)
    if slot.tool.role is not Role.READ:
        if table and slot.tool.verb != "create":
            yield f"INSERT INTO {table} (id, name) VALUES (1, 'row_{TAG}')"
        if slot.tool.verb not in ("write", "insert", "update"):
            yield f"CREATE TABLE {'other_' * bool(table)}table_{TAG} (id INTEGER PRIMARY KEY, name TEXT)"
    if table:
        yield f"SELECT * FROM {table}"
    yield "SELECT 1 AS one"


def cell_references(slot: Slot) -> list[str]:
    words, said = slot.words, slot.description
    is_of_sheets = not {"sheet", "cell", "worksheet", "spreadsheet"}.isdisjoint(
        (*slot.tool.topics, *(word for name in slot.tool.parameters for word in name.lower().split("_")))
    )
    if slot.is_id or slot.words[-1] in ("value", "text", "type", "name", "color", "style"):
        return []
    if is_of_sheets and ("range" in words or re.search(r"\b[A-Z]\$?\d+:\$?[A-Z]", said)):
        return [*_RANGES, _CELLS[0]]
    if is_of_sheets and ("cell" in words or words == ("at",) or re.search(r"(?i)^[\w -]{0,16}\bcell\b", said)):
        return list(_CELLS)
    return []


def usual_texts(slot: Slot) -> list[str]:
    words, said = slot.words, slot.description
    key = next((word for word in reversed(words) if word in _BY_WORD), None)
    if key and (key == words[-1] or words[-1] in ("name", "code", "string", "str", "text", "data", "content", "at")):
        values = _BY_WORD[key]
        return list(
            reversed(values)
            if key in ("timezone", "currency") and (slot.is_end and "source" not in words and "from" not in words)
            else values
        )
    if re.search(r"ISO[ -]?8601|YYYY-MM-DD|RFC ?3339", said):
        return list(_BY_WORD["date"])
    return list(_BY_WORD["json"]) if re.search(r"\bJSON\b", said) else []


def table_of(takes_numbers: bool) -> list[list[Json]]:
    """For a list of lists. Its rows are in no order, so that sorting shows."""
    rows: list[list[Json]] = [[f"item_{TAG}", "amount", "price"], ["pear", 3, 5], ["apple", 1, 7], ["fig", 2, 4]]
    return rows if takes_numbers else [[str(cell) for cell in row] for row in rows]
