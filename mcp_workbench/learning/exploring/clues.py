"""Values that a description or an error message spells out."""

import re

from mcp_workbench.core.jsonvalue import Json, parse_json

_QUOTED = re.compile(r"""(?<![\w])(?:'([^'\n]{1,60})'|"([^"\n]{1,60})"|`([^`\n]{1,60})`)(?!\w)""")
_LISTED = re.compile(
    r"(?i)(?:\b(?:one of|must be|expected|either|such as|for example|example|e\.g\.?|like|default(?:s to)?|use)\b[:,]?"
    r"|\b(?:valid|allowed|available|supported|possible|accepted|options|choices|known)\b[\w ]{0,24}(?::| are| is))"
    r" *[(\[{]?((?:[^.;\n)\]}]|\.\w){1,300})"
)
_IN_BRACKETS = re.compile(r"(?:\(|: )((?:[\w-]{1,30}(?:,? or |, ?| ?[|/] ?)){1,12}[\w-]{1,30})(?:\)|\.?$)")
_SEPARATOR = re.compile(r",? (?:or|and) |, ?| ?\| ?")
_EXTENSION = re.compile(r"(?<![\w/])\*?(\.[a-z][a-z0-9]{1,4})\b")
_NOT_VALUES = frozenset({"etc", "a", "an", "the", "none", "null", "provided", "specified", "string", "following"})


def spelled_values(text: str) -> list[str]:
    """What stands in quotes, or in a list after words such as "one of"."""
    text = text[:2000]
    found = ["".join(groups) for groups in _QUOTED.findall(text)]
    for listed in (*_LISTED.findall(text), *_IN_BRACKETS.findall(text)):
        parts = (part.strip().removeprefix("one of").strip(" :") for part in _SEPARATOR.split(listed))
        found += [part for part in parts if re.fullmatch(r"[\w#][\w#:/.+-]{0,40}", part)]
    return [value for value in dict.fromkeys(found) if value.lower() not in _NOT_VALUES and "{{" not in value]


def listed_words(text: str) -> list[str]:
    """The words of each "a, b or c", which may be what a parameter for a kind takes."""
    text = " ".join(text[:600].split())
    lists = re.findall(r"(?:[\w-]{2,30}, ){1,12}(?:[\w-]{2,30} )?(?:or|and) [\w-]{2,30}|\w+ or \w+", text)
    return [word for listed in lists for word in _SEPARATOR.split(listed) if word.lower() not in _NOT_VALUES]


def spelled_keys(text: str) -> list[str]:
    """The members that an object is said to have, where its schema names none."""
    if not re.search(r"(?i)\b(?:keys?|fields?|with|contain\w*|ha(?:s|ve)|requir\w+|missing)\b|KeyError", text[:600]):
        return []
    names = ["".join(groups) for groups in _QUOTED.findall(text[:600])]
    listed = re.search(r"(?i)\b(?:keys|fields|with)\b:? \(?((?:\w+, )*\w+(?:,? and \w+|, \w+))", text[:600])
    names = names or (_SEPARATOR.split(listed[1]) if listed else [])
    return [name for name in dict.fromkeys(names) if name.isidentifier()][:6]


def spelled_json(text: str) -> list[Json]:
    """The lists and objects that are written out in it."""
    found = []
    for start in re.finditer(r"""(?<![\[{,:] )(?<![\[{])[\[{](?=\s*["'\[{\d])""", text[:2000]):
        ends = [end.end() for end in re.finditer(r"[\]}]", text[start.start() : start.start() + 400])]
        for end in ends:
            try:
                found.append(parse_json(text[start.start() : start.start() + end].replace("'", '"')))
                break
            except ValueError:
                continue
    return found


def spelled_length(text: str) -> int:
    """How many characters a text is said to need at least, or 0."""
    found = re.search(r"(?i)\b(?:at least|minimum(?: of| length is)?|more than) (\d{1,3}) char", text[:600])
    return int(found[1]) if found else 0


def spelled_extensions(text: str) -> list[str]:
    return list(dict.fromkeys(_EXTENSION.findall(text[:2000])))


def about_parameter(description: str, name: str) -> str:
    """What a tool's description says of one parameter, as a docstring's "Args:" does."""
    found = re.search(
        rf"(?m)^[ \t*-]*`?{re.escape(name)}`?(?: ?\([^)\n]*\))? ?[:–-] (.*(?:\n {{8,}}[^\n:]*$)*)", description
    )
    return found[1] if found else ""


def mentions(message: str, name: str) -> bool:
    """Whether a message names a parameter, in any spelling."""
    words = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", name)
    return bool(words) and bool(re.search(rf"(?i)(?<![a-z_]){'[ _-]?'.join(words)}s?(?![a-z_])", message))
