"""`diff` is held against jsonschema: it may miss no value that a change rejects, and may see no change in a respelling."""

import os
from random import Random

import pytest
from jsonschema import Draft202012Validator
from support import contracts
from support.schema_mutations import (
    mutated,
    plausible_value,
    random_document,
    random_schema,
    random_value,
    refactored,
    shuffled,
)

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.contract.diff.compare import diff_catalogs
from mcp_workbench.contract.diff.limits import Effect
from mcp_workbench.contract.diff.schemas import schema_differences

pytestmark = pytest.mark.slow

SCALE = int(os.environ.get("WORKBENCH_TEST_SCALE", "1"))


def severities(key, old, new):
    before, after = (Catalog.from_json({"tools": [{"name": "t", key: schema}]}) for schema in (old, new))
    return {change.severity for change in diff_catalogs(before, after)}


@pytest.fixture(scope="module")
def real_schemas():
    tools = [tool for contract in contracts().values() for tool in contract["tools"]]
    found = {repr(tool[key]): tool[key] for tool in tools for key in ("inputSchema", "outputSchema") if tool.get(key)}
    return list(found.values())


def test_an_edit_that_rejects_a_valid_value_of_a_real_schema_is_breaking(real_schemas):
    random, witnessed, compatible = Random(1), 0, 0
    for old in real_schemas:
        was_valid = Draft202012Validator(old).is_valid
        values = [value for value in (plausible_value(random, old, old) for _ in range(10)) if was_valid(value)]
        for new in (mutated(random, old) for _ in range(3 * SCALE)):
            is_valid = Draft202012Validator(new).is_valid
            as_input = severities("inputSchema", old, new)
            compatible += as_input == {"compatible"}
            for value in [value for value in values if not is_valid(value)][:1]:
                witnessed += 1
                assert "breaking" in as_input, (old, new, value)
                assert "breaking" in severities("outputSchema", new, old), (old, new, value)
    # Neither may the edits be harmless, nor `diff` call everything breaking.
    assert min(witnessed, compatible) > len(real_schemas) * SCALE / 3


def test_respelling_a_real_schema_is_no_change(real_schemas):
    random = Random(2)
    for old in real_schemas * SCALE:
        new = refactored(random, old)
        assert schema_differences(old, new) == [], (old, new)
        assert schema_differences(new, old, arguments=True) == [], (old, new)


def overlapping_union(random):
    return {"oneOf": [random_schema(random, 1) for _ in range(3)]}


@pytest.mark.parametrize("make", [random_document, overlapping_union])
def test_no_effect_is_missed_in_generated_schemas(make):
    random, witnessed = Random(3), 0
    values = [random_value(random) for _ in range(60)]
    for _ in range(50 * SCALE):
        old = make(random)
        before = list(map(Draft202012Validator(old).is_valid, values))
        for new in (mutated(random, old) for _ in range(3)):
            effects = [difference.effect for difference in schema_differences(old, new)]
            narrows = any(effect & (Effect.NARROWS | Effect.CLAIMS) for effect in effects)
            widens = any(effect & Effect.WIDENS for effect in effects)
            is_valid = Draft202012Validator(new).is_valid
            for value, was_valid in zip(values, before, strict=True):
                if is_valid(value) != was_valid:
                    witnessed += 1
                    assert narrows if was_valid else widens, (old, new, value)
    assert witnessed > 200 * SCALE


def test_reordering_a_generated_schema_is_no_change():
    random = Random(4)
    for _ in range(100 * SCALE):
        old = random_document(random)
        new = shuffled(random, old)
        assert schema_differences(old, new) == [], (old, new)
