"""Paths as RFC 9535 writes them work, or are refused with what to write instead."""

import pytest

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.engine.expressions.paths import parse_path

NOTES = [
    {"id": 1, "title": "a\nb", "tags": ["x"], "größe": 3, "done": False},
    {"id": 2, "title": "café 😀", "tags": [], "größe": 2, "done": True},
    {"id": 3, "title": "length(@) == False 7", "tags": ["x", "y"], "a\tb": 1},
]


@pytest.mark.parametrize(
    ("path", "found"),
    [
        (r'$[?(@.title == "a\nb")].id', [1]),
        (r"$[?(@.title == 'caf\u00e9 \ud83d\ude00')].id", [2]),
        (r"$[2]['a\tb']", 1),
        ("$[?(@.title == 'length(@) == False 7')].id", [3]),
        ("$[?(@.done == false)].id", [1]),
        (r"$[?(@.title =~ '\d$')].id", [3]),
        (r"$[?(@.title =~ '\\d$')].id", [3]),
        ("$[?length(@.tags) > 0].id", [1, 3]),
        ("$[?(length(@['tags']) == 2 && @.id > 1)].id", [3]),
        ("$[?match(@.title, 'caf.*')].id", [2]),
        ("$[?match(@.title, 'caf|x')].id", []),
        ("$[?search(@.title, 'af')].id", [2]),
        ("$..größe", [3, 2]),
        ("$[*].größe", [3, 2]),
        ("$[?(@.id == @.größe)].id", [2]),
        ("$[?(@.größe > 2)].id", [1]),
    ],
)
def test_a_path_finds_what_the_standard_says(path, found):
    assert parse_path(path).find(lambda root, keys: NOTES) == found


@pytest.mark.parametrize(
    ("path", "message", "hint"),
    [
        ("$[?(@.done == False)]", "does not know False", "Write false"),
        ("$[?(@.done != None)]", "does not know None", "Write null"),
        (r"$[?(@.title == 'C:\users')]", r"the escape \u", "for a backslash"),
        ("$[?!search(@.title, 'af')]", "valid JSONPath, but", "not: true"),
        ("$[?!(@.id == 1)]", "valid JSONPath, but", "!="),
        ("$[?count(@.*) > 1]", "valid JSONPath, but", "length(@.tags)"),
        ("$[?(@.id == length(@.tags))]", "valid JSONPath, but", "on the left"),
        (r"$[?match(@.title, '\\p{L}')]", "is not supported", "[A-Z]"),
        ("$[?(@.title =~ '(')]", "invalid regular expression", "backslash"),
    ],
)
def test_what_is_not_understood_is_refused(path, message, hint):
    with pytest.raises(WorkbenchError) as refusal:
        parse_path(path)
    assert message in refusal.value.message
    assert hint in refusal.value.hint
