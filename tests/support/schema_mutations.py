"""Seeded makers of schemas, of edits to them and of values, for holding `diff` against a real validator."""

import copy
import json

from mcp_workbench.schema.examples import example
from mcp_workbench.schema.references import branches, subschemas

TYPES = ["string", "integer", "number", "boolean", "null", "array", "object"]
SCALARS = [None, True, False, -1, 0, 1, 2, 3, 6, 0.5, 2.5, 1000, "", "a", "b", "ab", "abc", "x" * 40]
NAMES = ["a", "b", "ab"]
BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
SIZES = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"]


def random_rule(random, depth, references=()):
    def inner():
        return random_schema(random, depth - 1, references)

    def in_place():  # A reference to itself that consumes nothing would never end in the validator.
        return random_schema(random, depth - 1, references, may_refer=False)

    flat = [
        lambda: {"type": random.choice(TYPES)},
        lambda: {"type": random.sample(TYPES, 2)},
        lambda: {"enum": random.sample([*SCALARS, [], {}, [1], {"a": 1}], 3)},
        lambda: {"const": random.choice(SCALARS)},
        lambda: {random.choice(BOUNDS): random.choice([0, 1, 2, 2.5, 3])},
        lambda: {random.choice(SIZES): random.randint(0, 2)},
        lambda: {"multipleOf": random.choice([0.5, 1, 2, 3])},
        lambda: {"pattern": random.choice(["^a", "b$"])},
        lambda: {"uniqueItems": True},
        lambda: {"required": random.sample(NAMES, 1)},
        lambda: {random.choice(["additionalProperties", "unevaluatedProperties", "unevaluatedItems"]): False},
        lambda: {"dependentRequired": {"a": [random.choice(NAMES)]}},
    ]
    nested = [
        *[lambda: {"properties": {name: inner() for name in random.sample(NAMES, 2)}}] * 4,
        *[lambda: {random.choice(["anyOf", "oneOf", "allOf"]): [in_place(), in_place()]}] * 4,
        *[lambda: {random.choice(["items", "additionalProperties"]): inner()}] * 2,
        lambda: {random.choice(["contains", "propertyNames"]): inner()},
        lambda: {"prefixItems": [inner()]},
        lambda: {"patternProperties": {random.choice(["^a", "b$"]): inner()}},
        lambda: random.choice([{"not": in_place()}, {"if": in_place(), "then": in_place()}]),
    ]
    return random.choice(flat + nested if depth > 0 else flat)()


def random_schema(random, depth, references=(), may_refer=True):
    if references and may_refer and random.random() < 0.3:
        return {"$ref": random.choice(references)}
    rules = (random_rule(random, depth, references) for _ in range(random.randint(1, 2)))
    return {keyword: value for rule in rules for keyword, value in rule.items()}


def random_document(random):
    references = ["#", "#/$defs/A"]
    return {
        **random_schema(random, 2, references, may_refer=False),
        "$defs": {"A": random_schema(random, 2, references, may_refer=False)},
    }


def random_value(random, depth=3):
    kind = random.random() if depth else 0
    if kind < 0.4:
        return random.choice(SCALARS)
    if kind < 0.6:
        return [random_value(random, depth - 1) for _ in range(random.randint(0, 2))]
    return {name: random_value(random, depth - 1) for name in random.sample([*NAMES, "c"], random.randint(0, 3))}


def mutated(random, schema):
    """A copy with one edit somewhere: a rule dropped, nudged or added, or a member dropped, added or required."""
    schema = copy.deepcopy(schema)
    at = random.choice(list(subschemas(schema)))
    members = list(at.get("properties", ()))
    edits = [lambda: at.update(random_rule(random, 1))]
    for keyword, value in at.items():
        if keyword not in ("$defs", "description", "title", "default"):
            edits.append(lambda keyword=keyword: at.pop(keyword))
        if keyword in BOUNDS + SIZES:
            edits += [lambda keyword=keyword: at.update({keyword: abs(at[keyword] + random.choice([-1, 1]))})] * 2
        if keyword in ("enum", "anyOf", "oneOf", "allOf", "required") and len(value) > 1:
            edits += [lambda value=value: value.pop(random.randrange(len(value)))] * 2
    if "type" in at:
        edits.append(lambda: at.update(type=random.choice(TYPES)))
    if "anyOf" in at:
        edits.append(lambda: at.update(oneOf=at.pop("anyOf")))
    if members:
        edits.append(lambda: at.update(required=sorted({*at.get("required", ()), random.choice(members)})))
        edits.append(lambda: at["properties"].pop(random.choice(members)))
        edits.append(lambda: at["properties"].update(c={"type": "integer"}))
    random.choice(edits)()
    return schema


def plausible_value(random, schema, root, depth=4):
    """A value near the schema's edges. Like a client, it sends an object that names members no others."""
    branch = random.choice(branches(schema, root))
    if branch.get("properties"):
        wanted = [name for name in branch["properties"] if depth > 0 and random.random() < 0.5]
        names = [name for name in branch["properties"] if name in (*wanted, *branch.get("required", ()))]
        return {name: plausible_value(random, branch["properties"][name], root, depth - 1) for name in names}
    if branch.get("type") == "array":
        count = branch.get("minItems", 0) + random.randint(0, 2) * (depth > 0)
        return [plausible_value(random, branch.get("items", {}), root, depth - 1) for _ in range(count)]
    if "enum" in branch:
        return random.choice(branch["enum"])
    edges = [branch[keyword] for keyword in ("minimum", "maximum") if keyword in branch]
    edges += ["x" * branch[keyword] for keyword in ("minLength", "maxLength") if keyword in branch]
    edges += {"boolean": [True, False], "number": [1.5]}.get(str(branch.get("type")), [])
    return random.choice([*edges, example(branch, root)])


def refactored(random, schema):
    """A copy that is spelt differently in a few places, and means and says the same."""
    schema = copy.deepcopy(schema)
    for number in range(4):
        at = random.choice(list(subschemas(schema)))
        own = {keyword: value for keyword, value in at.items() if keyword not in ("$defs", "$schema")}
        choice = random.choice(["extract", "wrap", "types", "constants"])
        if choice in ("extract", "wrap"):
            for keyword in own:
                del at[keyword]
            if choice == "extract":
                schema.setdefault("$defs", {})[f"Moved{number}"] = own
            at.update({"$ref": f"#/$defs/Moved{number}"} if choice == "extract" else {"allOf": [own]})
        elif choice == "types" and "type" in at and "anyOf" not in at:
            names = at.pop("type")
            at["anyOf"] = [{"type": name} for name in ([names] if isinstance(names, str) else names)]
        elif choice == "constants" and "enum" in at and "oneOf" not in at:
            at["oneOf"] = [{"const": value} for value in at.pop("enum")]
    return shuffled(random, schema)


def shuffled(random, schema):
    schema = json.loads(json.dumps(schema), object_pairs_hook=lambda pairs: dict(random.sample(pairs, len(pairs))))
    for at in subschemas(schema):
        for keyword in ("required", "enum", "anyOf", "oneOf", "allOf", "type"):
            if isinstance(at.get(keyword), list):
                random.shuffle(at[keyword])
    return schema
