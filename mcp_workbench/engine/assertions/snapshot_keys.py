"""The key under which each step's baseline is kept."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator

from mcp_workbench.collection.model import Collection, Include, Step
from mcp_workbench.core.jsonvalue import to_json


def step_keys(collection: Collection) -> dict[Step, str]:
    """Of every step that can run. A baseline under any other key belongs to no step."""
    seen: Counter[str] = Counter()
    keys = {}
    # Steps that ask for a snapshot are numbered first, so that a twin without one does not move them.
    for step, key in sorted(_all_keys(collection), key=lambda pair: pair[0].snapshot in (None, False)):
        seen[key] += 1
        keys[step] = key if seen[key] == 1 else f"{key} #{seen[key]}"
    return keys


def _all_keys(collection: Collection) -> Iterator[tuple[Step, str]]:
    """A step goes under its test or its fixture, so that steps elsewhere cannot renumber it."""
    for address, steps in collection.step_lists():
        owner = collection.tests[int(address[1])].name if address[0] == "tests" else address[0]
        yield from _keys_of(steps, "" if address == ("steps",) else f"{owner} / ")


def step_key(step: Step) -> str:
    """A name that does not depend on where the step stands."""
    if name := step.id or step.name:
        return name
    details = [getattr(step.action, name, None) for name in ("args", "params", "variables")]
    digest = hashlib.sha256(to_json(details).encode()).hexdigest()[:8] if any(details) else ""
    return " ".join(filter(None, (step.action.kind, step.target, digest)))


def _keys_of(steps: Iterable[Step], prefix: str = "", server: str | None = None) -> Iterator[tuple[Step, str]]:
    """An included step goes under the step that includes it, since a file may be included many times."""
    for step in steps:
        own_server = step.server or server
        key = prefix + step_key(step) + (f" on {own_server}" if own_server and not step.id else "")
        yield step, key
        inner_prefix = f"{key} / " if isinstance(step.action, Include) else prefix
        yield from _keys_of((child for _, child in step.children()), inner_prefix, own_server)
