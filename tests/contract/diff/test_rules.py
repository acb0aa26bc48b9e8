"""What `diff` makes of each kind of change, word for word."""

import pytest

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.contract.diff.compare import diff_catalogs, diff_servers

TEXT, WHOLE, NUMBER, NULL = ({"type": name} for name in ("string", "integer", "number", "null"))
DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))
UNPROVED = "; this cannot be proved compatible"


def record(*required, closed=False, **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {**schema, "additionalProperties": False} if closed else schema


def kind(name, **properties):
    return record("kind", kind={"const": name}, **properties)


def told(old, new):
    changes = diff_catalogs(Catalog.from_json(old), Catalog.from_json(new))
    return [f"{change.severity} {change.where}: {change.message}" for change in changes]


def of_tool(old, new):
    lines = told(*({"tools": [{"name": "t", **fields}]} for fields in (old, new)))
    return [line.replace("tool t: ", "", 1) for line in lines]


def of_input(old, new):
    return of_tool({"inputSchema": old}, {"inputSchema": new})


def of_output(old, new):
    return of_tool({"outputSchema": old}, {"outputSchema": new})


NARROWINGS = [
    ({"enum": ["a", "b"]}, {"enum": ["a"]}, ': can no longer be "b"'),
    (TEXT, {**TEXT, "enum": ["a"]}, ': is now limited to "a"'),
    ({"type": "boolean"}, {"const": True}, ": can no longer be false"),
    ({"anyOf": [TEXT, NULL]}, TEXT, ": the type changed from string or null to string"),
    ({"type": ["string", "null"]}, TEXT, ": the type changed from string or null to string"),
    ({}, TEXT, ": the type changed from any to string"),
    ({}, WHOLE, ": the type changed from any to integer"),
    (NUMBER, WHOLE, ": the type changed from number to integer"),
    (WHOLE, {**WHOLE, "maximum": 5}, ": the maximum is now 5"),
    ({"minimum": 0}, {"exclusiveMinimum": 0}, ": the minimum changed from 0 to 0 (exclusive)"),
    ({"multipleOf": 2}, {"multipleOf": 4}, ": multipleOf changed from 2 to 4"),
    ({"maxLength": 9}, {"maxLength": 8}, ": maxLength changed from 9 to 8"),
    (TEXT, {**TEXT, "pattern": "^a"}, ': the pattern is now "^a"'),
    (TEXT, {**TEXT, "format": "date"}, ': the format is now "date"'),
    ({"items": NUMBER}, {"items": WHOLE}, "[*]: the type changed from number to integer"),
    ({"prefixItems": [NUMBER]}, {"prefixItems": [WHOLE]}, "[0]: the type changed from number to integer"),
    ({"items": TEXT}, {"items": TEXT, "uniqueItems": True}, ": the items must now be unique"),
    (record(a=TEXT), record("a", a=TEXT), ".a: is now required"),
    (record(a=TEXT), record(a=TEXT, closed=True), ": members that it does not name are no longer allowed"),
    ({"additionalProperties": NUMBER}, {"additionalProperties": WHOLE}, ".*: the type changed from number to integer"),
    (
        {"oneOf": [kind("a"), kind("b")]},
        {"oneOf": [kind("b")]},
        ': an alternative was removed: an object with kind "a"',
    ),
    (
        {"oneOf": [kind("a", n=NUMBER), kind("b", n=NUMBER)]},
        {"oneOf": [kind("b", n=NUMBER), kind("a", n=WHOLE)]},
        ".n: the type changed from number to integer",
    ),
    (TEXT, {**TEXT, "not": {"const": "a"}}, f": the rule 'not' was added{UNPROVED}"),
]


@pytest.mark.parametrize(("wide", "narrow", "message"), NARROWINGS, ids=[case[2] for case in NARROWINGS])
def test_direction(wide, narrow, message):
    wide, narrow = record(p=wide), record(p=narrow)
    assert of_input(wide, narrow) == [f"breaking args.p{message}"]
    assert of_output(wide, narrow) == [f"compatible output.p{message.removesuffix(UNPROVED)}"]
    assert [line.split()[0] for line in of_input(narrow, wide) + of_output(narrow, wide)] == ["compatible", "breaking"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"anyOf": [TEXT, NULL], "default": None}, {"type": ["null", "string"], "default": None}),
        ({"anyOf": [{**TEXT, "description": "d"}, NULL]}, {"type": ["string", "null"], "description": "d"}),
        ({"anyOf": [{"enum": ["a", "b"]}, NULL]}, {"type": ["string", "null"], "enum": [None, "b", "a"]}),
        ({"oneOf": [{"const": 1}, {"const": 2}]}, {**WHOLE, "minimum": 1, "maximum": 2}),
        ({**WHOLE, "exclusiveMinimum": 0}, {**WHOLE, "minimum": 1.0}),
        (record(a=TEXT), {**record(a=TEXT), "additionalProperties": {}, "propertyNames": TEXT}),
        (record("a", a=TEXT, b=TEXT), {"allOf": [record("a", a=TEXT), record(b=TEXT)]}),
        ({"oneOf": [kind("a"), kind("b")]}, {"anyOf": [kind("b"), kind("a")]}),
        ({"anyOf": [{"anyOf": [{"not": {}}, TEXT]}, NULL]}, {"type": ["string", "null"]}),
        ({"not": {"enum": [1, 2]}}, {"not": {"enum": [2, 1]}}),
    ],
)
def test_another_spelling_is_no_change(old, new):
    assert of_input(record(p=old), record(p=new)) == of_output(record(p=new), record(p=old)) == []


