"""Baselines that stand in the step itself: `baseline`, and a rondo's `result`."""

from pathlib import Path

from mcp_workbench.collection.model import Collection, Step
from mcp_workbench.core.diff import differences
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object, format_path
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import listing
from mcp_workbench.core.wording import update_flag
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.results import INLINE_BASELINE, CheckResult, Status


def content_blocks(step: Step, whole: Answer, narrowed: Answer) -> list[JsonObject]:
    """A tool's blocks, without their data and annotations. Any other answer is one block of text."""
    result = as_object(whole.values["result"])
    if "content" not in result:
        return [{"type": "text", "text": (narrowed if step.select else whole).values["text"]}]
    return [
        {key: block[key] for key in ("type", "text") if isinstance(block.get(key), str)}
        for block in map(as_object, as_list(result["content"]))
    ]


class InlineBaselines:
    def __init__(self) -> None:
        self._accepted: dict[tuple[str, object], list[JsonObject]] = {}
        self._changed: dict[Path, dict[Step, list[JsonObject]]] = {}

    def compare(self, step: Step, blocks: list[JsonObject], masker: Masker, *, update: bool) -> CheckResult:
        """Both sides are masked: no secret enters a baseline, and a word in one may have become a secret since."""
        # Other tools write an empty text for a block that has none, or leave an empty text out.
        expected, actual = (
            masker.value([{"text": "", **block} for block in side]) for side in (step.baseline or (), blocks)
        )
        result = CheckResult(
            "snapshot", Status.PASSED, "the content matches its baseline", INLINE_BASELINE, expected, actual
        )
        result.line = step.origin.child("baseline").line
        changed = [format_path(difference.path) for difference in differences(expected, actual)]
        if update and self._accepted.get(_place(step), actual) != actual:
            result.status, result.message = (
                Status.FAILED,
                "the step gives several answers, and has room for one baseline",
            )
            result.hint = "Remove the baseline from the step: --snapshot then keeps one for each turn."
        elif changed and update:
            result.message, result.was_stored = "the snapshot was updated", True
        elif changed:
            result.status = Status.FAILED
            result.message = f"the content differs from its baseline at {listing(changed, 4)}"
            result.hint = f"If the change is right, accept it with {update_flag()}."
        return result

    def keep(self, step: Step, collection: Collection, comparison: CheckResult) -> None:
        """Called only for a step that passed, so that an update never records a failure."""
        self._accepted[_place(step)] = comparison.actual
        if comparison.actual != comparison.expected and collection.path:
            self._changed.setdefault(collection.path, {})[step] = comparison.actual

    def save(self, masker: Masker) -> None:
        for path, changed in self._changed.items():
            from mcp_workbench.collection.baseline_writer import rewrite_baselines

            rewrite_baselines(
                path, [(step.origin.child("baseline"), masker.value(blocks)) for step, blocks in changed.items()]
            )


def _place(step: Step) -> tuple[str, object]:
    """The same for every step that an alias or an include makes of one piece of text."""
    return step.origin.source.name, step.origin.child("baseline").span
