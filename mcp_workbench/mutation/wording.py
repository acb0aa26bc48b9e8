"""What in a text belongs to the server's libraries, and so may change when one of them is upgraded."""

import re
from collections.abc import Iterable, Iterator

from mcp_workbench.core.jsonvalue import JsonObject

VERSIONED = re.compile(
    r"https?://[^\s/]+/\S*?\d\.\d\S*"
    r"|(?<!\S)\S*(?:site-packages|node_modules)\S*"
    r"|(?<![\w.])\d+\.\d+\.\d{1,3}(?!\.?\d)"  # Neither an address nor a date.
    r"|(?:\bv|\b[Vv]ersion:? |(?<=[A-Za-z])[/@])\d+(?:\.\d+)+"
)
_OF_A_LIBRARY = re.compile(r"validation|invalid (?:arguments|input|params)|traceback", re.IGNORECASE)
_SHORTEST_TELLING = 4


def own_words(text: str, steady_pieces: list[str]) -> str | None:
    """The clause of an error that is most likely the server's: frameworks put theirs in front, before a colon."""
    if _OF_A_LIBRARY.search(text):
        return None
    clauses = [clause for piece in steady_pieces for part in VERSIONED.split(piece) for clause in part.split(": ")]
    return next((clause.strip() for clause in reversed(clauses) if len(clause.split()) > 1), None)


def naming(text: str, parameters: Iterable[str]) -> Iterator[JsonObject]:
    """Checks that an error names a parameter. As a key, the word is a library's label, or an echo of all arguments."""
    text = VERSIONED.sub("", text)
    found = (re.search(rf"""(?<!\w){re.escape(name)}(?![\w=]|["']:)""", text) for name in parameters if name)
    for name in (match[0] for match in sorted(filter(None, found), key=re.Match.start)):
        yield {"contains": name} if len(name) >= _SHORTEST_TELLING else {"matches": rf"\b{re.escape(name)}\b"}


def quotes(text: str, sent: str) -> bool:
    """Whether an error repeats a value, and not by chance."""
    return len(sent) >= _SHORTEST_TELLING and re.search(rf"(?<!\w){re.escape(sent)}(?!\w)", text) is not None
