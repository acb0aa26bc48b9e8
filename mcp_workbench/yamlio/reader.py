"""YAML 1.2 data with positions, built from the parser's events.

PyYAML's own loaders read `no` as false and `12:30` as 750, drop duplicate keys, and expand aliases without limit.
"""

import json
import math
import re
from typing import Any

import yaml

from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import InvalidFileError, Problem, WorkbenchError, in_file_order
from mcp_workbench.core.jsonvalue import Json
from mcp_workbench.core.text import CURLY_QUOTES_HINT, in_curly_quotes
from mcp_workbench.yamlio.source import LINE_BREAK, Map, Origin, Seq, Source, Span

MAX_NESTING = 100
MAX_ALIAS_EXPANSION = 1_000_000

Parser: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_WORDS: dict[str, Json] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_TELLING_STARTS = "0123456789+-.“”„‘’"
"""Unquoted text that starts otherwise is neither a number nor in curly quotes."""
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]*)|0x[0-9a-fA-F]+|0o[0-7]+")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|(?:0|[1-9][0-9]*)(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_UNQUOTED_TEMPLATE = re.compile(r"(?:[:,-]\s|\[)\s*(\{\{)")
_SURROGATE_PAIR = re.compile(r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")}
_TEXT_TAGS = {"tag:yaml.org,2002:str", "!"}
_TOO_DEEP = (f"the file is nested more than {MAX_NESTING} levels deep", "Flatten the data.")
_TEMPLATE_MESSAGE = "a value that starts with a template must be quoted"
_TEMPLATE_HINT = 'Write "{{name}}": without quotes, YAML reads the braces as a mapping.'


def plain_scalar(text: str) -> Json:
    """What an unquoted scalar means. Raises ValueError for a number that JSON cannot hold."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    if _FLOAT.fullmatch(text) or _NOT_FINITE.fullmatch(text):
        raise ValueError(text)
    return text


def read_yaml(source: Source, problems: list[Problem] | None = None) -> Origin:
    """The file's one document. Faults that leave it readable go to `problems`, or are raised if there is no list."""
    builder = _Builder(source)
    try:
        document = builder.document()
    except yaml.MarkedYAMLError as error:
        raise InvalidFileError(in_file_order([*builder.problems, _syntax_problem(error, source)])) from None
    except (yaml.YAMLError, UnicodeError):
        raise InvalidFileError([_unreadable_character(source)]) from None
    if problems is None and any(problem.severity == "error" for problem in builder.problems):
        raise InvalidFileError(builder.problems)
    if problems is not None:
        problems += builder.problems
    return document


class _Builder:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.problems: list[Problem] = []
        self.anchors: dict[str, tuple[Json, str | None, int]] = {}
        self.size = 0
        self.expansion = 0

    def document(self) -> Origin:
        self.next_event = Parser(self.source.text).get_event
        self.next_event()
        if isinstance(self.next_event(), yaml.StreamEndEvent):
            return Origin(self.source, None, Span(0, 0, 0, 0))
        first = self.next_event()
        value, written = self.node(first, 0)
        self.next_event()
        while not isinstance(event := self.next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and getattr(event, "value", None) != "":
                raise self.fatal(event, "the file holds more than one document", "Remove the ---, or split the file.")
        return Origin(self.source, value, _span(first, first, written))

    def node(self, event: Any, depth: int) -> tuple[Json, str | None]:
        kind = type(event)
        if kind is yaml.ScalarEvent and not (event.tag or event.anchor):  # Nearly all nodes; the short way.
            text = event.value
            if event.style or (text not in _WORDS and text[0] not in _TELLING_STARTS):
                self.size += 1 + len(text) // 32
                return text, None
        if kind is yaml.AliasEvent:
            return self.alias(event)
        if event.tag and event.tag not in _STANDARD_TAGS and event.tag not in _TEXT_TAGS:
            self.report(event, f"the tag {event.tag} is not supported", "Quote text that starts with '!'.")
        size_before = self.size
        written = None
        if kind is yaml.ScalarEvent:
            self.size += 1 + len(event.value) // 32
            value = self.scalar(event)
            written = None if isinstance(value, str) else event.value
        elif depth >= MAX_NESTING:
            raise self.fatal(event, *_TOO_DEEP)
        else:
            self.size += 1
            value = self.mapping(event, depth + 1) if kind is yaml.MappingStartEvent else self.sequence(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = (value, written, self.size - size_before)
        return value, written

    def scalar(self, event: Any) -> Json:
        if event.tag in _TEXT_TAGS or (event.style and not event.tag):
            return event.value
        if in_curly_quotes(event.value):
            at = self.source.position(event.start_mark.line, event.start_mark.column)
            self.problems.append(
                Problem.warning(WarningCode.CURLY_QUOTES, "curly quotes are part of this text", CURLY_QUOTES_HINT, at)
            )
        try:
            return plain_scalar(event.value)
        except ValueError:
            self.report(event, f"{event.value[:40]} is not a number that JSON can hold", "Quote it if it is text.")
            return event.value

    def alias(self, event: Any) -> tuple[Json, str | None]:
        if event.anchor not in self.anchors:
            hint = (
                f"Define &{event.anchor} before this line and outside this value, or quote text that starts with '*'."
            )
            raise self.fatal(event, f"the alias *{event.anchor} has no anchor", hint)
        value, written, size = self.anchors[event.anchor]
        self.size += size
        self.expansion += size
        if self.expansion > MAX_ALIAS_EXPANSION:
            message = f"aliases expand to more than {MAX_ALIAS_EXPANSION:,} values"
            raise self.fatal(event, message, "Use variables for large repeated data.")
        return value, written

    def sequence(self, depth: int) -> Seq:
        items = Seq()
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            value, written = self.node(event, depth)
            items.append(value)
            items.spans.append(_span(event, event, written))
        return items

    def mapping(self, start: Any, depth: int) -> Json:
        entries = Map()
        own_keys: set[str] = set()
        template = None
        follows_plain = False
        while type(key_event := self.next_event()) is not yaml.MappingEndEvent:
            key, spelling = self.node(key_event, depth)
            key = key if spelling is None else spelling
            value_event = self.next_event()
            value, written = self.node(value_event, depth)
            if start.flow_style:
                if value is None and follows_plain and isinstance(key, str):
                    self.warn_of_comma(key_event)
                follows_plain = (
                    type(value_event) is yaml.ScalarEvent and value_event.value != "" and not value_event.style
                )
            if isinstance(key, Map) and start.flow_style:
                self.report(start, _TEMPLATE_MESSAGE, _TEMPLATE_HINT)
                template = "{{" + "".join(key) + "}}"
            elif not isinstance(key, str):
                self.report(key_event, "a key must be text", "Put quotes around it.")
            elif key == "<<" and not getattr(key_event, "style", None):
                self.merge(entries, value, value_event)
            elif key in own_keys:
                hint = f"Remove one of them; the first is on line {entries.spans[key].key_line + 1}."
                self.report(key_event, f"duplicate key '{key}'", hint)
            else:
                own_keys.add(key)
                entries[key] = value
                entries.spans[key] = _span(key_event, value_event, written)
        return template or entries

    def warn_of_comma(self, event: Any) -> None:
        """For a key without a colon, which is the rest of the unquoted text before it."""
        start, end = event.start_mark, event.end_mark
        if not getattr(event, "style", None) and not self.source.lines[end.line][end.column :].lstrip().startswith(":"):
            message = "a comma ends the text before this, so this is a key whose value is null"
            hint = "Put quotes around text that holds a comma. If null is meant, add ': null'."
            at = self.source.position(start.line, start.column)
            self.problems.append(Problem.warning(WarningCode.UNQUOTED_COMMA, message, hint, at))

    def merge(self, entries: Map, merged: Json, event: Any) -> None:
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, Map):
                self.report(event, "only mappings can be merged with <<", "Point the alias at a mapping.")
                continue
            for key in other:
                if key not in entries:
                    entries[key] = other[key]
                    entries.spans[key] = other.spans[key]

    def report(self, event: Any, message: str, hint: str) -> None:
        self.problems.append(
            Problem(message, hint, self.source.position(event.start_mark.line, event.start_mark.column))
        )

    def fatal(self, event: Any, message: str, hint: str) -> WorkbenchError:
        self.report(event, message, hint)
        return InvalidFileError(self.problems)


def _span(key_event: Any, value_event: Any, written: str | None) -> Span:
    key, value = key_event.start_mark, value_event.start_mark
    return Span(key.line, key.column, value.line, value.column, written)


def _syntax_problem(error: yaml.MarkedYAMLError, source: Source) -> Problem:
    mark = error.problem_mark or error.context_mark
    position = source.position(mark.line, mark.column) if mark else source.position(0, 0)
    line, reason, context = position.source_line, error.problem or "", error.context or ""
    opened = error.context_mark
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return Problem("this line is indented with a tab", "YAML is indented with spaces only.", position)
    if line.startswith("```"):
        return Problem("this line is a Markdown fence", "Remove the lines that start with ```.", position)
    # Without a real space after its colon, a line is text that runs on, and the parser stumbles only later.
    for number in range(position.line - 1, max(position.line - 4, -1), -1):
        if number < len(source.lines) and (found := re.match(r"[ -]*[\w-]+:\xa0", source.lines[number])):
            message, hint = "a non-breaking space follows this colon", "Replace it with an ordinary space."
            return Problem(message, hint, source.position(number, found.end() - 1))
    if "depth" in reason:  # The scanner reads ahead, and may meet its own limit before we meet ours.
        return Problem(*_TOO_DEEP, position)
    if mark and "escape" in reason and (pair := _SURROGATE_PAIR.match(line, mark.column - 2)):
        code = ord(json.loads(f'"{pair[0]}"'))
        hint = f"Write the character itself, or \\U{code:08X}."
        return Problem(f"YAML does not read JSON's pair of escapes {pair[0]}", hint, position)
    if "escape" in reason or "hexdecimal" in reason:
        hint = "Use single quotes for patterns and Windows paths: there a backslash is just a backslash."
        return Problem("unknown escape in double quotes", hint, position)
    if mark and (template := _UNQUOTED_TEMPLATE.search(line)) and not _inside_quotes(line, template.start(1)):
        return Problem(_TEMPLATE_MESSAGE, _TEMPLATE_HINT, source.position(mark.line, template.start(1)))
    if opened and "quoted scalar" in context:
        return Problem(
            "this quote is never closed", "Add the closing quote.", source.position(opened.line, opened.column)
        )
    if opened and "simple key" in context:
        hint = "Write 'key: value', with a space after the colon."
        return Problem("this line is not a key with a value", hint, source.position(opened.line, opened.column))
    if re.search("[“”‘’]", line):
        hint = "Replace the curly quotes with straight ones."
    elif "\xa0" in line:
        hint = "Replace the non-breaking spaces on this line with ordinary ones."
    elif opened and "flow" in context:
        hint = (
            f"Close the bracket on line {opened.line + 1}, "
            f"and quote any value inside it that holds [ ] {{ }} or a comma."
        )
    elif "mapping values" in reason:
        hint = "Check the indentation, and quote any value that holds ': '."
    else:
        hint = "Check the indentation and the quotes here and on the line before."
    return Problem(f"invalid YAML: {reason}", hint, position)


def _inside_quotes(line: str, column: int) -> bool:
    return line.count('"', 0, column) % 2 == 1 or line.count("'", 0, column) % 2 == 1


def _unreadable_character(source: Source) -> Problem:
    found = yaml.reader.Reader.NON_PRINTABLE.search(source.text)
    before = LINE_BREAK.split(source.text[: found.start() if found else 0])
    message = f"the character U+{ord(found[0]):04X} is not allowed in YAML" if found else "the file is not YAML"
    hint = 'Remove it, or write it as an escape in double quotes, such as "\\x1b".'
    return Problem(message, hint, source.position(len(before) - 1, len(before[-1])))
