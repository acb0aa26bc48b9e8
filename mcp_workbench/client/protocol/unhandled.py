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
