"""Python's and Node's tracebacks in a program's output, cut down to the exception and its author's own frames."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

from mcp_workbench.core.tracebacks.rich_logs import unwrapped

_MAX_FRAMES = 5
_MAX_MESSAGE_LINES = 6
_MAX_CAUSES = 2

_SIGN = re.compile(r"Traceback \(most|Group Traceback$|^\s+at .*:\d+:\d+\)?( \{)?$")
_HEADER = re.compile(r"(Exception Group )?Traceback \(most recent call last\):$")
_LINK = re.compile(r"The above exception was the direct cause|During handling of the above exception")
_GROUP_MARGIN = re.compile(r"^ +[|+]( |$)")
_GROUP_RULE = re.compile(r" +\+-[-+ \d.]*$")
_PYTHON_FRAME = re.compile(r'\s+File "(?P<file>.+)", line (?P<line>\d+)(, in (?P<function>.+))?$')
_PYTHON_EXCEPTION = re.compile(r"[A-Za-z_][\w.<>]*(: |:?$)")
_LOG_LINE = re.compile(r"\[?(\d+[-/:]\d+|DEBUG|INFO|WARN|ERROR|CRITICAL)")
_NODE_FRAME = re.compile(r"\s+at (async )?((?P<function>.+?) \()?(?P<file>.+?)(:(?P<line>\d+):\d+)?\)?( \{|,)?$")
_NODE_EXCEPTION = re.compile(r"\b\w*(Error|Exception)( \[\w+\])?(: |$)")
_NODE_OMISSION = re.compile(r"\s+\.\.\. \d+ lines matching")

_RUNTIME = re.compile(r"^(<|node:|index \d)|/lib/python[\d.]+t?/(?!(site|dist)-packages/)|/Lib/(?!site-packages/)")
_INSTALLED = re.compile(r"/(site-packages|dist-packages|node_modules)/")
_FRAMEWORK = re.compile(
    r"/(site|dist)-packages/(mcp|fastmcp|anyio|starlette|uvicorn|pydantic|click)/"
    r"|/node_modules/(@modelcontextprotocol/(sdk|server|core)|fastmcp|zod|express)/"
)


class _Frame(NamedTuple):
    file: str
    line: str
    function: str | None
    code: str = ""

    def lies_in(self, places: Sequence[re.Pattern[str]]) -> bool:
        return any(place.search(self.file.replace("\\", "/")) for place in places)

    def __str__(self) -> str:
        function = f" in {self.function}" if self.function else ""
        return f"  at {self.file}:{self.line}{function}" + (f": {self.code}" if self.code else "")


@dataclass
class _Exception:
    message: list[str] = field(default_factory=list)
    frames: list[_Frame] = field(default_factory=list)
    """The innermost comes first."""


class Condensed(NamedTuple):
    """A program's output, with each traceback cut down."""

    lines: list[str]
    raised: list[str]
    """The last of them: the exception, and then its frames and causes. Empty if there is none."""


def condense(lines: Sequence[str]) -> Condensed:
    if not any(map(_SIGN.search, lines)):
        return Condensed(list(lines), [])
    lines = unwrapped(lines)
    kept: list[str] = []
    raised: list[str] = []
    index = plain_from = 0
    while index < len(lines):
        chain: list[_Exception] = []
        if _HEADER.search(lines[index]):
            chain, end = _read_python(lines, index)
        elif _SIGN.search(lines[index]) and _NODE_FRAME.match(lines[index]):
            heading = _node_heading(kept[max(plain_from, len(kept) - 20) :])
            if heading:
                del kept[-len(heading) :]
                chain, end = _read_node(lines, index, heading)
        if chain:
            raised = list(_described(chain))
            kept += raised
            index, plain_from = end, len(kept)
        else:
            kept.append(lines[index])
            index += 1
    return Condensed(kept, raised)


