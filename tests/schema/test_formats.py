"""Text is held against the `format` that its schema names."""

import pytest

from mcp_workbench.schema.formats import FORMATS, FormatChecker

WRONG = {
    "date": "2030-02-30",
    "time": "03:04:05",
    "date-time": "2030-01-02T03:04:05",
    "duration": "PT",
    "email": "ada@localhost",
    "hostname": "-a.example",
    "ipv4": "192.0.2.256",
    "ipv6": "192.0.2.1",
    "uri": "/no/scheme",
    "uri-reference": "a b",
    "uuid": "123e4567e89b12d3a456426614174000",
    "json-pointer": "items",
}
DATE = {"type": "string", "format": "date"}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_takes_its_example_and_refuses_a_near_miss(name):
    checker = FormatChecker({"format": name})
    assert checker.first_misfit(FORMATS[name].example) is None
    assert checker.first_misfit(WRONG[name]) == ((), name)


@pytest.mark.parametrize(
    ("schema", "value", "path"),
    [
        ({"items": {"$ref": "#/$defs/d"}, "$defs": {"d": DATE}}, ["2030-01-02", "x"], (1,)),
        ({"additionalProperties": {"anyOf": [{"type": "null"}, DATE]}}, {"a": None, "b": "x"}, ("b",)),
        ({"oneOf": [{"properties": {"k": {"const": 1}}}, {"properties": {"d": DATE}}]}, {"k": 2, "d": "x"}, ("d",)),
        ({"anyOf": [DATE, {"type": "string"}]}, "x", None),
        ({"anyOf": [DATE, {"const": ""}]}, "", None),
        ({"properties": {"format": {"type": "string"}}}, {"format": "date"}, None),
        ({"format": "colour"}, "x", None),
    ],
)
def test_a_misfit_is_found_wherever_the_schema_leaves_no_other_choice(schema, value, path):
    misfit = FormatChecker(schema).first_misfit(value)
    assert (misfit.path if misfit else None) == path
