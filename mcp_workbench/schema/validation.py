"""Checking values against a schema, by the schema's own dialect."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, KeyPath, as_object, describe_type, format_path, to_json
from mcp_workbench.core.limits import OutOfTime, with_time_limit_for
from mcp_workbench.core.text import nearest, suggest
from mcp_workbench.schema.references import subschemas

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

_MAX_VIOLATIONS = 20
_ANNOTATIONS = {"$schema", "$anchor", "$comment", "title", "description", "default", "examples", "definitions"}
_BOUNDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have a length of at least {}",
    "maxLength": "must have a length of at most {}",
    "minItems": "must have a length of at least {}",
    "maxItems": "must have a length of at most {}",
    "pattern": "must match the pattern {}",
    "const": "must be {}",
    "enum": "must be one of {}",
}


class UnusableSchemaError(WorkbenchError):
    """A fault in the schema itself, which therefore says nothing about the value."""


@dataclass(frozen=True, slots=True)
class Violation:
    """One way in which a value breaks a schema."""

    path: KeyPath
    message: str
    hint: str | None = None
    is_about_key: bool = False
    """The key may not be there, whatever its value."""
    demand: str | None = None
    """The message without what was found instead, where it tells that."""

    def describe(self, root: str = "$") -> str:
        return f"{format_path(self.path, root)} {self.message}".lstrip()


class SchemaValidator:
    """A checker of values against one JSON Schema. It is built once, and used for many."""

    def __init__(self, schema: Json) -> None:
        from referencing import Registry

        if not isinstance(schema, dict | bool):
            raise UnusableSchemaError(f"a schema must be an object, not {describe_type(schema)}")
        try:
            # With a registry of its own, jsonschema does not fetch remote references.
            self._validator = _naming_slow_patterns(_dialect(schema))(schema, registry=Registry())
        except (AttributeError, TypeError, ValueError) as error:
            raise UnusableSchemaError(schema_problem(schema) or str(error)) from None

    def violations(self, value: Json, part: Json = None) -> list[Violation]:
        """With `part`, against that schema inside this one, whose references still start from the root."""
        from referencing.exceptions import Unresolvable

        try:
            validator = self._validator if part is None else self._validator.evolve(schema=part)
            return with_time_limit_for(value, lambda: _first_violations(validator, value))
        except OutOfTime as overrun:
            culprit = overrun.args[0] if overrun.args else "checking against it"
            hint = "Look for a repeat inside a repeat, such as (a+)+, or for references that multiply."
            raise UnusableSchemaError(f"{culprit} takes too long", hint) from None
        except Unresolvable as error:
            raise UnusableSchemaError(f"the reference '{error.ref}' leads nowhere") from None
        except Exception as error:  # An invalid schema can make a keyword raise anything.
            raise UnusableSchemaError(schema_problem(self._validator.schema) or str(error)) from None


def _first_violations(validator: "Validator", value: Json) -> list[Violation]:
    found: dict[Violation, None] = {}
    for error in validator.iter_errors(value):
        found.update(dict.fromkeys(_explain(error)))
        if len(found) >= _MAX_VIOLATIONS:
            break
    return list(found)


@cache
def _naming_slow_patterns(dialect: "type[Validator]") -> "type[Validator]":
    from jsonschema.validators import extend

    plain = dialect.VALIDATORS["pattern"]

    def pattern(validator: Json, expression: Json, instance: Json, schema: Json) -> "list[ValidationError]":
        try:
            return list(plain(validator, expression, instance, schema))
        except OutOfTime:
            raise OutOfTime(f"the pattern {expression}") from None

    return extend(dialect, {"pattern": pattern})  # type: ignore[no-any-return, no-untyped-call]


def _dialect(schema: Json) -> "type[Validator]":
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    if not isinstance(as_object(schema).get("$schema"), str):
        return Draft202012Validator
    try:
        return validator_for(schema, default=Draft202012Validator)
    except ValueError:  # It is not even a URI.
        return Draft202012Validator


def schema_problem(schema: Json) -> str | None:
    """Why this is not a valid JSON Schema, if it is not."""
    from jsonschema import SchemaError

    try:
        # Without format checks: Python's regular expressions are not JSON Schema's.
        _dialect(schema).check_schema(schema, format_checker=None)  # type: ignore[call-arg]
    except SchemaError as error:
        return f"{format_path(error.absolute_path)} is not valid JSON Schema: {error.message}"
    except RecursionError:
        return "it is nested too deeply"
    return None


def misspelt_keywords(schema: Json) -> list[tuple[str, str]]:
    """Unknown keywords are allowed, and ignored. These are the ones that are close to a real one."""
    written = {keyword for inner in subschemas(schema) for keyword in inner}
    if not written:
        return []
    known = {*_dialect(schema).VALIDATORS, "then", "else", "minContains", "maxContains", "$defs", "$id"}
    guesses = ((keyword, nearest(keyword, known | _ANNOTATIONS)) for keyword in sorted(written - known - _ANNOTATIONS))
    return [(keyword, meant) for keyword, meant in guesses if meant in known and meant]


def _explain(error: "ValidationError") -> list[Violation]:
    path: KeyPath = tuple(error.absolute_path)
    keyword, operand, value = str(error.validator), error.validator_value, error.instance
    declared = as_object(as_object(error.schema).get("properties"))
    if keyword == "required" and isinstance(operand, list) and isinstance(value, dict):
        strangers = [name for name in value if name not in declared]
        return [_missing(path, name, strangers) for name in operand if name not in value]
    if keyword == "additionalProperties" and isinstance(value, dict) and "patternProperties" not in error.schema:  # type: ignore[operator]
        extras = (name for name in value if name not in declared)
        return [
            Violation((*path, name), "is not allowed", suggest(name, declared), is_about_key=True) for name in extras
        ]
    if keyword in ("anyOf", "oneOf") and error.context:
        return _explain_union(error)
    if keyword == "type":
        wanted = " or ".join(map(str, operand)) if isinstance(operand, list) else operand
        return [_wrong_type(path, str(wanted), value)]
    if keyword in _BOUNDS:
        return [Violation(path, _BOUNDS[keyword].format(to_json(operand)))]
    return [Violation(path, f"is not valid: {error.message}")]


def _wrong_type(path: KeyPath, wanted: str, value: Json) -> Violation:
    demand = f"must be of type {wanted}"
    return Violation(path, f"{demand}, but is {describe_type(value)}", demand=demand)


def _missing(path: KeyPath, name: str, strangers: list[str]) -> Violation:
    typo = nearest(name, strangers)
    return Violation((*path, name), "is required", f"Is '{typo}' meant to be '{name}'?" if typo else None)


def _explain_union(error: "ValidationError") -> list[Violation]:
    """Speak of the alternative that came closest, since that is the one the user meant."""
    by_branch: dict[str | int, list[ValidationError]] = {}
    for cause in error.context:
        by_branch.setdefault(cause.relative_schema_path[0] if cause.relative_schema_path else 0, []).append(cause)
    wrong_types = [cause for cause in error.context if cause.validator == "type" and not cause.relative_path]
    candidates = [causes for causes in by_branch.values() if not any(cause in wrong_types for cause in causes)]
    if not candidates:
        wanted = " or ".join(dict.fromkeys(str(cause.validator_value) for cause in wrong_types))
        return [_wrong_type(tuple(error.absolute_path), wanted, error.instance)]
    closest = min(candidates, key=lambda causes: (sum(cause.validator == "const" for cause in causes), len(causes)))
    return [violation for cause in closest for violation in _explain(cause)]