def _read_python(lines: Sequence[str], start: int) -> tuple[list[_Exception], int]:
    """The chain that begins there, its outermost exception first, and where it ends."""
    chain: list[_Exception] = []
    is_linked = in_group = False
    end = start
    for index in range(start, len(lines)):
        raw = lines[index]
        in_group = bool(_GROUP_MARGIN.match(raw) or _GROUP_RULE.match(raw)) and (in_group or "Group Traceback" in raw)
        line = _GROUP_MARGIN.sub("", raw) if in_group else raw
        if _HEADER.search(line):
            if chain and not (is_linked or in_group):
                break
            chain.insert(0, _Exception())
            is_linked = False
        elif _LINK.match(line) or (in_group and _GROUP_RULE.match(raw)):
            is_linked = bool(line.strip(" +-"))  # A rule without a number closes a group.
        elif not line.strip():
            continue
        elif is_linked:  # An exception that was never raised has no traceback.
            chain.insert(0, _Exception([line]))
            is_linked = False
        elif chain[0].message:
            # Nothing marks the end of a message, unless the chain goes on.
            ahead = lines[index : index + _MAX_MESSAGE_LINES * 5]
            stop = next((text for text in ahead if _LINK.match(text) or _HEADER.search(text)), "")
            if not in_group and (_LOG_LINE.match(line) or not _LINK.match(stop)):
                break
            chain[0].message.append(line)
        elif found := _PYTHON_FRAME.match(line):
            chain[0].frames.insert(0, _Frame(found["file"], found["line"], found["function"]))
        elif line.startswith(" "):
            if (frames := chain[0].frames) and not frames[0].code and line.startswith("    "):
                frames[0] = frames[0]._replace(code=line.strip())
        elif _PYTHON_EXCEPTION.match(line):
            chain[0].message.append(line)
        else:
            break
        end = index + 1
    return (chain if all(exception.message for exception in chain) else []), end


def _node_heading(before: list[str]) -> list[str]:
    """The lines above a stack that hold its exception."""
    start = next((index for index in reversed(range(len(before))) if _NODE_EXCEPTION.search(before[index])), None)
    return before[-1:] if start is None else before[start:]


def _read_node(lines: Sequence[str], start: int, heading: list[str], depth: int = 0) -> tuple[list[_Exception], int]:
    exception = _Exception([heading[0].strip(), *heading[1:]])
    end = start
    while end < len(lines) and ((found := _NODE_FRAME.match(lines[end])) or _NODE_OMISSION.match(lines[end])):
        if found and found["line"]:
            file = found["file"]
            file = unquote(file.removeprefix("file://")) if file.startswith("file://") else file
            exception.frames.append(_Frame(file, found["line"], found["function"]))
        end += 1
    has_cause = end < len(lines) - 1 and lines[end].lstrip().startswith("[cause]: ")
    if has_cause and depth < _MAX_CAUSES and _NODE_FRAME.match(lines[end + 1]):
        causes, end = _read_node(lines, end + 1, [lines[end].replace("[cause]: ", "", 1)], depth + 1)
        return [exception, *causes], end + (end < len(lines) and lines[end].strip() == "}")
    return [exception], end


def _described(chain: list[_Exception]) -> Iterator[str]:
    """What only passed through libraries is a wrapper. An installed server's own code lies among the libraries."""
    for foreign in ((_RUNTIME, _INSTALLED), (_RUNTIME, _FRAMEWORK)):
        own = [[frame for frame in exception.frames if not frame.lies_in(foreign)] for exception in chain]
        if any(own):
            break
    shown = [
        (exception, frames)
        for exception, frames in zip(chain, own, strict=True)
        if frames and not exception.message[0].startswith(("ExceptionGroup", "BaseExceptionGroup"))
    ] or [(chain[-1], own[-1] or chain[-1].frames[:1])]
    for number, (exception, frames) in enumerate([shown[0], *shown[1:][-_MAX_CAUSES:]]):
        yield ("caused by " if number else "") + exception.message[0]
        yield from exception.message[1:_MAX_MESSAGE_LINES]
        yield from map(str, frames[:_MAX_FRAMES])
        if len(frames) > _MAX_FRAMES:
            yield f"  … {len(frames) - _MAX_FRAMES:,} more"
