"""Running another tool's file both as it is and converted."""

from pathlib import Path

from mcp_workbench.collection.dialects.convert import convert
from mcp_workbench.collection.loader import load
from support import run_file


def verdict(result):
    """A letter for each step: passed, failed, error or skipped. A capital is a failure that was handled."""
    assert not result.errors, result.errors
    return "".join(step.status[0].upper() if step.handled else step.status[0] for step in result.steps)


def converted(path):
    native = Path(path).with_name("native.yaml")
    native.write_text(convert(Path(path)).text)
    assert load(native).valid().dialect is None
    return native


def run_both(path, **options):
    """The run of the file as it is, once its conversion has been seen to do the same."""
    assert load(path).valid().dialect
    before, after = run_file(path, **options), run_file(converted(path), **options)
    assert (verdict(before), before.exit_code) == (verdict(after), after.exit_code)
    assert [(step.name, step.request.args, step.timing.attempts) for step in before.steps] == [
        (step.name, step.request.args, step.timing.attempts) for step in after.steps
    ]
    return before
