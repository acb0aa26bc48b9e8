"""Holding answers against the baselines in `NAME.snap.json`, beside the collection."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from mcp_workbench.collection.model import FIXTURES, Collection, Step
from mcp_workbench.collection.side_files import Baseline
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.diff import Difference, differences
from mcp_workbench.core.errors import Position, Problem, WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, format_path, is_number
from mcp_workbench.core.secrets import MASK, Masker
from mcp_workbench.core.text import listing, plural
from mcp_workbench.core.wording import update_flag
from mcp_workbench.engine.assertions.answer_rest import UNSTRUCTURED
from mcp_workbench.engine.assertions.baseline_file import AGAIN, BaselineFile, fits_masked
from mcp_workbench.engine.assertions.ignoring import IGNORED, Ignoring
from mcp_workbench.engine.assertions.snapshot_keys import step_keys
from mcp_workbench.engine.cases import Case
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import CheckResult, RunResult, Status


def unowned_keys(collection: Collection, file: BaselineFile) -> list[str]:
    """Read off the collection alone, so that no selection, shard, skip or failure has a say."""
    if not (file.path and file.path.is_file()):
        return []
    return file.unowned({key for step, key in step_keys(collection).items() if step.snapshot is not False})


def unowned_warning(file: BaselineFile, keys: Sequence[str]) -> list[Problem]:
    if not (keys and file.path):
        return []
    names = listing((f"'{key}'" for key in keys), 5)
    message = f"{plural(len(keys), 'baseline')} {'belongs' if len(keys) == 1 else 'belong'} to no step: {names}"
    hint = "If the step was removed or renamed, drop its baseline with 'workbench run --prune-snapshots'."
    return [Problem.warning(WarningCode.UNUSED_BASELINE, message, hint, Position(display_path(file.path), 1))]


class Snapshots:
    """The snapshot checks of one run, and the baselines that it is to write."""

    def __init__(
        self,
        collection: Collection,
        options: RunOptions,
        secrets_pending: Callable[[], bool],
        file: BaselineFile | None = None,
    ) -> None:
        self._collection = collection
        self._file = file or BaselineFile(collection.path)
        self._update, self._prune = options.snapshots.update, options.snapshots.prune
        self._row_label = options.snapshots.row_label
        self._pins_revision = bool(options.servers.protocol)
        self._secrets_pending = secrets_pending
        self._uses: Counter[str] = Counter()
        self._cases: dict[int, Case] = {}
        self._keys_by_test: dict[int, list[tuple[str, str]]] = {}
        self._wanted: dict[str, str] = {}
        """For each key that was handed out, in order, what it was before any masking or numbering."""
        self._latest: dict[str, tuple[Baseline, bool]] = {}
        self._kept: dict[str, tuple[Baseline, bool]] = {}
        """The answers of the steps that passed, and whether each is new."""

    @cached_property
    def _step_keys(self) -> dict[Step, str]:
        return step_keys(self._collection)

    @cached_property
    def _twins(self) -> set[str]:
        return {key.removesuffix(" #2") for key in self._step_keys.values() if key.endswith(" #2")}

    def survey(self, run: RunResult) -> tuple[list[Problem], list[str]]:
        """The warning about baselines that belong to no step, or else their keys, which are pruned. Once a file."""
        file = self._file
        keys, file.was_surveyed = [] if file.was_surveyed else unowned_keys(self._collection, file), True
        if not self._prune:
            return unowned_warning(file, keys), []
        file.note_run(self._wanted, self._cut_short(run))
        keys += file.outlived(set(self._step_keys.values()))
        file.drop(keys)
        return [], keys

    def _cut_short(self, run: RunResult) -> Iterator[str]:
        """The keys of the steps that share a test, or a top-level step, with one that did not pass."""
        parts = {step.address[:2] for step in run.steps if step.status is not Status.PASSED}
        parts |= {test.address for test in run.tests if test.status is not Status.PASSED}
        went_wrong = bool(run.exit_code)
        for address, step in self._collection.walk():
            # A run that went wrong may have ended anywhere, and a fixture has a baseline for each test.
            if went_wrong or address[:2] in parts or (parts and address[0] in FIXTURES):
                yield self._step_keys[step]

    def start_over(self, row_label: str | None) -> None:
        """For another run of the same steps, which is held against the same baselines."""
        self._row_label = row_label
        self._uses.clear()
        self._wanted.clear()
        self._keys_by_test.clear()

    def start_attempt(self, test: int, case: Case) -> None:
        """A test that is tried again is held against the same baselines."""
        self._cases[test] = case
        for unnumbered, key in self._keys_by_test.pop(test, ()):
            self._uses[unnumbered] -= 1
            self._wanted.pop(key, None)
            self._kept.pop(key, None)

    def key(self, step: Step, turns: Sequence[str], masker: Masker, address: KeyPath, test: int | None) -> str:
        """Asked for once each time the step runs."""
        case = None if test is None else self._cases[test]
        # These steps run for several tests.
        name = case.name if case and (case.turn is not None or address[0] in FIXTURES) else None
        wanted = self._step_keys[step] + "".join(f" [{label}]" for label in (name, *turns, self._row_label) if label)
        unnumbered = self._file.key_for(wanted, masker, secrets_pending=self._secrets_pending())
        key = _numbered(unnumbered, self._uses)
        self._wanted[key] = wanted
        if test is not None:
            self._keys_by_test.setdefault(test, []).append((unnumbered, key))
        return key

    def compare(self, step: Step, key: str, answer: Baseline, masker: Masker, warnings: list[Problem]) -> CheckResult:
        """`answer` is not masked. What is shown and stored of it is."""
        result = CheckResult("snapshot", Status.PASSED, "the output matches its snapshot", key)
        result.line = step.origin.child("snapshot").line
        try:
            self._judge(result, step, answer, masker, warnings)
        except WorkbenchError as error:
            result.status, result.message, result.hint = Status.ERROR, error.message, error.hint
        return result

    def _judge(
        self, result: CheckResult, step: Step, answer: Baseline, masker: Masker, warnings: list[Problem]
    ) -> None:
        key = result.subject
        stored, ignoring = self._file.stored.get(key), Ignoring(step.snapshot)
        actual = ignoring.blanked(answer.masked(masker))
        result.actual, result.actual_rest = actual
        changed: list[Difference] = []
        if stored:
            expected = ignoring.blanked(stored.masked(masker))
            result.expected, result.expected_rest = expected
            changed = self._changes(expected, actual)
            if masker.would_change([*answer, *stored]):
                changed = self._changes_with_secrets(
                    ignoring.blanked(stored), ignoring.blanked(answer), changed, masker
                )
        if self._update:
            is_new = not stored or bool(changed) or stored.rest is None
            self._latest[key] = actual, is_new
            if not stored or changed or (stored.rest is None and actual.rest):
                result.message, result.was_stored = f"the snapshot was {'updated' if stored else 'written'}", True
        elif not stored:
            result.status = Status.FAILED
            result.message, result.hint = "there is no snapshot for this step yet", f"Write it with {update_flag()}."
        elif changed:
            places = [format_path(change.path[1:], _root(change)) for change in changed]
            what = "output" if all(change.path[0] == "output" for change in changed) else "answer"
            result.status, result.message = (
                Status.FAILED,
                f"the {what} differs from its snapshot at {listing(places, 4)}",
            )
            result.hint = self._hint(step, changed)
        elif stored == Baseline("", None) and actual.rest:
            message = "the baseline holds nothing of this answer: the release that wrote it kept only text"
            hint = f"Write it again with {update_flag()}."
            warnings.append(step.origin.child("snapshot").warning(WarningCode.EMPTY_BASELINE, message, hint))

    def _changes(self, baseline: Baseline, answer: Baseline) -> list[Difference]:
        """A baseline of an earlier release has no rest, and says nothing of the answer's."""
        has_rest = baseline.rest is not None
        old, new = (
            {"output": side.output, **self._compared(side.rest if has_rest else None)} for side in (baseline, answer)
        )
        is_pending = self._secrets_pending()
        return [
            change
            for change in _each_member(differences(old, new))
            if not (is_pending and _differ_in_secrets(change.expected, change.actual))
        ]

    def _compared(self, rest: JsonObject | None) -> JsonObject:
        """All revisions share a baseline, and the early ones have no structured content."""
        result = as_object((rest or {}).get("result"))
        if self._pins_revision and UNSTRUCTURED[1] in result:
            others = {key: value for key, value in result.items() if key != UNSTRUCTURED[1]}
            return {"result": others} if others else {}
        return rest or {}

    def _changes_with_secrets(
        self, baseline: Baseline, answer: Baseline, when_masked: list[Difference], masker: Masker
    ) -> list[Difference]:
        """A baseline may hold a word that was no secret when it was written. It must still be that very word."""
        plainly = self._changes(baseline, answer)
        if when_masked:
            return when_masked if plainly else []
        return [
            change
            for change in plainly
            if change.kind == "changed" and MASK not in str(change.expected) and masker.would_change([change.expected])
        ]

    def _hint(self, step: Step, changed: Sequence[Difference]) -> str:
        hint = f"If the change is right, accept it with {update_flag()}. "
        if all(change.kind != "changed" and IGNORED in (change.expected, change.actual) for change in changed):
            hint += "An ignored value must still be there. If it may come and go, list it under 'optional'."
        else:
            hint += "If it always varies, list it under 'ignore', or a piece of it under 'ignore_text'."
        if re.sub(r" #\d+$", "", self._step_keys[step]) in self._twins:
            hint += " Another step is just like this one. Give it an 'id', to keep their baselines apart."
        return hint

    def keep(self, key: str) -> None:
        """Called only for a step that passed, so that an update never records a failure."""
        if latest := self._latest.pop(key, None):
            self._kept[key] = latest

    def save(self, masker: Masker) -> None:
        """At the end of the run. The file is written by the last of its runs."""
        uses: Counter[str] = Counter()
        for key, wanted in self._wanted.items() if self._kept else ():
            # Only now are all the secrets known that a loop's items may have put in a key.
            final = _numbered(self._file.key_for(wanted, masker, secrets_pending=False), uses)
            if key in self._kept and (self._kept[key][1] or final != key):
                self._file.put(final, self._kept[key][0])
        self._kept, self._latest = {}, {}
        self._file.runs_left -= 1
        if self._file.runs_left <= 0:
            self._file.save(masker)


def _numbered(key: str, uses: Counter[str]) -> str:
    uses[key] += 1
    return key if uses[key] == 1 else f"{key}{AGAIN}{uses[key] - 1})"


def _root(change: Difference) -> str:
    return "$" if change.path[0] == "output" else str(change.path[0])


def _each_member(changes: Iterator[Difference]) -> Iterator[Difference]:
    """A plain answer has no `result` in its rest. It says more that `result.content` came than that `result` did."""
    for change in changes:
        if change.path == ("result",) and change.kind != "changed":
            yield from differences(as_object(change.expected), as_object(change.actual), change.path)
        else:
            yield change


def _differ_in_secrets(baseline: Json, output: Json) -> bool:
    """A secret that a later step captures is masked in the baseline, but cannot be recognised in the output yet."""
    if not (isinstance(baseline, str) and MASK in baseline and (isinstance(output, str) or is_number(output))):
        return False
    return fits_masked(baseline, str(output))
