"""Baselines for `snapshot`, kept in `NAME.snap.json` beside the collection."""

import glob
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from mcp_workbench.collection.model import Collection, Include, Step
from mcp_workbench.collection.side_files import baseline_path, write_baselines
from mcp_workbench.core.diff import differences
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.folders import read_stored
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, format_path, is_number, to_json
from mcp_workbench.core.limits import processor_limit
from mcp_workbench.core.secrets import MASK, Masker
from mcp_workbench.core.text import listing
from mcp_workbench.engine.assertions.operators import compile_pattern
from mcp_workbench.engine.expressions.paths import parse_path
from mcp_workbench.engine.options import SnapshotOptions
from mcp_workbench.engine.results import CheckResult, Status

IGNORED = "<ignored>"

_MAX_PATTERN_SECONDS = 5.0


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


class Snapshots:
    """The baselines of one run: read when first needed, and written at its end."""

    def __init__(
        self, collection: Collection, options: SnapshotOptions, secrets_pending: Callable[[], bool] = lambda: False
    ) -> None:
        self._collection = collection
        self._path = baseline_path(collection.path) if collection.path else None
        self._update = options.update
        self._row_label = options.row_label
        self._secrets_pending = secrets_pending
        self._changed: JsonObject = {}
        self._uses: Counter[str] = Counter()

    @cached_property
    def _baselines(self) -> JsonObject:
        return as_object(read_stored(self._path).get("snapshots")) if self._path else {}

    @cached_property
    def _step_keys(self) -> dict[Step, str]:
        seen: Counter[str] = Counter()
        keys = {}
        # Steps that ask for a snapshot are numbered first, so that a twin without one does not move them.
        for step, key in sorted(_keys_of(self._collection.steps), key=lambda pair: pair[0].snapshot in (None, False)):
            seen[key] += 1
            keys[step] = key if seen[key] == 1 else f"{key} #{seen[key]}"
        return keys

    def _has_twin(self, step: Step) -> bool:
        base = re.sub(r" #\d+$", "", self._step_keys[step])
        return f"{base} #2" in self._step_keys.values()

    def start_over(self, row_label: str | None) -> None:
        """For another run of the same steps, which is held against the same baselines."""
        self._row_label = row_label
        self._uses.clear()

    def key(self, step: Step, turns: Sequence[str]) -> str:
        """Asked for once each time the step runs."""
        key = self._step_keys[step] + "".join(f" [{label}]" for label in (*turns, self._row_label) if label)
        self._uses[key] += 1
        return key if self._uses[key] == 1 else f"{key} (again {self._uses[key] - 1})"

    def compare(self, step: Step, key: str, output: Json) -> CheckResult:
        """`output` is already masked, so that no secret enters a baseline."""
        ignored = [parse_path(path) for path in as_object(step.snapshot).get("ignore", ())]
        result = CheckResult("snapshot", Status.PASSED, "the output matches its snapshot", key)
        result.line = step.origin.child("snapshot").line
        try:
            known, baseline = key in self._baselines, self._baselines.get(key)
            if patterns := as_object(step.snapshot).get("ignore_text"):
                output, baseline = _without_text([output, baseline], patterns)
        except WorkbenchError as error:
            result.status, result.message, result.hint = Status.ERROR, error.message, error.hint
            return result
        for path in ignored:
            output, baseline = path.replaced(output, IGNORED), path.replaced(baseline, IGNORED)
        result.expected, result.actual = baseline, output
        changed = self._changes(baseline, output)
        if known and not changed:
            return result
        if self._update:
            result.message = f"the snapshot was {'updated' if known else 'written'}"
            result.was_stored = True
            return result
        result.status = Status.FAILED
        if known:
            result.message = f"the output differs from its snapshot at {listing(changed, 4)}"
            result.hint = (
                "If the change is right, accept it with --update-snapshots. "
                "If it always varies, list it under 'ignore', or a piece of it under 'ignore_text'."
            )
            if self._has_twin(step):
                result.hint += " Another step is just like this one. Give it an 'id', to keep their baselines apart."
        else:
            result.message, result.hint = "there is no snapshot for this step yet", "Write it with --update-snapshots."
        return result

    def _changes(self, baseline: Json, output: Json) -> list[str]:
        return [
            format_path(path)
            for path, kind, old, new in differences(baseline, output)
            if not (kind != "changed" and IGNORED in (old, new))
            and not (self._secrets_pending() and _differ_in_secrets(old, new))
        ]

    def keep(self, comparison: CheckResult) -> None:
        """Called only for a step that passed, so that an update never records a failure."""
        if self._update and (
            comparison.subject not in self._baselines or self._changes(comparison.expected, comparison.actual)
        ):
            self._changed[comparison.subject] = comparison.actual

    def save(self, masker: Masker) -> None:
        if self._changed and self._path:
            write_baselines(self._path, masker.value(self._changed))


def _without_text(value: Json, patterns: Sequence[str]) -> Json:
    """A copy with `IGNORED` in place of every match, in keys too."""
    expressions = [compile_pattern(pattern) for pattern in patterns]

    def in_text(text: str) -> str:
        # A baseline that was written with these patterns must come out as it is.
        pieces = text.split(IGNORED)
        for expression in expressions:
            marked = (expression.sub(lambda match: IGNORED if match[0] else "", piece) for piece in pieces)
            pieces = [part for piece in marked for part in piece.split(IGNORED)]
        return IGNORED.join(pieces)

    def walk(item: Json) -> Json:
        if not isinstance(item, dict):
            return in_text(item) if isinstance(item, str) else list(map(walk, item)) if isinstance(item, list) else item
        members: JsonObject = {}
        for key, member in item.items():
            name = in_text(key)
            members[f"{name} #{len(members) + 1}" if name in members else name] = walk(member)
        return members

    hint = "A repeat inside a repeat, such as (a+)+, can take for ever. Simplify the pattern."
    with processor_limit(_MAX_PATTERN_SECONDS, WorkbenchError("a pattern of 'ignore_text' takes too long", hint)):
        return walk(value)


def _differ_in_secrets(baseline: Json, output: Json) -> bool:
    """A secret that a later step captures is masked in the baseline, but cannot be recognised in the output yet."""
    if not (isinstance(baseline, str) and MASK in baseline and (isinstance(output, str) or is_number(output))):
        return False
    return fnmatchcase(str(output), "?*".join(map(glob.escape, baseline.split(MASK))))
