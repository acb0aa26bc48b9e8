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
