import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.engine.expressions.gjson import grab, parse_gjson
from mcp_workbench.engine.expressions.paths import NoMatchError

DOCUMENT = """ {"items": [
  {"id": 1, "state": "open", "title": "A (b]", "done": false, "tags": ["x"]},
  {"id": 20, "state": "shut", "title": "é\\n", "done": true, "tags": ["x", "y"], "by": {"name": "n.o"}},
  {"id": 3, "state": "open", "title": "C", "done": false, "tags": []}
], "a.b": 1, "0": "zero", "@type": "T", "big": 12345678901234567890123, "price": 2.50, "whole": 1e3, "none": null} """


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (".items.0.state", "open"),
        ("items.1.title", "é\n"),
        ("items.1.by", '{"name": "n.o"}'),
        ("items.#", "3"),
        ("items.#.id", "[1,20,3]"),
        ("items.#.tags.#", "[1,2,0]"),
        ("items.#.by.name", '["n.o"]'),
        ('items.#(state=="open").title', "A (b]"),
        ('items.#[state=="open"].id', "1"),
        ('items.#(state=="open")#.id', "[1,3]"),
        ('items.#[state!="open"]#.id', "[20]"),
        ('items.#(state=="gone")#', "[]"),
        ('items.#(title=="A (b]").id', "1"),
        ('items.#(by.name == "n.o").id', "20"),
        ("items.#(id>3).id", "20"),
        ("items.#(id<=3)#.id", "[1,3]"),
        ('items.#(id="3").title', "C"),
        ("items.#(done==true).id", "20"),
        ("items.#(tags.#>1).id", "20"),
        ("items.#(by).id", "20"),
        ('items.#(state%"s*t").id', "20"),
        ('items.#(state!%"s???")#.id', "[1,3]"),
        ('items.1.tags.#(=="y")', "y"),
        (r"a\.b", "1"),
        (".0", "zero"),
        ("@type", "T"),
        ("big", "12345678901234567890123"),
        ("price", "2.5"),
        ("whole", "1000"),
        ("none", ""),
    ],
)
def test_paths(path, expected):
    assert grab(DOCUMENT, parse_gjson(path)) == expected


@pytest.mark.parametrize(
    "path", ["item", "items.3", "items.-1", "items.id", "#", "big.a", "items.#(id==4)", "items.#(none==1)"]
)
def test_no_match(path):
    with pytest.raises(NoMatchError):
        grab(DOCUMENT, parse_gjson(path))


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("items.@reverse", "modifiers"),
        ("items|0", "pipes"),
        ("items.#(id>1)#|#", "pipes"),
        ("it*.0", "wildcards"),
        ("{a,b}", "multipaths"),
        ("[a,b]", "multipaths"),
        ("!true", "literals"),
        ("..0", "JSON lines"),
        ("#(a==~true)", "tilde"),
        ('#(tags.#(=="x"))', "nested filters"),
        ("#(a==1 && b==2)", "&&"),
        ("#(a==1", "never closed"),
        ("#(a==)", "not a condition"),
        ("a..b", "a key is missing"),
        ("a.", "left over"),
    ],
)
def test_other_syntax_is_refused_by_name(path, words):
    with pytest.raises(WorkbenchError) as refusal:
        parse_gjson(path)
    assert words in refusal.value.message


@given(st.dictionaries(st.text(min_size=1), st.lists(st.text(), min_size=1), min_size=1), st.sampled_from([None, 2]))
def test_any_key_can_be_reached(data, indent):
    for key, items in data.items():
        path = "".join(f"\\{character}" for character in key) + f".{len(items) - 1}"
        assert grab(json.dumps(data, indent=indent), parse_gjson(path)) == items[-1]
