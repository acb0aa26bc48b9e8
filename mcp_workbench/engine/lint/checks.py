"""What is wrong with a step's checks and captures, as far as that shows without an answer."""

from collections.abc import Iterator

from mcp_workbench.collection.dialects.wording import length_operator
from mcp_workbench.collection.model import Check, Step
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.engine.assertions.operators import compile_pattern
from mcp_workbench.engine.assertions.tautologies import always_true
from mcp_workbench.engine.expressions.paths import parse_path
from mcp_workbench.schema.idle_keywords import unenforced_keywords
from mcp_workbench.schema.validation import misspelt_keywords, schema_problem
from mcp_workbench.yamlio.source import Origin


def check_problems(step: Step) -> Iterator[Problem]:
    for check in step.expect:
        yield from _problems(check)
    for name, pattern in step.capture_patterns.items():
        yield from _pattern_problems(pattern, step.origin.child("capture", name, "regex"))
    for key in ("items", "cursor", "more") if step.paginate else ():
        if path := getattr(step.paginate, key):
            yield from _page_path_problems(key, path, step.origin.child("paginate", key))


def _page_path_problems(key: str, text: str, at: Origin) -> Iterator[Problem]:
    try:
        path = parse_path(text)
    except WorkbenchError as error:
        yield at.problem(error.message, error.hint)
        return
    if path.root == "steps":
        yield at.problem(f"'{key}' is a path into each page, not into an earlier step", "Start it with $.")
    elif path.gives_many and key != "items":
        yield at.problem(f"'{key}' needs one value, but this path gives a list", "For the last item's, write [-1].")


def _pattern_problems(pattern: str, at: Origin) -> Iterator[Problem]:
    try:
        if not has_template(pattern):
            compile_pattern(pattern)
    except WorkbenchError as error:
        yield at.problem(error.message, error.hint)


def _problems(check: Check) -> Iterator[Problem]:
    operators, at = check.operators, check.origin
    if "matches" in operators:
        yield from _pattern_problems(operators["matches"], at.child("matches"))
    if (
        "schema" in operators
        and not has_template(operators["schema"])
        and (problem := schema_problem(operators["schema"]))
    ):
        yield at.child("schema").problem(f"in this schema, {problem}", "Correct the keyword's value.")
    for keyword, meant in misspelt_keywords(operators.get("schema")):
        message = f"'{keyword}' is no JSON Schema keyword, so it checks nothing"
        yield at.child("schema").warning(WarningCode.CANNOT_FAIL, message, f"Did you mean '{meant}'?")
    for name, reason, hint in always_true(check):
        yield at.child(name).warning(WarningCode.CANNOT_FAIL, reason, hint)
    if isinstance(operators.get("schema"), dict):
        for reason, hint in dict.fromkeys(unenforced_keywords(operators.get("schema"))):
            yield at.child("schema").warning(WarningCode.CANNOT_FAIL, f"{reason}, so it checks nothing", hint)
    slip = next((word for word in (check.path or "").split(".")[1:] if word.isdigit() or word == "length"), None)
    if slip:
        hint = (
            f"For a list's size, use {length_operator()}."
            if slip == "length"
            else f"For an item of a list, write [{slip}]."
        )
        message = f"'.{slip}' matches only an object's key; to mean that, write ['{slip}']"
        yield at.child("path").warning(WarningCode.DOUBTFUL_PATH, message, hint)
    for checks in check.for_items.values():
        for inner in checks:
            yield from _problems(inner)
