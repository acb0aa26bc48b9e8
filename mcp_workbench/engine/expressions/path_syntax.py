"""Rewriting what RFC 9535 allows in a path, and jsonpath-ng would refuse or misread, into what it understands."""

import re

from mcp_workbench.core.errors import WorkbenchError

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""

_QUERY = rf"[@$](?:\.[\w-]+|\[\s*(?:-?\d+|{QUOTED})\s*\])*"
_PIECE = re.compile(
    rf"""`(?:[^`\\]|\\.)*`
    | =~\s*(?P<pattern>{QUOTED})
    | (?P<text>{QUOTED})
    | (?<![\w.])length\(\s*(?P<measured>{_QUERY})\s*\)(?=\s*[=!<>])
    | (?<![\w.])(?P<test>match|search)\(\s*(?P<tested>{_QUERY})\s*,\s*(?P<against>{QUOTED})\s*\)
    | (?<![\w.])(?P<function>length|count|value|match|search)\(
    | (?:[=!]=|=|[<>]=?)\s*(?P<word>(?i:true|false|null|none|nil|undefined))(?![\w@-])
    | (?P<dots>\.\.?)(?P<name>[\w-]*[^\x00-\x7f](?:[\w-]|[^\x00-\x7f])*)
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_INSTEAD = {
    "length": "Put it on the left, around a plain path: [?(length(@.tags) > 0)].",
    "count": "For a list's size write length(@.tags), or else use a 'rule'.",
    "value": "Write the path to the one value, as in [?(@.owner.id == 1)], or else use a 'rule'.",
    "match": "Give it a plain path and a quoted pattern: [?match(@.name, 'a.*')].",
    "search": "Give it a plain path and a quoted pattern: [?search(@.name, 'a')].",
}


def for_jsonpath_ng(path: str) -> str:
    return _PIECE.sub(_rewritten, path)


def _rewritten(piece: re.Match[str]) -> str:
    if piece["pattern"]:
        return f"=~ {_quoted(_pattern(piece['pattern']))}"
    if piece["text"]:
        return _quoted(_decoded(piece["text"]))
    if piece["measured"]:
        return f"{for_jsonpath_ng(piece['measured'])}.`len`"
    if piece["test"]:
        pattern = _pattern(piece["against"])
        if piece["test"] == "match":
            pattern = re.sub(r"\A(\(\?[a-z]+\))?(.*)", r"\1\\A(?:\2)\\Z", pattern, count=1, flags=re.DOTALL)
        return f"({for_jsonpath_ng(piece['tested'])} =~ {_quoted(pattern)})"
    if name := piece["function"]:
        raise WorkbenchError(f"{name}() is valid JSONPath, but this use of it is not supported", _INSTEAD[name])
    if (word := piece["word"]) and word not in ("true", "false", "null"):
        meant = word.lower() if word.lower() in ("true", "false") else "null"
        raise WorkbenchError(f"a path does not know {word}", f"Write {meant}, or '{word}' in quotes for the text.")
    if piece["name"]:
        return f"{'..' if piece['dots'] == '..' else ''}[{_quoted(piece['name'])}]"
    return piece[0]


def _quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _decoded(quoted: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if len(code) > 1:
            return chr(int(code[1:], 16))
        if code.isalnum() and code not in _CONTROLS:
            hint = r"Write \\ for a backslash. The escapes are \n, \t, \r, \b, \f and \u with four hex digits."
            raise WorkbenchError(f"a path does not know the escape \\{code}", hint)
        return _CONTROLS.get(code, code)

    # The round trip joins surrogate pairs.
    return _ESCAPE.sub(character, quoted[1:-1]).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _pattern(quoted: str) -> str:
    r"""Both \\d, as the standard has it, and \d, as people type it, are a digit."""
    pattern = _ESCAPE.sub(lambda escape: escape[1] if escape[1] in "\\'\"" else escape[0], quoted[1:-1])
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        if re.search(r"\\[pP]\{", pattern):
            message = r"\p{…} is valid in JSONPath's patterns, but is not supported"
            raise WorkbenchError(message, r"Write a class such as [A-Z], \d or \w.") from None
        hint = "Put a backslash before any of ( ) [ ] { } . * + ? that is meant literally."
        raise WorkbenchError(f"invalid regular expression in a filter: {error}", hint) from None
    return pattern
