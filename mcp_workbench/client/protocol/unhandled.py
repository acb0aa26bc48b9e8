"""Telling an error that a tool's author planned from an exception that nobody handled."""

import re

from mcp_workbench.client.protocol.error_codes import INTERNAL_ERROR
from mcp_workbench.core.jsonvalue import JsonObject, as_object, leaves

# A frame as Python, JavaScript, the JVM, .NET, Go and Ruby write it. Quotes may be escaped, in JSON.
STACK_TRACE = (
    r'Traceback \(most recent call last\)|File \\?"[^"\n]+", line \d+, in '
    r"|(?:\n|\\n)\s*at [^\n]{1,300}(?::\d+:\d+|\.(?:java|kt|scala):\d+|:line \d+)|goroutine \d+ \[|\.rb:\d+:in "
)
# What a runtime says of an exception that nobody planned for. Most SDKs pass on its message without its type, which for
# a KeyError is only the key, and some tell nothing but the tool's name. Phrases that an author may choose stay out.
UNPLANNED = (
    r"^Error (?:executing|calling) tool \S+(?:: '\w*')?$|(?i:\binternal (?:server )?error\b)"
    r"|\b(?:Type|Key|Index|Attribute|Name|Reference|ZeroDivision|Recursion|Overflow|UnboundLocal|Assertion)Error\b"
    r"|Null(?:Pointer|Reference)Exception|nil pointer|'NoneType' object|object has no attribute|index out of range"
    r"|unsupported operand type|Cannot read propert|is not a function|is not iterable|Maximum call stack"
    r"|object is not (?:subscriptable|callable)|not supported between instances|can only concatenate|has no len\(\)"
    r"|invalid literal for int|could not convert string to float|float division by zero|integer .{0,12}modulo by zero"
    r"|math (?:domain|range) error|codec can't (?:en|de)code|maximum recursion depth|values to unpack"
    r"|(?:max|min)\(\) (?:arg|iterable)|pop from empty|Cannot (?:destructure|set) propert|Cannot convert undefined"
    r"|Invalid (?:time value|count value:|(?:array|string) length$)|Reduce of empty array"
)
# An SDK that checks its own tool's result sends an error in place of a bad one.
BAD_OUTPUT = r"Output validation error|validation errors? for \w+Output\b"
BAD_RESULT = r"Invalid tools/call result"

SEARCHED = 100_000

# How the text of a caught exception starts: with its type, with a word for failure, or as a runtime words it.
_FAILURE = re.compile(
    r"""\W{0,4}(?:(?:(?:success|ok)["']: ?[fF]alse,\s*["'])?error["']: ?["'](?=\w))?"""
    r"(?:(?:[a-z]\w*\.)*[A-Z]\w{0,40}(?:Error|Exception)(?:: |\(['\"]| \[)|(?:Error|ERROR|Exception|panic): "
    r"|Error [a-z]+ing\b.{0,80}: "
    r"|(?:An? (?:unexpected )?|Unexpected |Internal (?:server )?)error(?: occurred.{0,80})?: "
    r"|Failed to .{1,80}: .{0,80}(?:Error|Exception|Errno|E[A-Z]{4,})|\[(?:Errno|WinError) -?\d+\] "
    r"|(?:connect |getaddrinfo )?E(?:NOENT|ACCES|CONNREFUSED|CONNRESET|TIMEDOUT|NOTFOUND)[: ]"
    r"|Cannot (?:read|set|destructure) propert|\w+' object (?:has no attribute|is not )|unsupported operand type"
    r"|(?:list|tuple|string) index out of range$|(?:float )?division by zero$|invalid literal for int\(\)"
    r"|could not convert string to float: |[\w.]{1,80} is not (?:a function|iterable)$)"
)
_FAILURE_LINES = 5
_TRACE_HEAD = 600
TRACE_START = 200
"""Further down in a success, a trace is likely to be content, such as a log or a bug report."""


def reads_as_failure(text: str) -> bool:
    """Whether a text is that of an exception, and not a document that mentions one."""
    if _FAILURE.match(text) and text.count("\n", 0, SEARCHED) < _FAILURE_LINES:
        return True
    head = text[:_TRACE_HEAD]
    may_be_trace = "Traceback (" in head or "  at " in head or "\tat " in head or "goroutine " in head
    return may_be_trace and (trace := re.search(STACK_TRACE, head)) is not None and trace.start() < TRACE_START


def sign_of_unhandled(values: JsonObject) -> str | None:
    """What shows that an answer's error was not planned, if anything does."""
    error, text = as_object(values["error"]), values["text"][:SEARCHED]
    texts = [text, *(leaf[:SEARCHED] for _, leaf in leaves(error.get("data")) if isinstance(leaf, str))]
    if any(re.search(STACK_TRACE, each) for each in texts):
        return "it holds a stack trace"
    if re.search(f"{BAD_OUTPUT}|{BAD_RESULT}", text):
        return "the server held back a malformed result"
    if error.get("code") == INTERNAL_ERROR:
        return f"its code is {INTERNAL_ERROR}, internal error"
    return f'it says "{found[0]}"' if (found := re.search(UNPLANNED, text)) else None
