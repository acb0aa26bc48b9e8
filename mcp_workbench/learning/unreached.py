"""Saying why a tool was not reached, and what would help."""

from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import listing, one_line
from mcp_workbench.core.wording import worded
from mcp_workbench.learning.exploring.arguments import OMITTED
from mcp_workbench.learning.exploring.candidates import HINTED, Nested
from mcp_workbench.learning.exploring.search import SearchResult
from mcp_workbench.learning.exploring.slots import Slot
from mcp_workbench.learning.exploring.tools import Tool
from mcp_workbench.learning.model import LearnedTool, LearnOptions, Reach
from mcp_workbench.yamlio.writer import scalar


def writes_flag() -> str:
    return worded("--allow-writes", agent="approve_side_effects: true")


def allow_flag(tool: str) -> str:
    return worded(f"--allow {tool}", agent=f"allow: [{tool}]")


def _hints() -> str:
    return worded("a --hints file", agent="'hints'")


def explain(
    record: LearnedTool, tool: Tool, result: SearchResult | None, options: LearnOptions, masker: Masker
) -> None:
    if result is None or result.arguments is None:
        record.reason = "the search ended before its turn"
        record.hint = worded("Raise --max-time or --max-calls.", agent="Raise max_seconds.")
        return
    arguments = result.arguments
    if result.outcome is None:
        record.reach = Reach.SKIPPED
        record.reason = "it might change or delete what learn did not make"
        record.hint = f"If that can be lost, add {allow_flag(tool.name)}."
        if arguments.unfilled:
            names = listing(dict.fromkeys(slot.name for slot in arguments.unfilled))
            record.reason = f"learn made nothing that fits {names}, and must not change what was there before"
            members = _members(arguments.unfilled)
            record.hint = (
                f"Name what may be changed, in {_hints()}: values: {{{members}}}. Or add {allow_flag(tool.name)}."
            )
        return
    record.last_args = masker.value(result.outcome.args)
    record.reason = one_line(masker.text(result.outcome.failure or ""), 400)
    filled = [
        slot for slot, each in arguments.chosen.items() if each is not OMITTED and not isinstance(each.planned, Nested)
    ]
    guessed = [
        slot
        for slot in filled
        if not arguments.chosen[slot].live and not (slot.is_choice or slot.is_content or slot.is_folder)
    ]
    doubtful = [slot for slot in result.blamed if slot in guessed] or result.blamed or guessed
    doubtful = [slot for slot in doubtful if arguments.chosen[slot].score < HINTED]
    hinted = [slot for slot in filled if arguments.chosen[slot].score >= HINTED]
    if result.outcome.answer is None:
        record.hint = "Mend the bug that is reported for it."
    elif doubtful:
        record.hint = _hint_for(tool, doubtful)
    elif hinted:
        names = listing(dict.fromkeys(slot.name for slot in hinted))
        record.hint = f"Check what is given for {names} in {_hints()}, or start the server on data that suits it."
    else:
        record.hint = "It needs a state that no call led to. Start the server on data that has it."
    if not options.allow_writes and tool.parameters and result.outcome.answer:
        record.hint += f"{'' if record.hint.endswith('.') else '.'} With {writes_flag()}, learn can make what it needs."


def _hint_for(tool: Tool, slots: list[Slot]) -> str:
    hint = f"tools: {{{scalar(tool.name, in_flow=True)}: {{{_members(slots)}}}}}"
    return f"Give a value that works, in {_hints()}: {hint}"


def _members(slots: list[Slot]) -> str:
    names = list(dict.fromkeys(slot.keys[0] for slot in slots))[:3]
    return ", ".join(f"{scalar(name, in_flow=True)}: …" for name in names)