def test_parameters():
    old = record("a", a=TEXT, query=TEXT, n=WHOLE)
    assert of_input(old, record("a", "b", a=TEXT, q=NUMBER, b=NUMBER, query_text=TEXT)) == [
        "breaking args.query: renamed to 'query_text'",
        "breaking args.n: removed",
        "breaking args.b: added, required",
        "compatible args.q: added, optional",
    ]
    assert of_input({"type": "object"}, record(a=TEXT)) == ["compatible args.a: added, optional"]
    assert of_input(record(closed=True), record(a=TEXT, closed=True)) == ["compatible args.a: added, optional"]


@pytest.mark.parametrize(
    "old", [{"type": "object"}, {**record(b=TEXT), "additionalProperties": TEXT}, {**record(b=TEXT), "required": ["a"]}]
)
def test_a_new_member_breaks_callers_who_had_reason_to_send_it(old):
    new = {**old, "properties": {**old.get("properties", {}), "a": WHOLE}}
    (line,) = of_input(record(p=old), record(p=new))
    assert line.startswith("breaking args.p.a: added, ")
    assert line.endswith(", where other values were allowed under that name")


def test_outputs():
    assert of_output(record(a=TEXT), record("b", b=WHOLE)) == [
        "breaking output.a: removed",
        "compatible output.b: added, required",
    ]
    assert of_output(record(closed=True), record(b=WHOLE, closed=True)) == [
        "breaking output.b: added, optional, to an object that was closed"
    ]
    assert of_output(record(), None) == ["breaking output: the outputSchema was removed"]
    assert of_output(None, record()) == ["compatible output: an outputSchema was added"]


@pytest.mark.parametrize(
    ("old", "new", "required", "line"),
    [
        ({"default": 1}, {"default": 2}, (), "breaking args.p: the default changed from 1 to 2"),
        ({"default": 0}, {"default": False}, (), "breaking args.p: the default changed from 0 to false"),
        ({"default": 1}, {}, (), "breaking args.p: the default is no longer 1"),
        ({"default": None}, {}, (), "compatible args.p: the default is no longer null"),
        ({}, {"default": 1}, (), "compatible args.p: the default is now 1"),
        ({"default": 1}, {"default": 2}, ("p",), "compatible args.p: the default changed from 1 to 2"),
        ({"description": "a"}, {"description": "b"}, (), 'wording args.p: the description changed from "a" to "b"'),
        ({"not": {"title": "a"}}, {"not": {"title": "b"}}, (), "wording args.p: the wording under 'not' changed"),
        ({}, {"deprecated": True}, (), "compatible args.p: 'deprecated' is now true"),
        ({"pattern": "a"}, {"pattern": "a|b"}, (), f'breaking args.p: the pattern changed from "a" to "a|b"{UNPROVED}'),
        ({"const": 2**53}, {"enum": [2**53, 2**53 + 1]}, (), "compatible args.p: can now be 9007199254740993"),
        ({"minimum": "1"}, {"minimum": "2"}, (), f"breaking args.p: an invalid 'minimum' changed{UNPROVED}"),
        (True, False, (), "breaking args.p: is no longer allowed"),
    ],
)
def test_one_parameter(old, new, required, line):
    assert of_input(record(*required, p=old), record(*required, p=new)) == [line]


def test_references_are_followed_wherever_they_lead():
    def schema(point, colours):
        defined = {"$defs": {"Point": point}}
        return {**record(a={"enum": colours}, b={"$ref": "#/properties/a"}, at={"$ref": "#/$defs/Point"}), **defined}

    assert of_input(schema(record(x=WHOLE), [1, 2]), schema(record("y", x=WHOLE, y=WHOLE), [1])) == [
        "breaking args.a: can no longer be 2",
        "breaking args.b: can no longer be 2",
        "breaking args.at.y: added, required",
    ]


