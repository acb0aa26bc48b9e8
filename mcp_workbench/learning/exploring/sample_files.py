"""Small files for the tools that read one which no other tool makes. A test makes them with a `write` step."""

from functools import cache

from mcp_workbench.learning.exploring.episodes import TAG, PlannedCall
from mcp_workbench.learning.exploring.tools import Role, Tool

WRITE = Tool({"name": "write"}, "write", Role.CREATE, ("file",), "file")
"""Stands for that step among the calls. The server never sees it."""
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
COLUMNS = ("item", "amount", "price")

_WORD = f"sample_text_{TAG}"
_TABLE = f"{','.join(COLUMNS)}\n{_WORD},3,5\napple,1,7\nfig,2,4\n"
_TEXTS = {
    ".txt": f"{_WORD}\nsecond line\nthird line\n",
    ".md": f"# sample_heading_{TAG}\n\n{_WORD}\n",
    ".csv": _TABLE,
    ".tsv": _TABLE.replace(",", "\t"),
    ".json": f'[{{"item": "{_WORD}", "amount": 3}}, {{"item": "fig", "amount": 2}}]\n',
    ".jsonl": f'{{"item": "{_WORD}", "amount": 3}}\n{{"item": "fig", "amount": 2}}\n',
    ".yaml": f"item: {_WORD}\namount: 3\n",
    ".toml": f'item = "{_WORD}"\namount = 3\n',
    ".xml": f'<items><item amount="3">{_WORD}</item></items>\n',
    ".html": f"<html><body><h1>sample_heading_{TAG}</h1><p>{_WORD}</p></body></html>\n",
    ".svg": f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><text>{_WORD}</text></svg>\n',
    ".py": f"def sample_function_{TAG}(number):\n    return number + 1\n",
    ".js": f"function sample_function_{TAG}(number) {{\n  return number + 1;\n}}\n",
    ".log": f"2040-01-02 09:30:00 INFO {_WORD}\n",
    ".db": "",  # To SQLite, an empty file is an empty database.
}


def _pdf() -> str:
    """One page. Its text is fixed, since the table at its end holds the place of each object."""
    stream = "BT /F1 12 Tf 20 50 Td (A sample page) Tj ET"
    objects = (
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 99]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    )
    text, table = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        text, table = f"{text}{number} 0 obj\n{body}\nendobj\n", f"{table}{len(text):010} 00000 n \n"
    return f"{text}{table}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{len(text)}\n%%EOF\n"


_CONTENTS = {extension: {"text": text} for extension, text in {**_TEXTS, ".pdf": _pdf()}.items()}
_CONTENTS[".png"] = {"base64": PIXEL}
EXTENSIONS = frozenset(_CONTENTS)


@cache  # Recipes that are joined share a call only if it is the same object.
def sample_file(folder: str, extension: str, *, in_own_folder: bool = False) -> PlannedCall:
    kind = extension.removeprefix(".")
    path = f"{folder}/{f'sample_folder_{TAG}/' * in_own_folder}sample_{kind}_{TAG}{extension}"
    return PlannedCall(WRITE, {"write": path, **_CONTENTS[extension]})
