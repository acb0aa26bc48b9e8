from hypothesis import strategies as st

AWKWARD = [
    "no",
    "1e3",
    "01230",
    "2030-01-02",
    "12:30",
    "null",
    "",
    " a",
    "a: b",
    "a #b",
    "- a",
    "a\nb\n",
    "a\n b",
    "{a}",
    "'",
    "<<",
    "a?",
]

texts = st.sampled_from(AWKWARD) | st.text(max_size=12)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
json_values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3), max_leaves=10
)


def _list_of(pair):
    schema, values = pair
    return {"type": "array", "items": schema}, st.lists(values, max_size=3)


def _map_of(pair):
    schema, values = pair
    return {"type": "object", "additionalProperties": schema}, st.dictionaries(texts, values, max_size=2)


def _object_of(members):
    required = list(members)[:1]
    schema = {"type": "object", "properties": {name: pair[0] for name, pair in members.items()}, "required": required}
    optional = {name: pair[1] for name, pair in members.items() if name not in required}
    return schema, st.fixed_dictionaries({name: members[name][1] for name in required}, optional=optional)


def _union_of(pairs):
    return {"anyOf": [schema for schema, _ in pairs]}, st.one_of([values for _, values in pairs])


_SIMPLE = [
    ({"type": "string"}, texts | st.just("{{not a template}}")),
    ({"type": "integer"}, st.integers()),
    ({"type": "number"}, st.integers() | st.floats(allow_nan=False, allow_infinity=False)),
    ({"type": "boolean"}, st.booleans()),
    ({"type": ["integer", "null"]}, st.none() | st.integers()),
    ({"enum": ["a", 1, None, False]}, st.sampled_from(["a", 1, None, False])),
    ({}, json_values),
]
_schemas = st.recursive(
    st.sampled_from(_SIMPLE),
    lambda inner: (
        inner.map(_list_of)
        | inner.map(_map_of)
        | st.dictionaries(texts, inner, max_size=3).map(_object_of)
        | st.lists(inner, min_size=2, max_size=3).map(_union_of)
    ),
    max_leaves=6,
)


@st.composite
def schemas_with_values(draw):
    schema, values = draw(_schemas)
    return schema, draw(values)