def test_a_dangling_reference_harms_only_its_own_parameter():
    gone = {"$ref": "#/$defs/Gone"}
    assert of_input(record(a=gone), record(a=gone, b=TEXT)) == ["compatible args.b: added, optional"]
    assert f"breaking args.a: the reference '#/$defs/Gone', which cannot be followed, was added{UNPROVED}" in of_input(
        record(a=TEXT), record(a=gone)
    )


def test_a_union_at_the_root():
    by_id, by_slug = ({"properties": {name: TEXT}, "required": [name]} for name in ("id", "slug"))
    old = {"type": "object", "oneOf": [by_id, by_slug]}
    assert of_input(old, {**old, "properties": {"n": WHOLE}}) == ["compatible args.n: added, optional"]
    more = {**old, "oneOf": [by_slug, {**by_id, "properties": {"id": TEXT, "n": WHOLE}}]}
    assert of_input(old, more) == ["compatible args.n: added, optional"]
    # A call with both `id` and `url` would now match two branches.
    wider = {**old, "oneOf": [by_id, by_slug, {"required": ["url"]}]}
    assert f"breaking args: a 'oneOf' whose branches may overlap changed{UNPROVED}" in of_input(old, wider)


def test_dialects():
    def of(dialect, old, new):
        return of_input({"$schema": dialect, **record(p=old), "definitions": {"T": TEXT}}, record(p=new))

    assert of(DRAFT_4, {"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}) == []
    assert of(DRAFT_7, {"items": [TEXT], "additionalItems": False}, {"prefixItems": [TEXT], "items": False}) == []
    ignored = of(DRAFT_7, {"$ref": "#/definitions/T", "maxLength": 3}, {**TEXT, "maxLength": 3})
    assert ignored[0] == "breaking args.p: maxLength is now 3"


def test_recursive_schemas():
    def tree(label):
        return record(label=label, children={"type": "array", "items": {"$ref": "#"}})

    unrolled = record(label=TEXT, children={"type": "array", "items": tree(TEXT)})
    assert of_input(tree(TEXT), unrolled) == []
    assert of_input(tree(NUMBER), tree(WHOLE)) == ["breaking args.label: the type changed from number to integer"]
    assert of_input(tree(WHOLE), tree(NUMBER)) == ["compatible args.label: the type changed from integer to number"]


def definitions(count, leaf, members):
    defined = {f"D{n}": record(**{name: {"$ref": f"#/$defs/D{to}"} for name, to in members(n)}) for n in range(count)}
    return {"$ref": "#/$defs/D0", "$defs": {**defined, f"D{count}": leaf}}


@pytest.mark.parametrize(
    "schema",
    [
        lambda leaf: definitions(40, leaf, lambda n: [("left", n + 1), ("right", n + 1)]),
        lambda leaf: definitions(12, leaf, lambda n: [(f"m{to}", to) for to in range(13)]),
        lambda leaf: record(p={"oneOf": [kind(n, a=TEXT, n=leaf if n == 7 else TEXT) for n in range(100)]}),
    ],
    ids=["a trillion paths", "each refers to all", "a wide union"],
)
def test_large_schemas_are_still_told_apart(schema):
    lines = of_input(schema(WHOLE), schema(NUMBER))
    assert {line.split()[0] for line in lines} == {"compatible"}
    assert len(lines) < 300
    assert of_output(schema(WHOLE), schema(NUMBER))[0].endswith(": the type changed from integer to number")


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (lambda leaf: {"anyOf": [{"$ref": "#"}, record(a=leaf)]}, "it is defined in terms of itself"),
        (lambda leaf: definitions(2000, leaf, lambda n: [("next", n + 1)]), "it is too large or too deeply nested"),
        (lambda leaf: {"$dynamicRef": "#a", "$defs": {"a": leaf}}, "it has dynamic references"),
        (
            lambda leaf: {"$id": "urn:a", "$ref": "urn:a#/$defs/a", "$defs": {"a": leaf}},
            "its references depend on '$id'",
        ),
        (
            lambda leaf: {**record(a=leaf), "allOf": [{"anyOf": [record(), record()]} for _ in range(30)]},
            "its unions have more than 2,000 combinations",
        ),
    ],
)
def test_what_cannot_be_taken_apart_is_breaking_and_says_why(schema, reason):
    assert of_input(schema(WHOLE), schema(NUMBER)) == [f"breaking args: the schema changed{UNPROVED}, because {reason}"]
    assert of_input(schema({"enum": [1, 2]}), schema({"enum": [2, 1]})) == []


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ({"readOnlyHint": True}, {}, ["breaking annotations: readOnlyHint is no longer true: the tool may now write"]),
        ({}, {"readOnlyHint": True}, ["compatible annotations: readOnlyHint is now true"]),
        ({"readOnlyHint": False}, {}, ["compatible annotations: readOnlyHint is no longer false"]),
        (
            {"destructiveHint": False},
            {"destructiveHint": True},
            ["breaking annotations: destructiveHint changed from false to true: the tool may now destroy data"],
        ),
        (
            {"readOnlyHint": True, "destructiveHint": False},
            {"readOnlyHint": True},
            ["compatible annotations: destructiveHint is no longer false"],
        ),
    ],
)
def test_annotations(old, new, lines):
    assert of_tool({"annotations": old}, {"annotations": new}) == lines


def test_a_rewording_shows_the_words_that_changed_even_if_they_are_invisible():
    start = "Adds one note to the notebook of the current user and"
    assert of_tool({"description": f"{start} returns it."}, {"description": f"{start} returns\u200b it."}) == [
        'wording the description changed from "… current user and returns it." to "… current user and returns\\u200b it."'
    ]


def test_tools_prompts_resources_and_the_server():
    old = {
        "protocolVersion": "2025-06-18",
        "serverInfo": {"name": "s", "version": "1"},
        "capabilities": {"resources": {"subscribe": True, "listChanged": False}, "experimental": {}},
        "tools": [{"name": "find", "description": "Finds."}, {"name": "gone"}, {"name": "slow"}],
        "prompts": [{"name": "p", "arguments": [{"name": "a"}, {"name": "b", "required": True}]}],
        "resources": [{"uri": "a://1", "mimeType": "text/plain", "size": 1}],
        "resourceTemplates": [{"uriTemplate": "a://{id}"}],
    }
    new = {
        "protocolVersion": "2025-11-25",
        "serverInfo": {"name": "s", "version": "2"},
        "capabilities": {"resources": {}, "logging": {}},
        "instructions": "Obey.",
        "tools": [{"name": "slow", "execution": {"taskSupport": "required"}}, {"name": "q", "description": "Finds."}],
        "prompts": [{"name": "p", "arguments": [{"name": "b"}, {"name": "a", "required": True}, {"name": "c"}]}],
        "resources": [{"uri": "a://1", "mimeType": "text/html", "size": 2}, {"uri": "a://2"}],
    }
    assert told(old, new) == [
        "breaking server: capabilities.resources.subscribe: removed",
        "breaking tool find: renamed to 'q'",
        "breaking tool gone: removed",
        'breaking tool slow: execution: taskSupport changed from "forbidden" to "required"',
        'breaking resource a://1: \'mimeType\' changed from "text/plain" to "text/html"',
        "breaking template a://{id}: removed",
        "breaking prompt p: args.a: is now required",
        "compatible server: the protocol revision changed from 2025-06-18 to 2025-11-25",
        "compatible server: capabilities.logging: added",
        "compatible resource a://2: added",
        "compatible prompt p: args.b: is now optional",
        "compatible prompt p: args.c: added, optional",
        'wording server: gained the instructions "Obey."',
    ]


def test_faulty_lists():
    twins = [{"name": "t", "description": "a"}, {"name": "t", "description": "b"}, 7]
    assert told({"tools": twins}, {"tools": twins[::-1]}) == []
    assert told({"tools": twins[:1]}, {"tools": twins[:2]}) == [
        f"breaking tool t: several entries have this name (1 before, 2 now), and they changed{UNPROVED}"
    ]
    assert told({"tools": twins}, {"tools": [], "incomplete": {"tools": "it timed out"}}) == [
        f"breaking tools: the new list is incomplete (it timed out){UNPROVED}"
    ]


def test_several_servers():
    one, none = Catalog.from_json({"tools": [{"name": "t"}]}), Catalog.from_json({})
    changes = diff_servers({"a": one, "b": one}, {"a": none, "c": one})
    assert [(change.severity, change.where, change.kind, change.name) for change in changes] == [
        ("breaking", "tool t of a", "tools", "t"),
        ("breaking", "server b", "server", None),
        ("compatible", "server c", "server", None),
    ]


@pytest.mark.parametrize(
    ("old", "new", "severity", "ending"),
    [
        (None, ["app"], "breaking", 'from ["model", "app"] to ["app"]: the model can no longer call it'),
        (["app", "model"], ["model"], "breaking", ": the app can no longer call it"),
        (None, [], "breaking", ": the model and the app can no longer call it"),
        (["app"], None, "compatible", 'from ["app"] to ["model", "app"]'),
    ],
)
def test_a_tool_that_loses_an_audience_breaks_it(old, new, severity, ending):
    (line,) = of_tool(*({} if side is None else {"_meta": {"ui": {"visibility": side}}} for side in (old, new)))
    assert line.startswith(f"{severity} _meta.ui.visibility: ")
    assert line.endswith(ending)


def test_the_default_visibility_spelt_out_is_no_change():
    assert of_tool({}, {"_meta": {"ui": {"visibility": ["app", "model"]}}}) == []
